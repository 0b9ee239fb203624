use std::time::Duration;

use crate::{
    Failure,
    args::{ArgsError, cut, nearest, plan::listed},
};

/// Why a call gave no value. Its text is what the model is shown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// No skill has that name.
    #[error("there is no skill named {:?}; {}", cut(name), alternatives(name, known))]
    #[non_exhaustive]
    UnknownSkill {
        /// The name that was called.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// The arguments were refused, and the skill did not run.
    #[error("invalid arguments: {0}")]
    Args(ArgsError),
    /// The skill returned an error, with this text.
    #[error("{0}")]
    Failed(String),
    /// The skill panicked, with this message.
    #[error("the skill panicked: {0}")]
    Panicked(String),
    /// The skill ran past this timeout.
    #[error("the skill timed out after {0:?}")]
    TimedOut(Duration),
    /// The skill's definition is at fault, or two `#[skill]` functions have its name.
    #[error(transparent)]
    Unusable(RegistryError),
}

impl CallError {
    /// The kind that a run's events record.
    pub fn failure(&self) -> Failure {
        match self {
            Self::UnknownSkill { .. } => Failure::UnknownSkill,
            Self::Args(_) => Failure::Arguments,
            Self::Failed(_) | Self::Unusable(_) => Failure::Error,
            Self::Panicked(_) => Failure::Panic,
            Self::TimedOut(_) => Failure::Timeout,
        }
    }
}

impl From<ArgsError> for CallError {
    fn from(error: ArgsError) -> Self {
        Self::Args(error)
    }
}

fn alternatives(name: &str, known: &[String]) -> String {
    if known.is_empty() {
        return "there are no skills".to_owned();
    }
    let hint = nearest(name, known.iter().map(String::as_str));
    let hint = hint.map(|name| format!("did you mean {name:?}? ")).unwrap_or_default();
    format!("{hint}the skills are {}", listed(known))
}

/// A skill's definition is at fault: its schema, a constraint or a default.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{name}` cannot be used: {reason}")]
pub struct SkillError {
    name: String,
    reason: String,
}

impl SkillError {
    pub(crate) fn new(name: &str, reason: impl Into<String>) -> Self {
        Self { name: name.to_owned(), reason: reason.into() }
    }

    /// The skill's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// A registry refused a skill.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RegistryError {
    /// Another skill has this name.
    #[error("the skill name `{0}` is already taken")]
    Taken(String),
    /// Several `#[skill]` functions have one name, so the global registry holds none of them.
    #[error(
        "the skill name `{name}` is taken by a #[skill] function in each of {}; rename one with \
         #[skill(name = \"…\")], or use a Registry of your own",
        listed(modules)
    )]
    #[non_exhaustive]
    Duplicate {
        /// The name.
        name: String,
        /// The modules that define it.
        modules: Vec<String>,
    },
    /// The skill's definition is at fault.
    #[error(transparent)]
    Invalid(#[from] SkillError),
}
