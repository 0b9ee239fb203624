//! Cuts text in any script into terms, with no dictionary.
//!
//! Postgres stores these terms, so a change to them is a change of its format.

use std::{borrow::Cow, collections::HashSet};

use frostem::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::stop_words;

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
}

impl Terms {
    pub(crate) fn of_entry(text: &str) -> Self {
        let (mut spaced, mut length) = (String::with_capacity(text.len() + 1), 0);
        each_term(text, &mut |term, strength| {
            spaced.extend([term, " "]);
            length += u32::from(strength == Strength::Strong);
        });
        Self { spaced, length }
    }

    /// The distinct terms to search by: the strong ones, or the weak if there are no others.
    pub(crate) fn of_query(text: &str) -> Vec<String> {
        let (mut strong, mut weak, mut seen) = (Vec::<String>::new(), Vec::new(), HashSet::new());
        each_term(text, &mut |term, strength| {
            let terms = if strength == Strength::Strong { &mut strong } else { &mut weak };
            let is_new = match terms.len() {
                ..FEW_TERMS => !terms.iter().any(|old| old == term),
                FEW_TERMS..MAX_QUERY_TERMS => {
                    !terms[..FEW_TERMS].iter().any(|old| old == term)
                        && seen.insert((term.to_owned(), strength))
                }
                _ => false,
            };
            if is_new {
                terms.push(term.to_owned());
            }
        });
        if strong.is_empty() { weak } else { strong }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.spaced.split_ascii_whitespace()
    }

    pub(super) fn spaced(&self) -> &str {
        &self.spaced
    }

    /// How many of the terms are strong.
    pub(crate) fn length(&self) -> u32 {
        self.length
    }
}

/// Weak terms are stop words and lone letters. They are indexed, so that "The Who" is found.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Strength {
    Strong,
    Weak,
}

impl Strength {
    fn weak_if(weak: bool) -> Self {
        if weak { Self::Weak } else { Self::Strong }
    }
}

type Emit<'a> = &'a mut dyn FnMut(&str, Strength);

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

/// Diacritics that people leave out when they search, and invisible characters.
fn is_optional(c: char) -> bool {
    let hebrew_point = ('\u{591}'..='\u{5c7}').contains(&c) && is_combining_mark(c);
    let accent_or_arabic_vowel =
        matches!(c, '\u{300}'..='\u{36f}' | '\u{640}' | '\u{64b}'..='\u{652}');
    let invisible = matches!(c, '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}');
    hebrew_point || accent_or_arabic_vowel || invisible
}

fn each_term(text: &str, emit: Emit<'_>) {
    let text: Cow<'_, str> = match text.is_ascii() {
        true => text.into(),
        false => text.nfkd().filter(|&c| !is_optional(c)).nfc().collect(),
    };
    let stemmer = Stemmer::new(Algorithm::English);
    let word = |word: &str, emit: Emit<'_>| {
        let is_plain = |word: &str| word.bytes().all(|byte| byte.is_ascii_lowercase());
        let word = &word[..word.floor_char_boundary(MAX_TERM)];
        let word: Cow<'_, str> =
            if is_plain(word) { word.into() } else { word.to_lowercase().into() };
        if stop_words::is_english(&word) {
            emit(&word, Strength::Weak);
        } else if !is_plain(&word) {
            emit(&word, Strength::Strong);
        } else {
            emit(&stemmer.stem(&word), Strength::Strong);
        }
    };
    let mut rest = &*text;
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
            Class::Emoji => emit(run, Strength::Strong),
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
        emit(unit, Strength::weak_if(weak));
        if let Some(previous) = previous {
            emit(gram(previous), Strength::Strong);
        }
        (previous, start) = (Some(start), end);
    }
}

#[cfg(test)]
mod tests {
    use super::Terms;

    #[test]
    fn a_query_has_each_term_once() {
        let words: Vec<String> = (0..40).map(|n| n.to_string()).collect();
        assert_eq!(Terms::of_query(&format!("{0} {0}", words.join(" "))), words);
    }

    /// Releases of Snowball have differed on these.
    #[test]
    fn stems_stay_as_postgres_has_stored_them() {
        let text = "leaving added emergency organization university biologist skis evening pasted";
        let stems = "leav add emergenc organiz universiti biolog ski evening paste ";
        assert_eq!(Terms::of_entry(text).spaced(), stems);
    }
}
