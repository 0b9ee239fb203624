//! The commands that the workflow gives Temporal, kept within Temporal's limits.

mod publishing;

use std::{
    future::poll_fn,
    mem,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
    time::{Duration, UNIX_EPOCH},
};

use cantus_core::{
    Call,
    driver::{FormatVersion, Loss, Performed, Rule, Scheduler, Snapshot, json_size},
};
use futures_util::{FutureExt, future::LocalBoxFuture};
use temporalio_common::RetryPolicy;
use temporalio_sdk::{
    ActivityExecutionError, ActivityOptions, ContinueAsNewOptions, LocalActivityOptions,
    TimerOptions, WorkflowCancellationToken, WorkflowContext, WorkflowResult,
};

use self::publishing::Outbox;
use super::AgentWorkflow;
use crate::{
    activities::Activities,
    wire::{ActivityInput, ActivityPolicy, DecisionSignal, Input, Start, SteeringSignal},
};

/// The commands of one workflow task may take 4 MB. A local activity's result is measured only
/// afterwards, so this leaves room for one.
const MAX_UNSENT: usize = 2_000_000;

/// What a command takes beside its payload.
const COMMAND_BYTES: usize = 500;

/// Temporal allows 2,000 pending activities, and terminates a history of 50 MB or 51,200 events.
const MAX_JOBS: usize = 1_000;
const MAX_HISTORY_BYTES: usize = 40_000_000;
const MAX_HISTORY_EVENTS: u32 = 40_000;

/// Temporal demands a timeout. Skills and models have their own, and heartbeats find dead workers.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const LOCAL_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

pub(super) struct Commands<'a> {
    ctx: &'a WorkflowContext<AgentWorkflow>,
    policy: ActivityPolicy,
    /// Polled in order, so that a replay takes their results in the same order.
    jobs: Vec<Job<'a>>,
    /// How many activities were cancelled. The server may yet hear from them.
    abandoned: usize,
    outbox: Outbox<'a>,
    alarm: Option<(u64, Pending<'a, ()>)>,
    /// The bytes of this execution's history, and how many of them the server is known to have.
    written: usize,
    sent: usize,
    has_launched: bool,
}

/// An activity that is under way.
struct Job<'a> {
    run: Arc<str>,
    call: Option<Call>,
    written: usize,
    result: Pending<'a, Result<Performed, ActivityExecutionError>>,
}

/// What an activity has to record, with the run that it worked for.
pub(super) struct Done {
    pub(super) run: Arc<str>,
    pub(super) performed: Performed,
}

/// Where quick work is done.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// In this process, as a local activity, with no trip to the server.
    Here,
    /// On any worker, as an activity.
    Anywhere,
}

/// A command that has its own token, since the machine says what a cancelled run does.
struct Pending<'a, T> {
    future: LocalBoxFuture<'a, T>,
    token: WorkflowCancellationToken,
}

impl<'a> Commands<'a> {
    pub(super) fn new(ctx: &'a WorkflowContext<AgentWorkflow>, policy: ActivityPolicy) -> Self {
        Self {
            ctx,
            policy,
            jobs: Vec::new(),
            abandoned: 0,
            outbox: Outbox::default(),
            alarm: None,
            written: 0,
            sent: 0,
            has_launched: false,
        }
    }

    pub(super) fn run_id(&self) -> Arc<str> {
        self.ctx.workflow_id().into()
    }

    /// Microseconds since the Unix epoch, as the history has it.
    pub(super) fn now(&self) -> u64 {
        let time = self.ctx.workflow_time().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        time.unwrap_or_default().as_micros().try_into().unwrap_or(u64::MAX)
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.ctx.cancellation_token().is_cancelled()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.jobs.is_empty()
    }

    /// False only where a history shows that an earlier release came this way without `rule`.
    pub(super) fn follows(&self, rule: Rule) -> bool {
        self.ctx.patched(match rule {
            Rule::SharedTokenLimit => "shared-token-limit",
            Rule::BoundApproval => "bound-approval",
            Rule::TimedRemember => "timed-remember",
        })
    }

    pub(super) fn has_room_for_job(&self) -> bool {
        self.jobs.len() < MAX_JOBS
    }

    /// Whether the server, by its own thresholds, finds the history long.
    pub(super) fn should_continue_as_new(&self) -> bool {
        self.has_launched && self.ctx.continue_as_new_suggested()
    }

    pub(super) fn is_history_full(&self) -> bool {
        self.written > MAX_HISTORY_BYTES || self.ctx.history_length() > MAX_HISTORY_EVENTS
    }

    /// Where quick work is safe, while `undecided` calls wait for decisions.
    ///
    /// The server drops a workflow task if over 2 MB or 100 events come in while it runs. If a
    /// local activity is under way then, the SDK goes on from the dropped task's state, and writes
    /// a history that does not replay; in a debug build it panics. One result or one decision is
    /// never that much, but two may be.
    pub(super) fn place(&self, undecided: usize) -> Place {
        if self.jobs.len() + self.abandoned + undecided > 1 { Place::Anywhere } else { Place::Here }
    }

    /// Does quick work and waits for it. Gives nothing if the worker declines.
    pub(super) async fn prepare(&mut self, task: ActivityInput, place: Place) -> Option<Done> {
        let (run, call) = (task.run.clone(), task.work.call().cloned());
        let done = match place {
            Place::Here => {
                self.make_room(0).await;
                self.ctx.execute_local_activity(Activities::prepare, task, local_options()).await
            }
            Place::Anywhere => {
                self.make_room(json_size(&task)).await;
                self.ctx.execute_activity(Activities::prepare, task, self.quick_options()).await
            }
        };
        let performed = done.unwrap_or_else(|error| Some(failure(call.as_ref(), &error)));
        self.written += json_size(&performed);
        performed.map(|performed| Done { run, performed })
    }

    /// Starts `task`, which takes `bytes`, as an activity.
    pub(super) async fn launch(&mut self, task: ActivityInput, bytes: usize) {
        self.make_room(bytes).await;
        let attempts = if task.work.is_repeatable() { self.policy.attempts } else { 1 };
        let token = WorkflowCancellationToken::new();
        let options = ActivityOptions::with_start_to_close_timeout(NO_TIMEOUT)
            .heartbeat_timeout(self.policy.heartbeat)
            .retry_policy(retries(attempts))
            .cancellation_token(token.clone())
            .summary(task.work.summary());
        let (run, call) = (task.run.clone(), task.work.call().cloned());
        let future = self.ctx.execute_activity(Activities::perform, task, options.build());
        let result = Pending { future: future.boxed_local(), token };
        self.jobs.push(Job { run, call, written: self.written, result });
        self.has_launched = true;
    }

    /// Cancels the activities of the runs that `is_stopped`.
    pub(super) fn cancel(&mut self, is_stopped: impl Fn(&str) -> bool) {
        for job in self.jobs.extract_if(.., |job| is_stopped(&job.run)) {
            job.result.token.cancel();
            self.abandoned += 1;
        }
    }

    /// Quick work sends no heartbeats, so all of it has to fit in the time of one.
    fn quick_options(&self) -> ActivityOptions {
        ActivityOptions::with_start_to_close_timeout(self.policy.heartbeat)
            .retry_policy(retries(self.policy.attempts))
            .cancellation_token(WorkflowCancellationToken::new())
            .build()
    }

    /// Counts a command of `bytes`. If this workflow task may be too full for it, a timer ends
    /// the task first.
    pub(super) async fn make_room(&mut self, bytes: usize) {
        if self.written - self.sent + bytes > MAX_UNSENT {
            self.timer(Duration::from_millis(1)).future.await;
            self.sent = self.written;
        }
        self.written += bytes + COMMAND_BYTES;
    }

    fn timer(&self, duration: Duration) -> Pending<'a, ()> {
        let token = WorkflowCancellationToken::new();
        let options = TimerOptions::builder(duration).cancellation_token(token.clone()).build();
        Pending { future: self.ctx.timer(options).map(drop).boxed_local(), token }
    }

    /// Makes [`wait`](Self::wait) return at `time`.
    pub(super) fn set_alarm(&mut self, time: Option<u64>) {
        if let Some((_, old)) = self.alarm.take_if(|(set, _)| Some(*set) != time) {
            old.token.cancel();
        }
        if let (Some(time), None) = (time, &self.alarm) {
            let left = Duration::from_micros(time.saturating_sub(self.now()));
            self.alarm = Some((time, self.timer(left.clamp(Duration::from_millis(1), NO_TIMEOUT))));
        }
    }

    /// Waits for a job, a batch being shown, the alarm, steering or a cancellation. Gives what a
    /// job has to record.
    pub(super) async fn wait(&mut self) -> Option<Done> {
        let ctx = self.ctx;
        let mut cancelled = pin!(ctx.cancelled());
        let mut steered = pin!(ctx.wait_condition(|workflow| !workflow.steering.is_empty()));
        poll_fn(|cx| match self.poll_jobs(cx) {
            Some(done) => Poll::Ready(Some(done)),
            None if self.poll_shown(cx).is_ready() => Poll::Ready(None),
            None if self
                .alarm
                .take_if(|(_, alarm)| alarm.future.poll_unpin(cx).is_ready())
                .is_some() =>
            {
                Poll::Ready(None)
            }
            None if steered.poll_unpin(cx).is_ready() => Poll::Ready(None),
            None => cancelled.poll_unpin(cx).map(|_| None),
        })
        .await
    }

    /// What a job that has already ended has to record.
    pub(super) async fn take_done(&mut self) -> Option<Done> {
        poll_fn(|cx| Poll::Ready(self.poll_jobs(cx))).await
    }

    fn poll_jobs(&mut self, cx: &mut Context<'_>) -> Option<Done> {
        let (at, done) = self.jobs.iter_mut().enumerate().find_map(|(at, job)| {
            let Poll::Ready(done) = job.result.future.poll_unpin(cx) else { return None };
            Some((at, done))
        })?;
        let job = self.jobs.remove(at);
        let performed = done.unwrap_or_else(|error| failure(job.call.as_ref(), &error));
        // The server ran the activity, so it has all that was written before.
        self.sent = self.sent.max(job.written);
        let bytes = json_size(&performed);
        (self.written, self.sent) = (self.written + bytes, self.sent + bytes);
        Some(Done { run: job.run, performed })
    }

    /// Waits for decisions. Gives none if the run is steered or cancelled.
    pub(super) async fn decisions(&self) -> Vec<DecisionSignal> {
        let has_signals = |workflow: &AgentWorkflow| {
            !workflow.decisions.is_empty() || !workflow.steering.is_empty()
        };
        let _cancelled = self.ctx.wait_condition(has_signals).await;
        self.take_decisions()
    }

    /// Puts the signals that the last execution left before those that have come since.
    pub(super) fn queue_signals(
        &self,
        decisions: Vec<DecisionSignal>,
        steering: Vec<SteeringSignal>,
    ) {
        self.ctx.state_mut(|workflow| {
            workflow.decisions.splice(..0, decisions);
            workflow.steering.splice(..0, steering);
        });
    }

    pub(super) fn take_steering(&self) -> Vec<SteeringSignal> {
        self.ctx.state_mut(|workflow| mem::take(&mut workflow.steering))
    }

    fn take_decisions(&self) -> Vec<DecisionSignal> {
        self.ctx.state_mut(|workflow| mem::take(&mut workflow.decisions))
    }

    /// The bytes that `state` would take as the next execution's input.
    pub(super) fn size_with_signals(&self, state: &Snapshot) -> usize {
        let signals = |workflow: &AgentWorkflow| {
            json_size(&workflow.decisions) + workflow.steering.iter().map(json_size).sum::<usize>()
        };
        json_size(state) + self.ctx.state(signals)
    }

    pub(super) fn continue_as_new<T>(self, scheduler: &Scheduler) -> WorkflowResult<T> {
        let (decisions, steering) = (self.take_decisions(), self.take_steering());
        let versions = decisions
            .iter()
            .map(|signal| signal.version)
            .chain(steering.iter().map(|signal| signal.version));
        let version = versions.fold(scheduler.version(), FormatVersion::max);
        let start = Start::Continued { state: Box::new(scheduler.into()), decisions, steering };
        let input = Input { version, policy: self.policy, start };
        match self.ctx.continue_as_new(input, ContinueAsNewOptions::default())? {}
    }
}

fn retries(attempts: u32) -> RetryPolicy {
    RetryPolicy::builder().maximum_attempts(attempts).maximum_interval(MAX_BACKOFF).build()
}

fn local_options() -> LocalActivityOptions {
    LocalActivityOptions::builder()
        .schedule_to_close_timeout(NO_TIMEOUT)
        .start_to_close_timeout(LOCAL_TIMEOUT)
        .retry_policy(RetryPolicy::builder().maximum_attempts(3).build())
        .cancellation_token(WorkflowCancellationToken::new())
        .build()
}

/// What to record when an activity has used up its attempts.
fn failure(call: Option<&Call>, error: &ActivityExecutionError) -> Performed {
    let cause = error.failure().map(|failure| failure.cause.as_deref().unwrap_or(failure));
    Loss::Failed(cause.map_or_else(|| error.to_string(), |cause| cause.message.clone()))
        .into_event(call)
        .into()
}
