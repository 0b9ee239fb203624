//! A price of the user's own, for any model.

use std::fmt;

use super::{Cost, Deltas, Model, ModelError, Reply, Request, Usage};
use crate::BoxFuture;

/// What a model charges, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    input: f64,
    cached: f64,
    cache_writes: f64,
    output: f64,
}

impl Price {
    /// A price at which a cache changes nothing.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { input, cached: input, cache_writes: input, output }
    }

    /// Sets the prices of input that is read from a cache, and of input that is written to one.
    #[must_use]
    pub fn with_cache(self, reads: f64, writes: f64) -> Self {
        Self { cached: reads, cache_writes: writes, ..self }
    }

    fn cost_of(&self, usage: Usage) -> Cost {
        let plain = usage.input.saturating_sub(usage.cached).saturating_sub(usage.cache_writes);
        let charges = [
            (plain, self.input),
            (usage.cached, self.cached),
            (usage.cache_writes, self.cache_writes),
            (usage.output, self.output),
        ];
        Cost::usd(charges.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum())
    }
}

/// A model whose replies cost a given [`Price`], whatever its provider or a table says.
pub struct Priced {
    model: Box<dyn Model>,
    price: Price,
}

impl Priced {
    /// `model`, at `price`.
    pub fn new(model: impl Model, price: Price) -> Self {
        Self { model: Box::new(model), price }
    }
}

impl Model for Priced {
    fn name(&self) -> &str {
        self.model.name()
    }

    fn context_size(&self) -> Option<usize> {
        self.model.context_size()
    }

    fn has_price(&self) -> bool {
        true
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        Box::pin(async move {
            let mut reply = self.model.reply(request, deltas).await?;
            reply.usage = reply.usage.map(|usage| usage.with_cost(self.price.cost_of(usage)));
            Ok(reply)
        })
    }
}

impl fmt::Debug for Priced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Priced").field(&self.name()).field(&self.price).finish()
    }
}
