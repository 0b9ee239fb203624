//! Canned results, and the patterns that pick a call by its arguments.

use std::{collections::BTreeMap, convert::Infallible, future::ready, sync::Arc};

use cantus_core::{Call, CallResult, Failure, Output, Skill, SkillError, Spec, testing::StandIn};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::case::is_default;

/// For some arguments, the right value, or a list of right values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pattern(BTreeMap<String, Value>);

impl Pattern {
    /// One that takes each of these arguments as it is, even a list.
    pub(crate) fn of(arguments: &Value) -> Self {
        let fields = arguments.as_object().into_iter().flatten();
        let whole = |value: &Value| {
            if value.is_array() { Value::Array(vec![value.clone()]) } else { value.clone() }
        };
        Self(fields.map(|(name, value)| (name.clone(), whole(value))).collect())
    }

    pub(crate) fn fits(&self, arguments: &Value) -> bool {
        self.0.iter().all(|(name, right)| {
            let choices = right.as_array().map_or(std::slice::from_ref(right), Vec::as_slice);
            choices.iter().any(|right| match (right, &arguments[name]) {
                (Value::String(part), Value::String(text)) => holds(text, part),
                (right, sent) => is_equal(right, sent),
            })
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// In any letter case.
pub(crate) fn holds(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.to_lowercase())
}

/// `2` equals `2.0`, at any depth.
pub(crate) fn is_equal(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one.iter().zip(other).all(|(one, other)| is_equal(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one.iter().all(|(key, one)| other.get(key).is_some_and(|it| is_equal(one, it)))
        }
        _ => one == other,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CannedSkill {
    pub(crate) name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) description: String,
    /// With this, the agent is given the skill if it has none of the name.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) parameters: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) effect: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) free: Texts,
    pub(crate) rows: Vec<Row>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) otherwise: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Row {
    pub(crate) when: Pattern,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) then: Value,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) error: Option<String>,
}

/// One text, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a text, or a list of texts")]
pub(crate) enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Default for Texts {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl Texts {
    pub(crate) fn as_slice(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Many(texts) => texts,
        }
    }
}

impl CannedSkill {
    /// The skill to add, if this describes one. It never runs, since it is stood in for.
    pub(crate) fn skill(&self) -> Option<Result<Skill, SkillError>> {
        let spec = Spec::new(&self.name, &self.description, self.parameters.clone()?);
        Some(Skill::from_schema(spec, |_, _| ready(Ok::<_, Infallible>(Value::Null))).map(
            |skill| {
                let skill = if self.effect { skill.effect() } else { skill.read_only() };
                self.free.as_slice().iter().fold(skill, |skill, name| skill.free(name))
            },
        ))
    }
}

pub(crate) struct Canned(pub(crate) Arc<Vec<CannedSkill>>);

impl StandIn for Canned {
    fn result(&self, call: &Call, arguments: &Value) -> Option<CallResult> {
        let skill = self.0.iter().find(|skill| skill.name == call.name)?;
        let give = |value: &Value| CallResult::ok(call, Output::from(value.clone()).into_parts());
        Some(match (skill.rows.iter().find(|row| row.when.fits(arguments)), &skill.otherwise) {
            (Some(Row { error: Some(error), .. }), _) => {
                CallResult::failed(call, Failure::Error, error)
            }
            (Some(Row { then, .. }), _) | (None, Some(then)) => give(then),
            (None, None) => CallResult::failed(call, Failure::Error, "not found"),
        })
    }
}
