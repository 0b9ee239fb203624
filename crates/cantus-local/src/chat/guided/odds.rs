//! What the planner asks of a model.

use cantus_core::{Call, Spec};

use crate::error::Error;

pub(super) trait Odds {
    fn thresholds(&self) -> Thresholds;

    /// The log-odds that the model starts a call for `request`, and not a sentence.
    fn call_log_odds(&mut self, request: &str) -> Result<f32, Error>;

    /// For each skill, the log-probability that a call for `request` names it, if the model's turn
    /// starts with the sentence `lead`.
    fn skill_log_probs(&mut self, request: &str, lead: &str) -> Result<Vec<f32>, Error>;

    /// The calls that the model writes for `request`, to `only` or to any skill. It is `None` if the
    /// token limit cut them off.
    fn write_calls(
        &mut self,
        request: &str,
        only: Option<&Spec>,
        lead: &str,
    ) -> Result<Option<Vec<Call>>, Error>;

    /// The log-probability of the value that `call` has for `key`, if the user had written `request`.
    fn value_log_prob(&mut self, request: &str, call: &Call, key: &str) -> Result<f32, Error>;

    /// What the question says about running `skill`.
    fn intent(&mut self, skill: &Spec) -> Result<Intent, Error>;

    /// The probability that the results meet the question's condition.
    fn condition_met(&mut self) -> Result<f32, Error>;
}

/// Log-odds of calling. They depend on the prompt: SmolLM2's has a model call for nearly anything.
#[derive(Clone, Copy)]
pub(super) struct Thresholds {
    /// Below this the model answers.
    pub(super) doubtful: f32,
    /// Below this a call is made only if the request bears it out.
    pub(super) sure: f32,
    /// Below this, one clause of a request calls for no skill, even one that only reads.
    pub(super) clause: f32,
    /// Taken off the log-probability of a skill that is not read-only, unless the request names it.
    /// When no skill stands out, SmolLM2 picks any.
    pub(super) effect_penalty: f32,
}

impl Thresholds {
    pub(super) const OWN_FORMAT: Self =
        Self { doubtful: -2.2, sure: 0.85, clause: -4.5, effect_penalty: 0.0 };
    pub(super) const SMOLLM2: Self =
        Self { doubtful: 0.0, sure: 3.5, clause: 1.5, effect_penalty: 3.0 };
}

/// The probabilities that the user wants an effect.
#[derive(Clone, Copy)]
pub(super) struct Intent {
    pub(super) now: f32,
    pub(super) on_condition: f32,
}
