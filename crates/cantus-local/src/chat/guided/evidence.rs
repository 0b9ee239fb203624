//! Checks whether an argument is grounded, which means that the conversation mentions its value.

use std::collections::BTreeSet;

use serde_json::Value;

/// Words too common to count as a mention.
const STOP_WORDS: [&str; 12] =
    ["a", "an", "and", "for", "i", "in", "is", "of", "on", "the", "to", "you"];
/// Words that start with this many of the same letters count as one.
const STEM_LEN: usize = 4;
/// Each number, and the words that say it. "Next month" is one month.
const NUMBER_WORDS: [(f64, &str); 30] = [
    (0.0, "zero 零"),
    (0.5, "half 半"),
    (1.0, "one once single first next last past 一"),
    (2.0, "two twice double second couple pair 二 兩 两"),
    (3.0, "three third 三"),
    (4.0, "four 四"),
    (5.0, "five 五"),
    (6.0, "six 六"),
    (7.0, "seven week 七"),
    (8.0, "eight 八"),
    (9.0, "nine 九"),
    (10.0, "ten decade 十"),
    (11.0, "eleven"),
    (12.0, "twelve dozen"),
    (13.0, "thirteen"),
    (14.0, "fourteen"),
    (15.0, "fifteen"),
    (16.0, "sixteen"),
    (17.0, "seventeen"),
    (18.0, "eighteen"),
    (19.0, "nineteen"),
    (20.0, "twenty"),
    (30.0, "thirty"),
    (40.0, "forty"),
    (50.0, "fifty"),
    (60.0, "sixty"),
    (70.0, "seventy"),
    (80.0, "eighty"),
    (90.0, "ninety"),
    (100.0, "hundred 百"),
];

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
        let is_said = |names: &str| names.split(' ').any(|name| words.contains(name));
        let spelled = NUMBER_WORDS.iter().filter(|(_, names)| is_said(names));
        let numbers = numerals.chain(spelled.map(|(number, _)| *number));
        Self { numbers: numbers.collect(), words }
    }

    /// Whether any part of `value` is in the text.
    pub(super) fn mentions_any(&self, value: &Value) -> bool {
        match value {
            Value::Null | Value::Bool(_) => false,
            Value::Number(number) => number.as_f64().is_some_and(|number| self.has_number(number)),
            Value::String(text) => words(text).iter().any(|word| self.has_word(word)),
            Value::Array(items) => items.iter().any(|item| self.mentions_any(item)),
            Value::Object(fields) => fields.values().any(|field| self.mentions_any(field)),
        }
    }

    /// Whether all of `value` is in the text. Booleans and nulls count as mentioned.
    pub(super) fn mentions_all(&self, value: &Value) -> bool {
        match value {
            Value::Null | Value::Bool(_) => true,
            Value::Number(_) => self.mentions_any(value),
            Value::String(text) => {
                self.mentions_any(value) && words(text).iter().all(|word| self.has_word(word))
            }
            Value::Array(items) => items.iter().all(|item| self.mentions_all(item)),
            Value::Object(fields) => fields.values().all(|field| self.mentions_all(field)),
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
        let stem: String = word.chars().take(STEM_LEN).collect();
        self.words.range(stem.clone()..).next().is_some_and(|found| found.starts_with(&stem))
    }
}

/// The words of `text` in lower case, without stop words. In scripts without spaces, each character
/// is a word.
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
    words.retain(|word| !STOP_WORDS.contains(&word.as_str()));
    words
}

fn is_unspaced(character: char) -> bool {
    matches!(character, '\u{e00}'..='\u{17ff}' | '\u{2e80}'..)
}

/// Whether `text` is mostly Chinese. English with a Chinese name in it is not, and nor is Japanese.
pub(super) fn is_chinese(text: &str) -> bool {
    let han = text.chars().filter(|c| matches!(c, '\u{3400}'..='\u{9fff}')).count();
    let latin_words =
        text.split(|c: char| !c.is_ascii_alphabetic()).filter(|w| !w.is_empty()).count();
    han > latin_words && !text.contains(|c| matches!(c, '\u{3040}'..='\u{30ff}'))
}
