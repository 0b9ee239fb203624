//! Tells whether a value comes from a text, or may have been made up.

use std::collections::BTreeSet;

use serde_json::Value;

/// Words that two texts share by chance.
const COMMON: [&str; 12] =
    ["a", "an", "and", "for", "i", "in", "is", "of", "on", "the", "to", "you"];
/// Words that start with this many of the same letters count as one.
const STEM: usize = 4;
const NUMBER_WORDS: [&str; 21] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
];
const CHINESE_DIGITS: &str = "零一二三四五六七八九十";

/// The words and numbers of a text.
pub(super) struct Evidence {
    words: BTreeSet<String>,
    numbers: Vec<f64>,
}

impl Evidence {
    pub(super) fn new(text: &str) -> Self {
        let words: BTreeSet<_> = words(text).into_iter().collect();
        let ungrouped = text.replace(',', "");
        let numerals = [text, &ungrouped].into_iter().flat_map(|text| {
            let numerals = text.split(|c: char| !c.is_ascii_digit() && c != '.');
            numerals.filter_map(|numeral| numeral.trim_end_matches('.').parse().ok())
        });
        let spelled = NUMBER_WORDS.iter().zip(0..).filter(|(word, _)| words.contains(**word));
        let chinese = CHINESE_DIGITS.chars().zip(0..).chain([('兩', 2), ('两', 2)]);
        let chinese = chinese.filter(|(digit, _)| text.contains(*digit)).map(|(_, value)| value);
        let numbers = numerals.chain(spelled.map(|(_, value)| value).chain(chinese).map(f64::from));
        Self { numbers: numbers.collect(), words }
    }

    /// Whether any part of `value` is in the text.
    pub(super) fn shows(&self, value: &Value) -> bool {
        match value {
            Value::Null | Value::Bool(_) => false,
            Value::Number(number) => number.as_f64().is_some_and(|number| self.has_number(number)),
            Value::String(text) => words(text).iter().any(|word| self.has_word(word)),
            Value::Array(items) => items.iter().any(|item| self.shows(item)),
            Value::Object(fields) => fields.values().any(|field| self.shows(field)),
        }
    }

    /// Whether all of `value` is in the text, or is of a kind that no text spells out.
    pub(super) fn spells_out(&self, value: &Value) -> bool {
        match value {
            Value::Null | Value::Bool(_) => true,
            Value::Number(_) => self.shows(value),
            Value::String(text) => {
                self.shows(value) && words(text).iter().all(|word| self.has_word(word))
            }
            Value::Array(items) => items.iter().all(|item| self.spells_out(item)),
            Value::Object(fields) => fields.values().all(|field| self.spells_out(field)),
        }
    }

    fn has_number(&self, number: f64) -> bool {
        // "5%" is 0.05, and "5 million" 5,000,000.
        let scales = [1.0, 1e-2, 1e3, 1e4, 1e6, 1e9];
        let is_near = |found: f64| (found - number.abs()).abs() <= found * 1e-9;
        self.numbers.iter().any(|found| scales.iter().any(|scale| is_near(found * scale)))
    }

    fn has_word(&self, word: &str) -> bool {
        if let Ok(number) = word.parse::<u64>() {
            return self.has_number(number as f64);
        }
        // A short word may be a code for a longer one, as "en" is for "English".
        let stem: String = word.chars().take(STEM).collect();
        self.words.range(stem.clone()..).next().is_some_and(|found| found.starts_with(&stem))
    }
}

/// The telling words of `text`, in lower case. In scripts without spaces each character is one.
fn words(text: &str) -> Vec<String> {
    let characters: Vec<char> = text.to_lowercase().chars().collect();
    let kind = |c: char| (c.is_alphanumeric(), c.is_ascii_digit(), is_unspaced(c));
    let mut words = Vec::new();
    for run in
        characters.chunk_by(|a, b| kind(*a) == kind(*b)).filter(|run| run[0].is_alphanumeric())
    {
        if is_unspaced(run[0]) {
            words.extend(run.windows(1).map(String::from_iter));
        } else {
            words.push(String::from_iter(run));
        }
    }
    words.retain(|word| !COMMON.contains(&word.as_str()));
    words
}

fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{17ff}' | '\u{2e80}'..)
}

/// Whether `text` is mostly Chinese, and not English round a Chinese name, or Japanese.
pub(super) fn is_chinese(text: &str) -> bool {
    let han = text.chars().filter(|c| matches!(c, '\u{3400}'..='\u{9fff}')).count();
    let latin_words =
        text.split(|c: char| !c.is_ascii_alphabetic()).filter(|w| !w.is_empty()).count();
    han > latin_words && !text.contains(|c| matches!(c, '\u{3040}'..='\u{30ff}'))
}
