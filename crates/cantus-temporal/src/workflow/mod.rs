//! The workflow. It is deterministic: it reads only its input, its activities' results, its
//! signals and Temporal's clock, and takes them in a fixed order.
//!
//! A change to which commands it issues, or to their order, breaks the runs that are under way.
//! The committed histories show such a change, which then needs a `Rule` of its own.

mod commands;
mod driver;

use cantus_core::{driver::FormatVersion, event::Outcome};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{SyncWorkflowContext, WorkflowContext, WorkflowResult};

use self::{commands::Commands, driver::Driver};
use crate::wire::{DecisionSignal, Input, SteeringSignal};

#[workflow]
#[derive(Default)]
pub(crate) struct AgentWorkflow {
    /// Decisions wait here until the run pauses.
    decisions: Vec<DecisionSignal>,
    steering: Vec<SteeringSignal>,
}

/// The workflow's result, for Temporal's own tools. A client reads the events instead.
#[derive(Serialize, Deserialize)]
pub(crate) struct Output {
    version: FormatVersion,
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
        Driver::start(Commands::new(ctx, input.policy), input.version, input.start)
            .await?
            .finish()
            .await
    }

    /// Anyone can send a signal, and one that cannot be read must not halt the run.
    #[signal(name = "cantus.decide")]
    pub(crate) fn decide(&mut self, _ctx: &mut SyncWorkflowContext<Self>, signal: Value) {
        self.decisions.extend(serde_json::from_value::<DecisionSignal>(signal));
    }

    #[signal(name = "cantus.steer")]
    pub(crate) fn steer(&mut self, _ctx: &mut SyncWorkflowContext<Self>, signal: Value) {
        self.steering.extend(serde_json::from_value::<SteeringSignal>(signal));
    }
}
