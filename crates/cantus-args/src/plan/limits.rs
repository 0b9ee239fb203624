//! The constraints on numbers, text and sizes, shared by every way that arguments come in.

use std::ops::RangeInclusive;

use regex::Regex;

use crate::schema::format::Format;

#[derive(Debug)]
pub struct Integer {
    pub min: i128,
    /// `i128::MAX` also admits the rest of `u128`, where `min` is not negative.
    pub max: i128,
    pub multiple_of: Option<f64>,
    /// The bounds of the type itself, which serde keeps to.
    pub of_type: RangeInclusive<i128>,
    #[cfg(feature = "protobuf")]
    pub width: Width,
}

/// The machine type of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    I32,
    I64,
    U32,
    U64,
    Wide,
}

impl Integer {
    #[inline]
    pub fn admits(&self, value: i128) -> bool {
        (self.min..=self.max).contains(&value)
            && self.multiple_of.is_none_or(|step| match step.fract() {
                0.0 => value % step as i128 == 0,
                _ => is_multiple(value as f64, step),
            })
    }

    pub fn admits_digits(&self, digits: &str) -> bool {
        match digits.parse() {
            Ok(value) => self.admits(value),
            Err(_) => self.min >= 0 && self.admits(i128::MAX) && digits.parse::<u128>().is_ok(),
        }
    }
}

#[derive(Debug)]
pub struct Number {
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub above: Option<f64>,
    pub below: Option<f64>,
    pub multiple_of: Option<f64>,
    /// 32 or 64 for a float. Any other number keeps an integer's digits.
    pub bits: Option<u8>,
}

impl Number {
    #[inline]
    pub fn admits(&self, value: f64) -> bool {
        self.rounded(value).is_finite()
            && self.min.is_none_or(|min| value >= min)
            && self.max.is_none_or(|max| value <= max)
            && self.above.is_none_or(|above| value > above)
            && self.below.is_none_or(|below| value < below)
            && self.multiple_of.is_none_or(|step| is_multiple(value, step))
    }

    /// `value` as the skill will hold it.
    #[inline]
    pub fn rounded(&self, value: f64) -> f64 {
        if self.bits == Some(32) { f64::from(value as f32) } else { value }
    }
}

/// Allows for the rounding that makes 0.3 / 0.1 fall short of 3.
fn is_multiple(value: f64, step: f64) -> bool {
    let steps = value / step;
    (steps - steps.round()).abs() <= steps.abs() * 2.0 * f64::EPSILON
}

/// How many characters, items or keys there may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    pub min: usize,
    pub max: usize,
}

impl Count {
    pub const ANY: Self = Self { min: 0, max: usize::MAX };

    /// Whether this is the one size of a type such as a tuple or `char`, which serde keeps to.
    pub fn is_fixed(self) -> bool {
        self.min == self.max
    }

    #[inline]
    pub fn admits(self, count: usize) -> bool {
        (self.min..=self.max).contains(&count)
    }
}

#[derive(Debug)]
pub struct Text {
    pub length: Count,
    pub pattern: Option<Pattern>,
    /// What the type's own `Deserialize` will want.
    pub format: Option<&'static Format>,
}

impl Text {
    #[inline(always)]
    pub fn admits(&self, text: &str) -> bool {
        (self.length == Count::ANY || self.admits_length(text))
            && self.pattern.as_ref().is_none_or(|pattern| pattern.matches(text))
    }

    fn admits_length(&self, text: &str) -> bool {
        self.length.admits(text.chars().count())
    }
}

/// A regular expression as JSON Schema reads it: unanchored, with `\d` and `\w` for ASCII only.
#[derive(Debug)]
pub struct Pattern {
    pub source: String,
    regex: Regex,
}

impl Pattern {
    pub(super) fn new(source: &str) -> Result<Self, regex::Error> {
        Ok(Self { source: source.to_owned(), regex: Regex::new(&translate(source))? })
    }

    pub fn matches(&self, text: &str) -> bool {
        self.regex.is_match(text)
    }
}

/// An ECMAScript pattern in the syntax of `regex`.
fn translate(source: &str) -> String {
    let (mut translated, mut in_class) = (String::new(), false);
    let mut characters = source.chars().peekable();
    while let Some(character) = characters.next() {
        match (character, characters.next_if(|_| character == '\\')) {
            (_, Some('d')) => translated.push_str("[0-9]"),
            (_, Some('D')) => translated.push_str("[^0-9]"),
            (_, Some('w')) => translated.push_str("[0-9A-Za-z_]"),
            (_, Some('W')) => translated.push_str("[^0-9A-Za-z_]"),
            (_, Some(escaped)) => {
                translated.extend([character, escaped]);
                translated.extend(characters.next_if(|c| *c == '{' && "bpPux".contains(escaped)));
            }
            // These stand for themselves, but where another dialect plainly means more, as in
            // `[[:alpha:]]`, `[a-z&&[^e]]` or `a{,5}`.
            ('[', _)
                if in_class && characters.peek() != Some(&':') && !translated.ends_with("&&") =>
            {
                translated.push_str(r"\[");
            }
            ('{', _) if !matches!(characters.peek(), Some('0'..='9' | ',')) => {
                translated.push_str(r"\{");
            }
            _ => {
                in_class = character == '[' || (in_class && character != ']');
                translated.push(character);
            }
        }
    }
    translated
}
