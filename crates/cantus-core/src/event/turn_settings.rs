use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Decision;
use crate::{json::is_default, model::Sampling};

/// What a [`before_turn`](crate::AgentBuilder::before_turn) hook changes, for one turn of the
/// model. The hook returns it as a [`Decision`], with `into()`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct TurnSettings {
    /// The only skills that are shown and can be called.
    #[serde(skip_serializing_if = "is_default")]
    pub skills: Option<Vec<String>>,
    /// The [name](crate::AgentBuilder::named_model) of the model to ask.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// What takes the place of the model's own sampling.
    #[serde(skip_serializing_if = "is_default")]
    pub sampling: Sampling,
    /// What is added to the system prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub note: Option<String>,
}

impl TurnSettings {
    /// Settings that change nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Withholds every skill but these.
    #[must_use]
    pub fn with_skills(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { skills: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Asks the model that the agent has under this [name](crate::AgentBuilder::named_model).
    #[must_use]
    pub fn with_model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Sets the sampling temperature.
    #[must_use]
    pub fn with_temperature(mut self, temperature: f64) -> Self {
        self.sampling.temperature = Some(temperature);
        self
    }

    /// Limits the reply to this many tokens.
    #[must_use]
    pub fn with_max_tokens(mut self, tokens: usize) -> Self {
        self.sampling.max_tokens = Some(tokens);
        self
    }

    /// Adds `note` to the system prompt.
    #[must_use]
    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    /// These settings, and then a later hook's. That one cannot bring a withheld skill back.
    pub(crate) fn and(self, later: Self) -> Self {
        let skills = match (self.skills, later.skills) {
            (Some(mut both), Some(later)) => {
                both.retain(|name| later.contains(name));
                Some(both)
            }
            (earlier, later) => earlier.or(later),
        };
        let sampling = Sampling {
            temperature: later.sampling.temperature.or(self.sampling.temperature),
            max_tokens: later.sampling.max_tokens.or(self.sampling.max_tokens),
        };
        let note = self.note.into_iter().chain(later.note).reduce(|a, b| format!("{a}\n\n{b}"));
        Self { skills, model: later.model.or(self.model), sampling, note }
    }
}

impl From<TurnSettings> for Decision {
    fn from(settings: TurnSettings) -> Self {
        Self::Change(serde_json::json!(settings))
    }
}
