use serde::{Deserialize, Serialize};

use super::{Limits, Outcome};
use crate::model::{Cost, Usage};

/// What a run may still spend. `None` is no limit. Temporal stores it in an activity's input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    #[serde(default, rename = "tokens_left", skip_serializing_if = "Option::is_none")]
    tokens: Option<u64>,
    #[serde(default, rename = "cost_left", skip_serializing_if = "Option::is_none")]
    pub(crate) cost: Option<Cost>,
}

impl Allowance {
    pub(crate) fn of(limits: &Limits) -> Self {
        Self { tokens: limits.tokens, cost: limits.cost }
    }

    pub(crate) fn is_limited(self) -> bool {
        self != Self::default()
    }

    pub(crate) fn after(self, spent: Usage) -> Self {
        Self {
            tokens: self.tokens.map(|tokens| tokens.saturating_sub(spent.total())),
            cost: self.cost.map(|cost| Cost(cost.0.saturating_sub(spent.known_cost.0))),
        }
    }

    /// What is left under both.
    pub(crate) fn and(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            cost: self.cost.into_iter().chain(other.cost).min(),
        }
    }

    /// How a run ends if this is used up.
    pub(crate) fn outcome(self) -> Option<Outcome> {
        match self {
            Self { tokens: Some(0), .. } => Some(Outcome::OutOfTokens),
            Self { cost: Some(Cost(0)), .. } => Some(Outcome::OutOfBudget),
            _ => None,
        }
    }
}
