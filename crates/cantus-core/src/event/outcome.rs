use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Why a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The model answered.
    Answered,
    /// Calls wait for approval, or for their results from outside.
    Paused,
    /// The model took all its turns without answering.
    OutOfIterations,
    /// The run spent its tokens.
    OutOfTokens,
    /// The run spent its money.
    OutOfBudget,
    /// The run used up its time.
    OutOfTime,
    /// The model kept making the same calls and getting the same results.
    Repeating,
    /// The application cancelled the run.
    Cancelled,
    /// A hook or a person stopped the run, for this reason.
    Stopped(String),
    /// The model's turn was cut off by its output limit.
    Truncated,
    /// The model, a filter or a guard on the input declined, for this reason.
    Refused(String),
    /// The model sent neither text nor a call.
    Empty,
    /// The model's answers kept missing the type that was asked for. This is the last fault.
    InvalidOutput(String),
    /// The model, the memory or the journal failed, with this error.
    Failed(String),
    /// The run's journal has no end: it is still going, or its process died.
    Unfinished,
}

impl Outcome {
    /// Whether resuming can take the run further, given a decision, a higher limit or a repair.
    pub fn is_resumable(&self) -> bool {
        matches!(
            self,
            Self::Paused
                | Self::OutOfIterations
                | Self::OutOfTokens
                | Self::OutOfBudget
                | Self::OutOfTime
                | Self::Cancelled
                | Self::Failed(_)
                | Self::Unfinished
        )
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Answered => f.write_str("answered"),
            Self::Paused => f.write_str("paused"),
            Self::OutOfIterations => f.write_str("out of iterations"),
            Self::OutOfTokens => f.write_str("out of tokens"),
            Self::OutOfBudget => f.write_str("out of budget"),
            Self::OutOfTime => f.write_str("out of time"),
            Self::Repeating => f.write_str("repeating itself"),
            Self::Cancelled => f.write_str("cancelled"),
            Self::Stopped(reason) => write!(f, "stopped: {reason}"),
            Self::Truncated => f.write_str("cut off by the model's output limit"),
            Self::Refused(reason) => write!(f, "refused: {reason}"),
            Self::Empty => f.write_str("the model sent nothing"),
            Self::InvalidOutput(fault) => write!(f, "invalid output: {fault}"),
            Self::Failed(error) => write!(f, "failed: {error}"),
            Self::Unfinished => f.write_str("unfinished"),
        }
    }
}
