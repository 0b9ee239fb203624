//! Gives the ways to write a word one spelling.

use std::{borrow::Cow, collections::HashMap, sync::LazyLock};

use hanconv::RawDictionary;
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Folds widths, accents and scripts. Letter case stays, since it shows the parts of `userName`.
pub(super) fn letters(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut previous = '\0';
    let is_kept = |&c: &char| {
        // To Russian's endings, й is no и with an accent.
        let is_short_i = matches!((std::mem::replace(&mut previous, c), c), ('и' | 'И', '\u{306}'));
        is_short_i || !is_optional(c)
    };
    text.nfkd().filter(is_kept).nfc().map(common_form).collect()
}

/// Folds a word's letter case, and spells out the Latin letters that have no accent to drop.
pub(super) fn case(word: &str) -> Cow<'_, str> {
    if word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return word.into();
    }
    if word.is_ascii() {
        return word.to_ascii_lowercase().into();
    }
    let mut folded = String::with_capacity(word.len());
    for c in caseless::Caseless::default_case_fold(word.chars()) {
        match c {
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'þ' => folded.push_str("th"),
            'đ' | 'ð' => folded.push('d'),
            'ħ' => folded.push('h'),
            'ı' => folded.push('i'),
            'ł' => folded.push('l'),
            'ø' => folded.push('o'),
            _ => folded.push(c),
        }
    }
    folded.into()
}

/// Diacritics that people leave out when they search, and invisible characters.
fn is_optional(c: char) -> bool {
    let hebrew_point = ('\u{591}'..='\u{5c7}').contains(&c) && is_combining_mark(c);
    let accent_or_arabic_mark =
        matches!(c, '\u{300}'..='\u{36f}' | '\u{640}' | '\u{64b}'..='\u{65f}' | '\u{670}');
    let invisible = matches!(c, '\u{ad}' | '\u{200c}' | '\u{200d}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}');
    hebrew_point || accent_or_arabic_mark || invisible
}

fn common_form(c: char) -> char {
    let shifted = |from: char, to: char| char::from_u32(c as u32 - from as u32 + to as u32);
    match c {
        'ٱ' => Some('ا'),
        'ة' => Some('ه'),
        'ى' | 'ی' => Some('ي'),
        'ک' => Some('ك'),
        '٠'..='٩' => shifted('٠', '0'),
        '۰'..='۹' => shifted('۰', '0'),
        'ァ'..='ヶ' => shifted('ァ', 'ぁ'),
        '\u{3400}'.. => SIMPLIFIED.get(&c).copied(),
        _ => None,
    }
    .unwrap_or(c)
}

/// The Simplified form of each Traditional character, Taiwan's and Hong Kong's variants too.
static SIMPLIFIED: LazyLock<HashMap<char, char>> = LazyLock::new(|| {
    let variants = [RawDictionary::TWVariants, RawDictionary::HKVariants];
    let pairs = variants.iter().flat_map(RawDictionary::inv_iter);
    let pairs = pairs.chain(RawDictionary::TSCharacters.iter());
    let steps: HashMap<char, char> =
        pairs.filter_map(|(from, to)| Some((from.parse().ok()?, to.parse().ok()?))).collect();
    // A variant leads to the standard form, and that to the Simplified one, which may be listed
    // as a variant itself. All that lead into one cycle get its least character.
    let end = |&from: &char| {
        let path = std::iter::successors(Some(from), |c| Some(*steps.get(c).unwrap_or(c)));
        (from, path.skip(4).take(4).min().unwrap_or(from))
    };
    steps.keys().map(end).collect()
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_traditional_character_folds_as_its_simplified_form_does() {
        for (traditional, simplified) in RawDictionary::TSCharacters.iter() {
            assert_eq!(letters(traditional), letters(simplified), "{traditional}");
        }
    }
}
