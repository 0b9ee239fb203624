//! Tells the arguments that a model was given from those that it made up.

use cantus_core::{Access, Call, CallResult, Message, Spec, model::Request};
use serde_json::Value;

use super::{exchange::arguments, odds::Odds};
use crate::{
    chat::{calls, schema},
    error::Error,
    kernel::math::exp,
    template::python_json,
};

/// Stands in for the question, to measure how likely a value is whatever the user asked.
pub(super) const NEUTRAL_REQUEST: &str = "N/A";
/// A value that is not stated is implied if the model gives it this probability,
const MIN_IMPLIED_PROBABILITY: f32 = 0.3;
/// and the question raises its log-odds by this much.
const MIN_IMPLIED_GAIN: f32 = 2.0;
/// Each word or item that is searched for reads the conversation again.
const MAX_PARTS: usize = 32;

pub(super) struct Grounding<'a> {
    pub(super) request: &'a Request,
    pub(super) question: &'a str,
    /// Whether the model is unsure that any call is due. An enum, or a value that is stated
    /// only in part, is then not taken on trust.
    pub(super) is_doubtful: bool,
}

impl Grounding<'_> {
    /// The first required parameter whose value was made up. If there is none, the optional ones
    /// that were are taken out of `call`.
    pub(super) fn check(
        &self,
        odds: &mut impl Odds,
        skill: &Spec,
        call: &mut Call,
    ) -> Result<Option<String>, Error> {
        let (written, schema) = (arguments(call), &skill.args_schema);
        let mut kept = written.clone();
        for (key, value) in &written {
            let is_required = schema::required(schema).any(|name| name == key);
            let Some(parameter) = schema["properties"].get(key) else { continue };
            if is_required && skill.access != Access::Undeclared && self.is_part_of_code(value) {
                return Ok(Some(key.clone()));
            } else if skill.free.contains(key) || self.request.states(value) {
                continue;
            }
            let is_default = *value == parameter["default"];
            let is_choice = is_choice(schema, parameter);
            let is_grounded = match value {
                Value::Bool(_) | Value::Null => is_required || !is_default,
                _ if is_default => is_required,
                _ if is_required && is_choice && !self.is_doubtful => true,
                // The agent would refuse it. A computed number is left for it, or an approver, to judge.
                Value::String(_) if is_required && !is_choice && skill.access == Access::Effect => {
                    false
                }
                Value::String(text) if !is_choice && self.is_invented_code(text) => false,
                Value::String(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => {
                    let may_be_in_part = !self.is_doubtful || !value.is_string();
                    (may_be_in_part && self.mentions(value)) || self.implies(odds, call, key)?
                }
            };
            if !is_grounded && is_required {
                return Ok(Some(key.clone()));
            } else if !is_grounded {
                kept.shift_remove(key);
            }
        }
        if kept.len() < written.len() && calls::check(skill, &python_json(&kept)).is_ok() {
            call.arguments = python_json(&kept);
        }
        Ok(None)
    }

    /// Whether `value` is a number that the conversation has only within a code in the question, as
    /// the 775 in "Pay P-775".
    fn is_part_of_code(&self, value: &Value) -> bool {
        let Some(digits) = value.as_f64().map(|number| number.to_string()) else { return false };
        let mut words = self.question.split(|it: char| !it.is_ascii_alphanumeric() && it != '-');
        let is_code = |word: &&str| {
            word.strip_suffix(&digits)
                .is_some_and(|start| start.ends_with(|it: char| !it.is_ascii_digit()))
                && word.starts_with(|it: char| it.is_ascii_uppercase())
        };
        let Some(code) = words.find(is_code) else { return false };
        let results = self.request.messages.iter().flat_map(Message::results).map(CallResult::text);
        let texts = self.request.messages.iter().map(Message::text).chain(results);
        let rest = texts.map(|text| Message::user(text.replace(code, "")));
        !Request::new(rest).states(value)
    }

    /// Whether `text`, which is not stated, is like `your_id`, or like `GYM123` with digits that
    /// nobody gave. A date may be worked out.
    fn is_invented_code(&self, text: &str) -> bool {
        let is_date = matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-', b'0' | b'1', ..]);
        let mut numerals = text.split(|it: char| !it.is_ascii_digit());
        let is_unstated = |it: &str| it.parse::<f64>().is_ok() && !self.request.states(&it.into());
        let is_placeholder = text.to_lowercase().split('_').skip(1).any(|word| word == "id");
        let is_one_word = text.chars().all(|it| it.is_ascii_alphanumeric() || "-_#".contains(it));
        !is_date && is_one_word && (is_placeholder || numerals.any(is_unstated))
    }

    /// Whether any word or item of `value` is stated.
    fn mentions(&self, value: &Value) -> bool {
        match value {
            Value::Null | Value::Bool(_) => false,
            Value::Number(_) => self.request.states(value),
            Value::String(text) => {
                self.request.states(value)
                    || words(text).take(MAX_PARTS).any(|word| self.request.states(&word.into()))
            }
            Value::Array(items) => items.iter().take(MAX_PARTS).any(|it| self.mentions(it)),
            Value::Object(fields) => fields.values().take(MAX_PARTS).any(|it| self.mentions(it)),
        }
    }

    /// Whether the question leads the model to the value, as 台北 does to "Taipei".
    fn implies(&self, odds: &mut impl Odds, call: &Call, key: &str) -> Result<bool, Error> {
        let log_odds = |log_prob: f32| log_prob - (1.0 - exp(log_prob)).max(1e-6).ln();
        let asked = odds.value_log_prob(self.question, call, key)?;
        Ok(exp(asked) > MIN_IMPLIED_PROBABILITY
            && log_odds(asked) - log_odds(odds.value_log_prob(NEUTRAL_REQUEST, call, key)?)
                > MIN_IMPLIED_GAIN)
    }
}

/// Whether `parameter`, which is a part of `schema`, lists its values.
fn is_choice(schema: &Value, parameter: &Value) -> bool {
    let target = parameter["$ref"].as_str().and_then(|it| schema.pointer(it.strip_prefix('#')?));
    let parameter = target.unwrap_or(parameter);
    let lists = |schema: &Value| schema.get("enum").or(schema.get("const")).is_some();
    let branches = ["anyOf", "oneOf"].iter().filter_map(|it| parameter[it].as_array()).flatten();
    [parameter].into_iter().chain(branches).any(lists)
}

/// The words of `text` that say something: those of over three bytes, and each Han character.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let runs = text.split(|it: char| !it.is_alphanumeric() || is_han(it));
    runs.filter(|word| word.len() > 3).chain(text.matches(is_han))
}

pub(super) fn is_han(letter: char) -> bool {
    matches!(letter, '\u{3400}'..='\u{9fff}')
}
