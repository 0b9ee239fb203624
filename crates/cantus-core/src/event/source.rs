use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Where one string or number in a call's arguments came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Source {
    /// Its place in the arguments, such as `items[0].name`.
    pub path: String,
    /// The string or number.
    pub value: Value,
    /// The most trusted text that states it.
    pub origin: Origin,
}

/// A kind of text that can state a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// A message of the user's.
    User,
    /// The system prompt.
    System,
    /// A recalled memory, or the summary of earlier turns.
    Recalled,
    /// A result of the skill with this name.
    Result(String),
    /// Only a result of the [untrusted](crate::Skill::untrusted) skill with this name.
    Untrusted(String),
    /// None: the model worked it out or made it up.
    Model,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User => f.write_str("the user"),
            Self::System => f.write_str("the system prompt"),
            Self::Recalled => f.write_str("a recalled text"),
            Self::Result(skill) => write!(f, "a result of {skill}"),
            Self::Untrusted(skill) => write!(f, "an untrusted result of {skill}"),
            Self::Model => f.write_str("the model alone"),
        }
    }
}
