//! What a test puts in the place of models and skills.

use serde_json::Value;

use crate::{Call, CallResult, Context, model::Model};

/// Stands in for the models or the skills of a whole [run](crate::RunBuilder::stand_in), with its
/// handoffs and sub-agents. Checks, approvals and hooks go on as usual.
pub trait StandIn: Send + Sync + 'static {
    /// The model to ask, in place of every agent's own.
    fn model(&self) -> Option<&dyn Model> {
        None
    }

    /// The result to give in place of running a skill on these checked `arguments`, or `None` to run
    /// it. It is not asked about a call to a sub-agent, only about that agent's own calls.
    fn result(&self, call: &Call, arguments: &Value) -> Option<CallResult>;
}

/// It travels among a run's values, which reach every agent of the run.
pub(crate) struct Standing(pub(crate) Box<dyn StandIn>);

impl Context {
    pub(crate) fn stand_in(&self) -> Option<&dyn StandIn> {
        self.get().ok().map(|Standing(stand_in)| &**stand_in)
    }
}
