//! A user's response to a call that waits.

use cantus_core::{Decision, RunBuilder};
use serde_json::Value;

/// What the model is told of a denial that has no reason.
pub(crate) const DENIED: &str = "The user said no.";

/// Each has the id that the run has for the call.
pub(crate) enum Resolved {
    Decision(String, Decision),
    Result(String, Value),
}

impl Resolved {
    #[cfg(feature = "web")]
    pub(crate) fn is_edit(&self) -> bool {
        matches!(self, Self::Decision(_, Decision::Change(_)))
    }

    pub(crate) fn give(self, run: RunBuilder) -> RunBuilder {
        match self {
            Self::Decision(id, decision) => run.decide(id, decision),
            Self::Result(id, value) => run.with_result(id, value),
        }
    }
}
