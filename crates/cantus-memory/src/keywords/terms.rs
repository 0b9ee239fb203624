//! Cuts text in any script into terms, with no dictionary.
//!
//! Postgres and stored segments hold these terms, so a change to them is a change of both formats.

use std::{borrow::Cow, collections::HashSet};

use unicode_normalization::char::is_combining_mark;

use super::{
    fold,
    stems::{self, Language, Languages},
    stop_words,
};

/// Longer terms are cut to this many bytes, in entries and queries alike.
const MAX_TERM: usize = 256;
/// A query is searched by its first so many distinct terms.
const MAX_QUERY_TERMS: usize = 4096;
/// Repeats of a query's first so many terms are found by a scan, which is faster than a set.
const FEW_TERMS: usize = 16;

/// The terms of an entry, in order and with repeats.
pub(crate) struct Terms {
    /// Each term is followed by a space.
    spaced: String,
    length: u32,
    language: Language,
}

impl Terms {
    pub(crate) fn of_entry(text: &str) -> Self {
        let folded = fold::letters(text);
        let language = Language::of(text, &folded);
        let (mut spaced, mut length) = (String::with_capacity(text.len() + 1), 0);
        each_term(&folded, &mut |term, kind| {
            spaced.extend([&*kind.stem(term, language), " "]);
            length += u32::from(kind != Kind::Weak);
        });
        Self { spaced, length, language }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.spaced.split_ascii_whitespace()
    }

    pub(super) fn spaced(&self) -> &str {
        &self.spaced
    }

    /// How many of the terms are not weak.
    pub(crate) fn length(&self) -> u32 {
        self.length
    }

    pub(crate) fn languages(&self) -> Languages {
        self.language.set()
    }
}

/// One of the things that a query is searched by.
#[derive(Clone)]
pub(crate) struct Keyword {
    text: String,
    kind: Kind,
    /// Its term in an English entry.
    english: String,
}

impl Keyword {
    /// The keywords of `query`, each once but for dates. Weak ones count only if there are no others.
    pub(crate) fn all_in(query: &str) -> Vec<Self> {
        let (mut strong, mut weak, mut seen) = (Vec::<Self>::new(), Vec::new(), HashSet::new());
        let query = fold::letters(query);
        each_term(&query, &mut |text, kind| {
            let all = if kind == Kind::Weak { &mut weak } else { &mut strong };
            if all.len() >= MAX_QUERY_TERMS {
                return;
            }
            let english = kind.stem(text, Language::ENGLISH).into_owned();
            if !all.iter().take(FEW_TERMS).any(|old| old.english == english)
                && (all.len() < FEW_TERMS || seen.insert((english.clone(), kind)))
            {
                all.push(Self { text: text.to_owned(), kind, english });
            }
        });
        // A date outweighs its three parts, which another date may have in another order.
        let dates: HashSet<String> = dates(&query).take(MAX_QUERY_TERMS).collect();
        let dates = Vec::from_iter(strong.iter().filter(|it| dates.contains(&it.text)).cloned());
        strong.extend(std::iter::repeat_n(dates, 3).flatten());
        if strong.is_empty() { weak } else { strong }
    }

    /// The terms that match it, in entries of these `languages`.
    pub(crate) fn terms(&self, languages: Languages) -> Vec<Cow<'_, str>> {
        match self.kind {
            Kind::Latin => languages.iter().map(|language| language.term(&self.text)).collect(),
            Kind::Strong | Kind::Weak => vec![self.text.as_str().into()],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Strong,
    /// A word whose stem depends on its language.
    Latin,
    /// A stop word or a lone letter. These are indexed, so that "The Who" is found.
    Weak,
}

impl Kind {
    fn stem(self, text: &str, language: Language) -> Cow<'_, str> {
        if self == Self::Latin { language.term(text) } else { text.into() }
    }
}

type Emit<'a> = &'a mut dyn FnMut(&str, Kind);

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// A letter or digit of a script that puts spaces between words.
    Spaced,
    /// A character of a script that does not, or of Korean, whose words end in particles.
    Unspaced,
    Emoji,
    Other,
}

fn class(c: char) -> Class {
    match c {
        '\0'..='\x7f' if c.is_ascii_alphanumeric() => Class::Spaced,
        '\0'..='\x7f' => Class::Other,
        '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}' => Class::Emoji,
        _ if !c.is_alphanumeric() && !is_combining_mark(c) => Class::Other,
        _ if stands_alone(c) => Class::Unspaced,
        // Thai, Lao, Tibetan and Myanmar; Khmer; kana and Bopomofo.
        '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3005}'..='\u{31ff}' => {
            Class::Unspaced
        }
        _ => Class::Spaced,
    }
}

/// Whether `c` can be a word by itself: Han and Hangul.
fn stands_alone(c: char) -> bool {
    matches!(c, '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// The text is [folded](fold::letters).
fn each_term(text: &str, emit: Emit<'_>) {
    let word = |word: &str, emit: Emit<'_>| {
        let word = fold::case(&word[..word.floor_char_boundary(MAX_TERM)]);
        if stop_words::is_english(&word) || stop_words::is_arabic(&word) {
            emit(&word, Kind::Weak);
        } else if word.bytes().all(|byte| byte.is_ascii_lowercase()) {
            emit(&word, Kind::Latin);
        } else {
            emit(&stems::by_script(&word), Kind::Strong);
        }
    };
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let run;
        (run, rest) = rest.split_at(match class(first) {
            Class::Spaced => compound_length(rest),
            Class::Unspaced => run_length(rest, Class::Unspaced),
            Class::Emoji | Class::Other => first.len_utf8(),
        });
        match class(first) {
            Class::Spaced => each_word(run, &mut |part| word(part, emit)),
            Class::Unspaced => each_ngram(run, emit),
            Class::Emoji => emit(run, Kind::Strong),
            Class::Other => {}
        }
    }
}

fn run_length(text: &str, of: Class) -> usize {
    text.find(|c| class(c) != of).unwrap_or(text.len())
}

const JOINERS: [char; 6] = ['_', '-', '.', ':', '/', '@'];

/// The length of the words at the start of `text` that are joined without spaces, as in `v1.2.3`.
fn compound_length(text: &str) -> usize {
    let starts_word = |text: &str| text.starts_with(|c| class(c) == Class::Spaced);
    let mut end = run_length(text, Class::Spaced);
    while let Some(next) = text[end..].strip_prefix(JOINERS).filter(|next| starts_word(next)) {
        end += 1 + run_length(next, Class::Spaced);
    }
    // C++ and C# are not C.
    let suffix = ["++", "#"].into_iter().find(|suffix| {
        end == 1 && text[end..].strip_prefix(suffix).is_some_and(|next| !starts_word(next))
    });
    end + suffix.map_or(0, str::len)
}

/// Emits a compound's parts and its whole, so that `user_name`, `userName` and "user name" match
/// each other, and `10.0.0.1` can be told from `10.0.1.0`.
fn each_word(compound: &str, emit: &mut dyn FnMut(&str)) {
    if compound.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
        && !compound.starts_with(char::is_numeric)
    {
        return emit(compound);
    }
    for name in compound.split(&JOINERS[2..]) {
        let parts: Vec<&str> = name.split(&JOINERS[..2]).flat_map(split_camel_case).collect();
        parts.iter().for_each(|part| emit(part));
        if parts.len() > 1 {
            emit(&parts.concat());
        }
    }
    if compound.contains(&JOINERS[2..]) && compound.contains(char::is_numeric) {
        emit(compound);
    }
    // A bare `2031-04-05` has been joined above.
    if compound.len() > DATE || compound.contains(&JOINERS[2..]) {
        dates(compound).for_each(|date| emit(&date));
    }
}

const DATE: usize = "2031-04-05".len();

/// The digits of each date in a time stamp or a file's name, with `-`, `/` or `.` between its parts.
fn dates(text: &str) -> impl Iterator<Item = String> {
    text.as_bytes().array_windows::<DATE>().filter_map(|date| {
        let digits = date.iter().filter(|byte| byte.is_ascii_digit()).map(|&byte| char::from(byte));
        let is_date =
            b"-/.".contains(&date[4]) && date[7] == date[4] && digits.clone().count() == 8;
        is_date.then(|| digits.collect())
    })
}

/// Cuts `HTTPServer2` into `HTTP`, `Server` and `2`, but leaves a hash whole.
fn split_camel_case(word: &str) -> Vec<&str> {
    let chars: Vec<(usize, char)> = word.char_indices().take(MAX_TERM).collect();
    let (mut parts, mut start, mut digit_edges) = (Vec::new(), 0, 0);
    for (index, &[(_, before), (at, c)]) in chars.array_windows().enumerate() {
        let digit_edge = before.is_numeric() != c.is_numeric();
        // Two small letters, since the `s` of `URLs` starts no word.
        let starts_word = chars.get(index + 2..index + 4);
        let starts_word = starts_word.is_some_and(|next| next.iter().all(|c| c.1.is_lowercase()));
        if digit_edge || c.is_uppercase() && (before.is_lowercase() || starts_word) {
            parts.push(&word[std::mem::replace(&mut start, at)..at]);
        }
        digit_edges += usize::from(digit_edge);
    }
    parts.push(&word[start..]);
    if digit_edges > 2 { vec![word] } else { parts }
}

/// Gives each character, with its marks, and each pair of them.
fn each_ngram(run: &str, emit: Emit<'_>) {
    let starts = run.char_indices().filter(|&(at, c)| at == 0 || !is_combining_mark(c));
    let (mut previous, mut start) = (None, 0);
    for end in starts.map(|(at, _)| at).skip(1).chain([run.len()]) {
        let gram = |from: usize| &run[from..run.floor_char_boundary(end.min(from + MAX_TERM))];
        let unit = gram(start);
        let weak = !unit.starts_with(stands_alone) || stop_words::is_chinese(unit);
        emit(unit, if weak { Kind::Weak } else { Kind::Strong });
        if let Some(previous) = previous {
            emit(gram(previous), Kind::Strong);
        }
        (previous, start) = (Some(start), end);
    }
}

#[cfg(test)]
mod tests {
    use super::{Keyword, Terms};

    #[test]
    fn a_query_has_each_term_once() {
        let words: Vec<String> = (0..40).map(|n| n.to_string()).collect();
        let keywords = Keyword::all_in(&format!("{0} {0}", words.join(" ")));
        assert_eq!(Vec::from_iter(keywords.into_iter().map(|it| it.text)), words);
    }

    /// Releases of Snowball have differed on these.
    #[test]
    fn stems_stay_as_postgres_has_stored_them() {
        let text = "leaving added emergency organization university biologist skis evening pasted";
        let stems = "leav add emergenc organiz universiti biolog ski evening paste ";
        assert_eq!(Terms::of_entry(text).spaced(), stems);
        let stems = "de·die de·haus de·sind de·verkauft собак 电 脑 电脑 ";
        assert_eq!(Terms::of_entry("Die Häuser sind verkauft собакой 電腦").spaced(), stems);
    }
}
