//! The worker's half of a run: all that touches the agent. Nothing is kept between activities.

use std::{pin::pin, sync::Arc, time::Duration};

use cantus_core::{
    Agent, Cause, Context,
    driver::{Loss, Performed, Performer, Task, json_size},
    event::EventKind,
    memory::MemoryErrorKind,
    model::ModelErrorKind,
};
use temporalio_macros::activities;
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};

use crate::{
    RunInfo,
    wire::{ActivityInput, Batch, MAX_PAYLOAD, too_large},
};

/// Several beats may be late before the server takes the worker for dead.
const BEATS_PER_TIMEOUT: u32 = 6;

const MAX_ERROR_BYTES: usize = 10_000;

/// Kept results go from one execution to the next in one payload, beside the history.
const MAX_KEPT_BYTES: usize = 250_000;

pub(crate) type ContextOf = dyn Fn(&RunInfo) -> Context + Send + Sync;

pub(crate) struct Activities {
    pub(crate) agent: Agent,
    pub(crate) context_of: Box<ContextOf>,
}

#[activities]
impl Activities {
    /// Does work that may take long, with heartbeats.
    #[activity(name = "cantus.perform")]
    pub(crate) async fn perform(
        self: Arc<Self>,
        ctx: ActivityContext,
        task: ActivityInput,
    ) -> Result<Performed, ActivityError> {
        let timeout = ctx.info().heartbeat_timeout.unwrap_or(Duration::MAX);
        let mut work = pin!(work(self.performer(&task)?, task));
        loop {
            tokio::select! {
                done = &mut work => return done,
                // Dropping the work cancels the skill's context, as in a local run.
                () = ctx.cancelled() => return Err(ActivityError::cancelled()),
                () = tokio::time::sleep(timeout / BEATS_PER_TIMEOUT) => ctx.record_heartbeat(()).await?,
            }
        }
    }

    /// Does quick work, with no heartbeats. It declines work that would run the application's
    /// hooks, since those may wait for anything.
    #[activity(name = "cantus.prepare")]
    pub(crate) async fn prepare(
        self: Arc<Self>,
        _ctx: ActivityContext,
        task: ActivityInput,
    ) -> Result<Option<Performed>, ActivityError> {
        let performer = self.performer(&task)?;
        match performer.waits_for_hooks(&task.work) {
            true => Ok(None),
            false => work(performer, task).await.map(Some),
        }
    }

    /// Shows events to the agent's observers. The history holds them as this activity's input.
    #[activity(name = "cantus.show")]
    pub(crate) async fn show(
        self: Arc<Self>,
        _ctx: ActivityContext,
        batch: Batch,
    ) -> Result<(), ActivityError> {
        self.observe(&batch);
        Ok(())
    }

    /// Shows events as a local activity, of which the history holds only the result.
    #[activity(name = "cantus.publish")]
    pub(crate) async fn publish(
        self: Arc<Self>,
        _ctx: ActivityContext,
        batch: Batch,
    ) -> Result<Batch, ActivityError> {
        self.observe(&batch);
        Ok(batch)
    }
}

impl Activities {
    fn observe(&self, batch: &Batch) {
        let performer = self.agent.performer(&Context::new());
        batch.events.iter().for_each(|(path, event)| performer.show(path, event));
    }

    fn performer(&self, task: &ActivityInput) -> Result<Performer, ActivityError> {
        let root = task.run.split('/').next().unwrap_or_default();
        let scope = task.scope.as_deref();
        let context = (self.context_of)(&RunInfo::new(root, scope.unwrap_or_default()));
        let mut performer = self.agent.performer(&context);
        if let Some(scope) = scope {
            performer = performer.in_scope(scope);
        }
        // This is retried, since in the middle of a deployment another worker may have that agent.
        let missing =
            |reason| ActivityError::Application(Box::new(ApplicationFailure::new(reason)));
        performer.at(&task.path).map_err(missing)
    }
}

async fn work(performer: Performer, input: ActivityInput) -> Result<Performed, ActivityError> {
    let ActivityInput { run, path, work, allowance, .. } = input;
    let call = work.call().cloned();
    let task = Task { run, path, work, allowance };
    let mut performed = performer.perform_detached(task).await.map_err(failure)?;
    performed.keep_at_most(MAX_KEPT_BYTES);
    let mut bytes = json_size(&performed);
    if bytes > MAX_PAYLOAD {
        performed.shed();
        bytes = json_size(&performed);
    }
    Ok(match (bytes, call) {
        (..=MAX_PAYLOAD, _) => performed,
        (_, Some(call)) if matches!(performed.kind, EventKind::CallEnded { .. }) => {
            Loss::Undeliverable(too_large("it", bytes)).into_event(Some(&call)).into()
        }
        _ => Loss::Failed(too_large("the next event", bytes)).into_event(None).into(),
    })
}

/// Tells Temporal whether another attempt may help, and when.
fn failure(cause: Cause) -> ActivityError {
    let (is_transient, delay) = match &cause {
        Cause::Model(error) => (
            matches!(error.kind(), ModelErrorKind::Rate | ModelErrorKind::Unavailable),
            error.retry_after(),
        ),
        Cause::Memory(error) => {
            (matches!(error.kind(), MemoryErrorKind::Unavailable | MemoryErrorKind::Model), None)
        }
        Cause::Journal(_) | Cause::Registry(_) | Cause::NoAnswer(_) | Cause::Invalid(_) | _ => {
            (false, None)
        }
    };
    let mut message = cause.to_string();
    message.truncate(message.floor_char_boundary(MAX_ERROR_BYTES));
    let failure = ApplicationFailure::builder(message).non_retryable(!is_transient);
    ActivityError::Application(Box::new(failure.maybe_next_retry_delay(delay).build()))
}
