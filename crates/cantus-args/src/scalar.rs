//! The lossless readings of one scalar as another.

use std::borrow::Cow;

use serde_json::Value;

use super::Json;

/// Digits enough for any 128-bit integer.
const MAX_DIGITS: usize = 40;

/// Whether JSON number text has no fraction or exponent.
pub(crate) fn is_plain_integer(number: &str) -> bool {
    number != "-0" && !number.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E'))
}

/// The text of a number, or of a string that holds a decimal number and nothing else.
pub(crate) fn decimal<'a>(json: &'a Json<'_>) -> Option<Cow<'a, str>> {
    let text = match json {
        Json::Number(text) => return Some(Cow::Borrowed(text)),
        Json::Text(text) if text.is_ascii() => Cow::Borrowed(text.trim()),
        Json::Text(text) => text.trim().chars().map(half_width).collect(),
        _ => return None,
    };
    // Rust's grammar is the one wanted, but for `inf` and `NaN`.
    let has_digit = text.bytes().any(|byte| byte.is_ascii_digit());
    (has_digit && text.parse::<f64>().is_ok()).then_some(text)
}

fn half_width(character: char) -> char {
    match character {
        '！'..='～' => char::from_u32(u32::from(character) - 0xfee0).unwrap_or(character),
        '−' => '-',
        _ => character,
    }
}

/// A [`decimal`] as plain digits, if it is whole. No float is involved, so no digit is lost.
/// One too long for any integer type comes back shortened, and still too long.
pub(crate) fn whole(decimal: &str) -> Option<Cow<'_, str>> {
    if !decimal.starts_with('0') && decimal.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(decimal.into());
    }
    let sign = if decimal.starts_with('-') { "-" } else { "" };
    let unsigned = decimal.trim_start_matches(['-', '+']);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [integer, fraction].concat();
    let digits = digits.trim_start_matches('0');
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return Some("0".into());
    }
    // The cast saturates, so an absurd exponent stays absurd.
    let exponent = i64::from(exponent.parse::<f64>().ok()? as i32);
    let zeros = exponent + (digits.len() - significant.len()) as i64 - fraction.len() as i64;
    let zeros = usize::try_from(zeros).ok()?.min(MAX_DIGITS);
    Some([sign, significant, &"0".repeat(zeros)].concat().into())
}

/// Whether a float holds the integer `digits` exactly.
pub(crate) fn is_exact(digits: &str, float: f64) -> bool {
    digits.len() < 8 || format!("{float:.0}") == digits
}

pub(crate) fn boolean(json: &Json<'_>) -> Option<bool> {
    let word = match (json, decimal(json)) {
        (Json::Bool(value), _) => return Some(*value),
        (_, Some(number)) => whole(&number)?.into_owned(),
        (Json::Text(text), None) => text.trim().to_ascii_lowercase(),
        _ => return None,
    };
    match word.as_str() {
        "true" | "yes" | "on" | "1" | "是" => Some(true),
        "false" | "no" | "off" | "0" | "否" => Some(false),
        _ => None,
    }
}

/// Whether `text` is a way to write "nothing".
pub(crate) fn is_null_word(text: &str) -> bool {
    ["", "null", "none"].iter().any(|word| text.trim().eq_ignore_ascii_case(word))
}

/// Whether `json` is the enum member as it stands.
pub(crate) fn is_member(json: &Json<'_>, member: &Value) -> bool {
    match (json, member) {
        (Json::Text(text), Value::String(member)) => text == member,
        (Json::Bool(value), Value::Bool(member)) => value == member,
        (Json::Number(text), Value::Number(number)) => {
            (number.is_f64() || is_plain_integer(text)) && reads_as_member(json, member)
        }
        (Json::List(_), Value::Array(_)) | (Json::Object(_), Value::Object(_)) => {
            Json::parse(&member.to_string()).is_ok_and(|member| member.json == *json)
        }
        _ => false,
    }
}

/// Whether `json` can be coerced to the enum member.
pub(crate) fn reads_as_member(json: &Json<'_>, member: &Value) -> bool {
    match (json, member) {
        (Json::Text(text), Value::String(member)) => {
            let folded = text.trim().chars().flat_map(char::to_lowercase);
            folded.eq(member.chars().flat_map(char::to_lowercase))
        }
        (Json::Number(text), Value::String(member)) => is_plain_integer(text) && text == member,
        (_, Value::Bool(member)) => boolean(json) == Some(*member),
        (_, Value::Number(member)) => decimal(json).is_some_and(|text| match member.as_i128() {
            Some(integer) => whole(&text).is_some_and(|digits| digits.parse() == Ok(integer)),
            None => text.parse().ok() == member.as_f64(),
        }),
        _ => false,
    }
}
