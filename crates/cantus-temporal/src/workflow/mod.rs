//! The workflow. It is deterministic: it reads only its input, its activities' results, its
//! signals and Temporal's clock, and takes them in a fixed order.
//!
//! A change to which commands it issues, or to their order, breaks the runs that are under way.
//! The committed histories show such a change, which then needs a `patched` branch.

mod driver;
mod engine;

use cantus_core::event::Outcome;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{SyncWorkflowContext, WorkflowContext, WorkflowResult};

use self::{driver::Driver, engine::Engine};
use crate::wire::{Format, Input, Verdict};

#[workflow]
#[derive(Default)]
pub(crate) struct AgentWorkflow {
    /// Decisions wait here until the run pauses.
    verdicts: Vec<Verdict>,
}

/// The workflow's result, for Temporal's own tools. A client reads the events instead.
#[derive(Serialize, Deserialize)]
pub(crate) struct Output {
    version: Format,
    outcome: Outcome,
    answer: Option<String>,
}

#[workflow_methods]
impl AgentWorkflow {
    #[run(name = "cantus.run")]
    pub(crate) async fn run(
        ctx: &mut WorkflowContext<Self>,
        input: Input,
    ) -> WorkflowResult<Output> {
        Driver::start(Engine::new(ctx, input.patience), input.start).await?.finish().await
    }

    /// Anyone can send a signal, and one that cannot be read must not halt the run.
    #[signal(name = "cantus.decide")]
    pub(crate) fn decide(&mut self, _ctx: &mut SyncWorkflowContext<Self>, verdict: Value) {
        self.verdicts.extend(serde_json::from_value::<Verdict>(verdict));
    }
}
