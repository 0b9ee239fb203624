//! Cuts a request, or a skill's description, into the terms that they are matched by.

/// So many characters of a word stand in for its stem.
const STEM: usize = 6;

/// Visits the start of each word, and in scripts without spaces each character and each pair.
pub(super) fn for_each(text: &str, mut visit: impl FnMut(&str)) {
    let mut rest = text;
    while let Some(start) = rest.find(char::is_alphanumeric) {
        let word;
        (word, rest) = rest[start..].split_at(word_length(&rest[start..]));
        if word.starts_with(is_unspaced) {
            let mut previous = None;
            for (at, character) in word.char_indices() {
                let end = at + character.len_utf8();
                visit(&word[at..end]);
                if let Some(previous) = previous.replace(at) {
                    visit(&word[previous..end]);
                }
            }
        } else {
            let word = word.to_lowercase();
            let word = word.trim_end_matches(['s', 'e']);
            visit(&word[..word.char_indices().nth(STEM).map_or(word.len(), |(at, _)| at)]);
        }
    }
}

/// A word ends where its script does, or at a hump of camel case.
fn word_length(text: &str) -> usize {
    let mut pairs = text.chars().zip(text.char_indices().skip(1));
    let end = pairs.find(|&(last, (_, next))| {
        !next.is_alphanumeric()
            || is_unspaced(last) != is_unspaced(next)
            || last.is_lowercase() && next.is_uppercase()
    });
    end.map_or(text.len(), |(_, (at, _))| at)
}

pub(crate) fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{17ff}' | '\u{2e80}'..)
}
