//! The worker's half of a run: all that touches the agent. Nothing is kept between activities.

use std::{pin::pin, sync::Arc, time::Duration};

use cantus_core::{
    Agent, Cause, Context,
    driver::{Action, Machine, Performer, json_size, remote},
    event::{EventKind, Outcome},
    memory::MemoryErrorKind,
    model::{Deltas, ModelErrorKind},
};
use temporalio_macros::activities;
use temporalio_sdk::{
    ApplicationFailure,
    activities::{ActivityContext, ActivityError},
};

use crate::{
    RunInfo,
    wire::{Batch, MAX_PAYLOAD, Order, Task, Work, too_large},
};

/// Several beats may be late before the server takes the worker for dead.
const BEATS_PER_TIMEOUT: u32 = 6;

const MAX_ERROR_BYTES: usize = 10_000;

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
        task: Task,
    ) -> Result<EventKind, ActivityError> {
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
        task: Task,
    ) -> Result<Option<EventKind>, ActivityError> {
        let performer = self.performer(&task)?;
        let runs_hooks = match task.work {
            Work::Act { action: Action::Check { .. }, .. } => performer.has_hooks_before_calls(),
            Work::Conclude { .. } => performer.has_hooks_after_calls(),
            _ => false,
        };
        if runs_hooks { Ok(None) } else { work(performer, task).await.map(Some) }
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
        batch.events.iter().for_each(|(path, event)| remote::show(&self.agent, path, event));
    }

    fn performer(&self, task: &Task) -> Result<Performer, ActivityError> {
        let root = task.run.split('/').next().unwrap_or_default();
        let scope = task.scope.as_deref();
        let context = (self.context_of)(&RunInfo::new(root, scope.unwrap_or_default()));
        let mut performer = Performer::new(self.agent.clone(), &context);
        if let Some(scope) = scope {
            performer = performer.in_scope(scope);
        }
        task.path.iter().try_fold(performer, |outer, name| {
            // This is retried, since in the middle of a deployment another worker may have it.
            let missing =
                || ApplicationFailure::new(format!("the worker has no sub-agent `{name}`"));
            outer.behind(name).ok_or_else(|| ActivityError::Application(Box::new(missing())))
        })
    }
}

async fn work(performer: Performer, task: Task) -> Result<EventKind, ActivityError> {
    let Task { run, work, .. } = task;
    let call = work.call().cloned();
    let kind = match work {
        Work::Begin(order) => begin(&performer, order).map_err(failure)?,
        Work::Resume(limits) => performer.resumed(limits),
        Work::Act { setup, limits, action } => {
            let deltas = Deltas::default();
            performer.perform(&run, &setup, limits, action, &deltas).await.map_err(failure)?
        }
        Work::Delegate { setup, call } => match performer.sub_agent(&run, &setup, &call) {
            Ok(sub_agent) => EventKind::Started(Arc::new(sub_agent.setup)),
            Err(refusal) => remote::call_ended(*refusal),
        },
        Work::Conclude { setup, call, ending, max_bytes } => {
            performer.end_sub_agent(&setup, &call, ending, max_bytes).await
        }
    };
    Ok(match (json_size(&kind), call) {
        (..=MAX_PAYLOAD, _) => kind,
        (bytes, Some(call)) if matches!(kind, EventKind::CallEnded { .. }) => {
            remote::call_ended(remote::result_lost(&call, &too_large("it", bytes)))
        }
        (bytes, _) => Machine::stop(Outcome::Failed(too_large("the next event", bytes))),
    })
}

fn begin(performer: &Performer, order: Order) -> Result<EventKind, Cause> {
    let mut setup = performer.setup(order.brief)?;
    let limits = &mut setup.limits;
    limits.iterations = order.iterations.unwrap_or(limits.iterations);
    limits.tokens = order.tokens.or(limits.tokens);
    limits.time = order.time.or(limits.time);
    Ok(EventKind::Started(Arc::new(setup)))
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
        _ => (false, None),
    };
    let mut message = cause.to_string();
    message.truncate(message.floor_char_boundary(MAX_ERROR_BYTES));
    let failure = ApplicationFailure::builder(message).non_retryable(!is_transient);
    ActivityError::Application(Box::new(failure.maybe_next_retry_delay(delay).build()))
}
