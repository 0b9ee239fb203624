//! Tells whether a text states a value, however people write it.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use super::{
    dates::{self, Date, Dates, Time},
    numbers,
};
use crate::{json::plain_text, selection::is_unspaced};

/// A thing that a text must state. Most values are one, and a date with a time is two.
pub(super) enum Detail {
    /// Words, and the number that they are, if they are one.
    Phrase(String, Option<f64>),
    Number(f64),
    Date(Date),
    Time(Time),
}

impl Detail {
    pub(super) fn of(value: &Value) -> Vec<Self> {
        /// Up to here a float holds each integer.
        const EXACT: f64 = 9e15;
        if let Some(number) = value.as_f64().filter(|number| number.abs() < EXACT) {
            return vec![Self::Number(number)];
        }
        let text = normalized(&plain_text(value));
        if let Some((date, time)) = dates::parse_iso(&text) {
            return date.map(Self::Date).into_iter().chain(time.map(Self::Time)).collect();
        }
        // With a leading zero it is a code, which the bare number does not state.
        let is_code = text.starts_with('0') && !text.starts_with("0.");
        let number = text.parse::<f64>().ok().filter(|number| number.abs() < EXACT && !is_code);
        vec![Self::Phrase(words(&text), number)]
    }

    pub(super) fn is_date(&self) -> bool {
        matches!(self, Self::Date(_))
    }
}

pub(super) struct Wording {
    /// The text's words: as they stand, with figures for number words, and with digits ungrouped.
    words: String,
    numbers: Vec<f64>,
    dates: Dates,
}

impl Wording {
    pub(super) fn new(text: &str) -> Self {
        static GROUPED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\+?[0-9][0-9 ()-]{5,}[0-9]"));
        let text = normalized(text);
        let figures = numbers::in_figures(&text.replace("a.m.", "am"));
        let ungrouped =
            GROUPED.find_iter(&text).map(|it| it.as_str().replace([' ', '(', ')', '-'], "") + "|");
        let dates = Dates::new(&figures);
        Self {
            words: words(&format!("{text}|{figures}|{}", String::from_iter(ungrouped))),
            numbers: [numbers::readings(&figures), dates::months(&text), dates.hours()].concat(),
            dates,
        }
    }

    /// The days that it names with their years. Any of them may be the one that "tomorrow" follows.
    pub(super) fn days(&self) -> impl Iterator<Item = i32> {
        self.dates.days()
    }

    /// `days` are those of all the texts.
    pub(super) fn states(&self, detail: &Detail, days: &HashSet<i32>) -> bool {
        let has_number = |wanted: f64| {
            let margin = if wanted.fract() == 0.0 { 1e-6 } else { wanted.abs() * 1e-12 };
            self.numbers.iter().any(|number| (number - wanted).abs() <= margin)
        };
        match detail {
            Detail::Phrase(phrase, number) => {
                self.has_phrase(phrase) || number.is_some_and(has_number)
            }
            Detail::Number(number) => has_number(*number),
            Detail::Date(date) => self.dates.has_date(*date, days),
            Detail::Time(time) => self.dates.has_time(*time),
        }
    }

    fn has_phrase(&self, phrase: &str) -> bool {
        let stem = phrase.trim_end();
        let last_word = stem.rsplit(' ').next().unwrap_or_default();
        let plurals = match stem.strip_suffix('y') {
            _ if last_word.len() < 3 || !last_word.bytes().all(|it| it.is_ascii_lowercase()) => {
                vec![]
            }
            Some(start) => vec![format!("{stem}s "), format!("{start}ies ")],
            None => vec![format!("{stem}s "), format!("{stem}es ")],
        };
        !stem.is_empty()
            && (self.words.contains(phrase) || plurals.iter().any(|it| self.words.contains(it)))
    }
}

/// In these patterns `\b` is the edge of an ASCII word, which Chinese text has too.
pub(super) fn pattern(source: &str) -> Regex {
    let source = source.replace(r"\b", r"(?-u:\b)").replace(r"\d", "[0-9]");
    Regex::new(&source).expect("the pattern is a constant")
}

/// In lower case, and with ASCII for its full-width forms and for typographic marks.
fn normalized(text: &str) -> String {
    let plain = |letter: char| match letter {
        '！'..='～' if letter != '，' => char::from((u32::from(letter) - 0xfee0) as u8),
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '‐'..='—' | '−' => '-',
        _ if letter.is_whitespace() && letter != '\n' => ' ',
        _ => letter,
    };
    text.trim().chars().map(plain).flat_map(char::to_lowercase).collect()
}

/// Each run of letters, run of digits or other character, between single spaces. Hyphens and
/// underscores only part words.
fn words(text: &str) -> String {
    let run = |letter: char| match letter {
        '0'..='9' => Some('0'),
        _ => (letter.is_alphabetic() && !is_unspaced(letter)).then_some('a'),
    };
    let (mut words, mut last) = (String::new(), None);
    for letter in text.chars() {
        let goes_on =
            std::mem::replace(&mut last, run(letter)).is_some_and(|last| Some(last) == run(letter));
        if !letter.is_whitespace() && !['-', '_'].contains(&letter) {
            words.extend((!goes_on).then_some(' ').into_iter().chain([letter]));
        }
    }
    words + " "
}
