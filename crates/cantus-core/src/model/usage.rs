//! What a model's replies spend.

use std::{fmt, ops::AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::is_default;

/// Tokens spent, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Usage {
    /// All tokens of the prompt, those read from a cache or written to one included.
    pub input: u64,
    /// The part of `input` that was read from a cache.
    pub cached: u64,
    /// All tokens generated, reasoning included.
    pub output: u64,
    /// The part of `input` that was written to a cache.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_writes: u64,
    /// The part of `output` that was reasoning, where the provider tells.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reasoning: u64,
    /// What the `priced` tokens cost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) known_cost: Cost,
    /// How many of the tokens had a price. Unless all had, the whole cost is unknown.
    #[serde(default, skip_serializing_if = "is_default")]
    priced: u64,
}

impl Usage {
    /// A count in which `cached` is part of `input`. Its cost is unknown.
    pub fn new(input: u64, cached: u64, output: u64) -> Self {
        Self { input, cached, output, ..Self::default() }
    }

    /// Says what these tokens cost. Set the counts first.
    #[must_use]
    pub fn with_cost(self, cost: Cost) -> Self {
        Self { known_cost: cost, priced: self.total(), ..self }
    }

    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    /// What the tokens cost, or `None` if any of them had no price.
    pub fn cost(&self) -> Option<Cost> {
        let is_priced = self.priced > 0 || self.known_cost > Cost::default();
        (is_priced && self.priced == self.total()).then_some(self.known_cost)
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        self.combine(other, u64::saturating_sub)
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            input: by(self.input, other.input),
            cached: by(self.cached, other.cached),
            output: by(self.output, other.output),
            cache_writes: by(self.cache_writes, other.cache_writes),
            reasoning: by(self.reasoning, other.reasoning),
            known_cost: Cost(by(self.known_cost.0, other.known_cost.0)),
            priced: by(self.priced, other.priced),
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

/// An amount of money, held and stored as a whole number of billionths of a US dollar.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Cost(pub(crate) u64);

impl Cost {
    /// So many dollars. A negative amount, or NaN, is zero.
    pub fn usd(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }

    /// The amount in dollars.
    pub fn as_usd(self) -> f64 {
        self.0 as f64 / 1e9
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        Self(costs.fold(0, |total, cost| total.saturating_add(cost.0)))
    }
}

/// Such as `$1.25`, or `$0.000312` for an amount that cents would hide.
impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = match self.0 {
            0 | 1_000_000_000.. => 2,
            10_000_000.. => 4,
            1_000.. => 6,
            _ => 9,
        };
        write!(f, "${:.decimals$}", self.as_usd())
    }
}
