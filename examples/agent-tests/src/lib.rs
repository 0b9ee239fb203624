//! A shop's support agent. The point of this example is its tests, in `tests/it/main.rs`, which
//! need no key, network or model.
//!
//! ```sh
//! cargo test -p cantus-example-agent-tests
//! ```
//!
//! One test replays `tests/refund.jsonl`, and fails when the prompt or a skill changes. If you
//! meant the change, record the run again:
//!
//! ```sh
//! RECORD=1 cargo test -p cantus-example-agent-tests recorded
//! ```

use std::sync::{Arc, Mutex};

use anyhow::bail;
use cantus::{AgentBuilder, RegistryError, model::Model, prelude::*};

/// The orders that were refunded. It stands for a database, and clones share it.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<Vec<u32>>>);

impl Ledger {
    /// The orders' numbers, oldest refund first.
    pub fn refunded(&self) -> Vec<u32> {
        self.0.lock().unwrap().clone()
    }
}

/// Say where an order is.
#[skill]
fn track(order: u32) -> anyhow::Result<&'static str> {
    match order {
        1001 => Ok("delivered"),
        1002 => Ok("lost in the post"),
        _ => bail!("there is no order {order}"),
    }
}

/// Pay an order back.
#[skill(needs_approval)]
fn refund(context: &Context, order: u32) -> anyhow::Result<String> {
    context.get::<Ledger>()?.0.lock().unwrap().push(order);
    Ok(format!("Order {order} is refunded."))
}

/// The agent, with a registry of its own. It is left as a builder, so a test can change a part.
pub fn support(model: impl Model, ledger: &Ledger) -> Result<AgentBuilder, RegistryError> {
    let registry = Registry::new();
    registry.register(track::skill())?;
    registry.register(refund::skill())?;
    Ok(Agent::builder(model)
        .system("Help the shop's customers. Refund an order only if it is lost.")
        .registry(registry)
        .with(ledger.clone()))
}
