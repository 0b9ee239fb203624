//! Performs what the scheduler decides, as Temporal's activities.

use std::{fmt, mem, sync::Arc};

use cantus_core::{
    driver::{Ending, FormatVersion, Loss, Next, Path, Scheduler, Snapshot, Task, Work, json_size},
    event::{EventKind, Outcome},
};
use temporalio_sdk::{ApplicationFailure, WorkflowResult, WorkflowTermination};

use super::{
    Output,
    commands::{Commands, Done, Place},
};
use crate::wire::{ActivityInput, MAX_PAYLOAD, Start, too_large};

/// A request past this size is compacted. The room above it is for the reply and the next
/// question, so that a conversation that one run hands back can start the next.
const MAX_REQUEST: usize = 1_500_000;

pub(super) struct Driver<'a> {
    commands: Commands<'a>,
    scheduler: Scheduler,
    /// Activities cannot cross into the next execution, so none may start.
    is_draining: bool,
}

impl<'a> Driver<'a> {
    pub(super) async fn start(
        mut commands: Commands<'a>,
        version: FormatVersion,
        start: Start,
    ) -> WorkflowResult<Self> {
        let scheduler = match start {
            Start::Continued { state, decisions, steering } => {
                commands.queue_signals(decisions, steering);
                Scheduler::from(*state)
            }
            Start::New(new_run) => {
                let (run, scope) = (commands.run_id(), new_run.input.scope.clone());
                let (path, work) = (Path::new(), Work::Begin(*new_run));
                let input = ActivityInput {
                    version,
                    run: run.clone(),
                    scope,
                    path,
                    work,
                    allowance: Default::default(),
                };
                match commands.prepare(input, Place::Here).await.map(|done| done.performed.kind) {
                    Some(EventKind::Stopping { outcome: Outcome::Failed(error), .. }) => {
                        return Err(fail(error));
                    }
                    Some(EventKind::Started(setup)) => Scheduler::start(run, setup, commands.now()),
                    Some(_) | None => return Err(fail("the worker did not start the run")),
                }
            }
        };
        let mut driver = Self { commands, scheduler, is_draining: false };
        driver.queue_events();
        Ok(driver)
    }

    pub(super) async fn finish(mut self) -> WorkflowResult<Output> {
        loop {
            self.steer();
            self.is_draining =
                self.commands.should_continue_as_new() && self.state_size() <= MAX_PAYLOAD;
            self.advance().await?;
            let deadline = self.scheduler.deadline(|rule| self.commands.follows(rule));
            self.commands.set_alarm(deadline);
            let is_resting =
                self.scheduler.outcome().is_some() || self.is_draining && self.commands.is_idle();
            if is_resting {
                self.commands.flush(self.place()).await?;
            } else {
                self.commands.publish(self.place()).await?;
            }
            match self.scheduler.outcome() {
                Some(Outcome::Paused) => self.await_decisions().await?,
                Some(_) => return self.close().await,
                None if is_resting => {
                    self.commands.make_room(self.state_size()).await;
                    // Temporal hands no cancellation on to the next execution.
                    if !self.commands.is_cancelled() && self.state_size() <= MAX_PAYLOAD {
                        return self.commands.continue_as_new(&self.scheduler);
                    }
                }
                None => {
                    let mut next = self.commands.wait().await;
                    while let Some(done) = next {
                        self.accept(done)?;
                        next = self.commands.take_done().await;
                    }
                }
            }
        }
    }

    /// Steps every run until all must wait.
    async fn advance(&mut self) -> WorkflowResult<()> {
        let mut has_moved = true;
        while mem::take(&mut has_moved) {
            for run in self.scheduler.runs() {
                while self.step(&run).await? {
                    has_moved = true;
                }
            }
        }
        Ok(())
    }

    /// Does the next thing that `run` wants. False if it must wait.
    async fn step(&mut self, run: &Arc<str>) -> WorkflowResult<bool> {
        let now = self.commands.now();
        match self.scheduler.next(run, now, |rule| self.commands.follows(rule)) {
            Next::Record(kind) => self.record(run, kind)?,
            Next::Done => return Ok(false),
            Next::Perform(_) | Next::Wait if self.commands.is_cancelled() => {
                self.stop(Outcome::Cancelled)?;
            }
            Next::Perform(_) | Next::Wait
                if self.commands.is_history_full() && !self.is_draining =>
            {
                let state = too_large("its state", self.state_size());
                self.stop(Outcome::Failed(format!("the workflow's history is full, and {state}")))?;
            }
            Next::Perform(step) if !self.is_draining && self.commands.has_room_for_job() => {
                let task = self.scheduler.begin(run, step, now).map_err(fail)?;
                self.queue_events();
                if let Some(task) = task {
                    self.perform(task).await?;
                }
            }
            Next::Perform(_) | Next::Wait => return Ok(false),
        }
        Ok(true)
    }

    /// Does quick work in this process if that is safe and the worker will, and the rest as an
    /// activity.
    async fn perform(&mut self, task: Task) -> WorkflowResult<()> {
        let input = self.input(task);
        if let Work::Resume { .. } = input.work {
            return self.resume(input).await;
        }
        if input.work.is_quick()
            && self.place() == Place::Here
            && let Some(done) = self.commands.prepare(input.clone(), Place::Here).await
        {
            return self.accept(done);
        }
        let bytes = json_size(&input);
        let reason =
            || format!("the request takes {bytes} bytes, and on Temporal may take {MAX_REQUEST}");
        let shorter = (bytes > MAX_REQUEST).then(|| input.work.instead_of_sending(reason()));
        let kind = match shorter.flatten() {
            Some(shorter) => shorter,
            None if bytes > MAX_PAYLOAD => {
                Loss::Failed(too_large("the request", bytes)).into_event(None)
            }
            None => {
                self.commands.launch(input, bytes).await;
                return Ok(());
            }
        };
        self.accept(Done { run: input.run, performed: kind.into() })
    }

    async fn resume(&mut self, input: ActivityInput) -> WorkflowResult<()> {
        let run = input.run.clone();
        let done = self.commands.prepare(input, self.place()).await;
        if let Some(done) =
            done.filter(|done| matches!(done.performed.kind, EventKind::Resumed { .. }))
        {
            return self.accept(done);
        }
        // If the worker cannot tell its model, the run's next activity will say why.
        self.scheduler.wake_unchanged(&run, self.commands.now()).map_err(fail)?;
        self.queue_events();
        Ok(())
    }

    async fn end_pause(&mut self) -> WorkflowResult<()> {
        let is_paused = self.scheduler.outcome() == Some(&Outcome::Paused);
        match self.scheduler.wake(self.scheduler.id()).filter(|_| is_paused) {
            Some(task) => self.perform(task).await,
            None => Ok(()),
        }
    }

    async fn await_decisions(&mut self) -> WorkflowResult<()> {
        for signal in self.commands.decisions().await {
            // Of two decisions on one call, the first holds.
            let Ok(decided) = self.scheduler.resolve(vec![(signal.call, signal.resolution)]) else {
                continue;
            };
            self.end_pause().await?;
            decided.into_iter().try_for_each(|(run, kind)| self.record(&run, kind))?;
        }
        if self.commands.is_cancelled() {
            self.end_pause().await?;
            self.stop(Outcome::Cancelled)?;
        }
        Ok(())
    }

    /// A message that comes too late leaves no event, which is how its sender learns of it.
    fn steer(&mut self) {
        for signal in self.commands.take_steering() {
            self.scheduler.steer(signal.message, Some(signal.receipt), self.commands.now());
        }
        self.queue_events();
    }

    async fn close(mut self) -> WorkflowResult<Output> {
        let Ending { outcome, answer, .. } = self.scheduler.ending();
        let output = Output { version: self.scheduler.version(), outcome, answer };
        let bytes = json_size(&output);
        self.commands.make_room(bytes.min(MAX_PAYLOAD)).await;
        if let Outcome::Failed(error) = output.outcome {
            return Err(fail(error));
        }
        if output.outcome == Outcome::Cancelled {
            return Err(WorkflowTermination::cancelled());
        }
        Ok(Output { answer: output.answer.filter(|_| bytes <= MAX_PAYLOAD), ..output })
    }

    fn stop(&mut self, outcome: Outcome) -> WorkflowResult<()> {
        let root = self.scheduler.id().clone();
        self.scheduler.stop(&root, outcome, self.commands.now()).map_err(fail)?;
        self.queue_events();
        Ok(())
    }

    fn accept(&mut self, Done { run, performed }: Done) -> WorkflowResult<()> {
        performed.nested.into_iter().for_each(|event| self.scheduler.adopt(event));
        self.scheduler.accept(&run, performed.kind, self.commands.now()).map_err(fail)?;
        self.queue_events();
        Ok(())
    }

    fn record(&mut self, run: &str, kind: EventKind) -> WorkflowResult<()> {
        self.scheduler.record(run, kind, self.commands.now()).map_err(fail)?;
        self.queue_events();
        Ok(())
    }

    fn queue_events(&mut self) {
        while let Some((path, event)) = self.scheduler.take_event() {
            self.commands.cancel(|run| Scheduler::stops(&event, run));
            self.commands.queue_event(path, event);
        }
    }

    fn place(&self) -> Place {
        self.commands.place(self.scheduler.pending_count())
    }

    fn input(&self, Task { run, path, mut work, allowance }: Task) -> ActivityInput {
        work.trim();
        let scope = Some(self.scheduler.scope().to_owned());
        ActivityInput { version: self.scheduler.version(), run, scope, path, work, allowance }
    }

    fn state_size(&self) -> usize {
        self.commands.size_with_signals(&Snapshot::from(&self.scheduler))
    }
}

fn fail(error: impl fmt::Display) -> WorkflowTermination {
    ApplicationFailure::non_retryable(error.to_string()).into()
}
