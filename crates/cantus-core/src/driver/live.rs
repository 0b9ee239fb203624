//! The tokio driver. It takes a run from its start, or a resume, to its end or its next pause.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll};

use tracing::Instrument;

use super::{
    Clock, Inbox, Performer, Reader, Recorder, SteeringError,
    active::Actives,
    jobs::{Done, Job, Jobs},
    steering::Sent,
};
use crate::{
    CallResult, Cause, Failure, Run, RunError,
    event::{Allowance, EventKind, Outcome},
    lock,
    machine::{Next, OutOfOrder},
    scheduler::{Delegation, Scheduler, Task, Work},
};

pub(crate) struct Driver {
    scheduler: Scheduler,
    recorder: Recorder,
    clock: Clock,
    reader: Reader,
    steering: Option<Inbox>,
    jobs: Jobs,
    actives: Actives,
    /// Why the root is stopping as `Failed`.
    failure: Option<Cause>,
}

/// What ends a wait.
enum Woken {
    Job(Done),
    Steering(Sent),
    /// A deadline, a cancellation, events from within a skill, or the gate.
    Other,
}

/// Ends the run for its observers if its future is dropped. The journal is left as a crash would
/// leave it, so that a resume runs the calls that can still be run.
struct CancelOnDrop<'a>(&'a mut Driver);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let driver = &mut *self.0;
        if driver.scheduler.outcome().is_none() {
            driver.recorder.close();
            let _ = driver.cancel();
        }
    }
}

impl Driver {
    pub(crate) fn new(
        scheduler: Scheduler,
        performer: Performer,
        recorder: Recorder,
        reader: Reader,
        steering: Option<Inbox>,
        clock: Clock,
    ) -> Self {
        let actives =
            Actives::new(&scheduler, performer.in_scope(scheduler.scope()), &reader, clock);
        let jobs = Jobs::default();
        Self { scheduler, recorder, clock, reader, steering, jobs, actives, failure: None }
    }

    pub(crate) async fn run(mut self) -> Result<Run, RunError> {
        let driven = CancelOnDrop(&mut self).0.drive().await.map_err(Cause::out_of_order);
        self.steering = None;
        if driven.is_ok() {
            // Only writes are left, and a sender of steering may be waiting for one.
            while !self.jobs.is_empty() {
                let _ = poll_fn(|cx| self.jobs.poll_done(cx)).await;
            }
        }
        let flushed = match self.recorder.flush(true) {
            Some(flush) => flush.await.map_err(Cause::from),
            None => Ok(()),
        };
        let run = self.scheduler.into_run(self.recorder.take_events());
        match driven.and(self.failure.map_or(flushed, Err)) {
            Ok(()) => Ok(run),
            Err(cause) => Err(RunError::new(cause, Some(run))),
        }
    }

    async fn drive(&mut self) -> Result<(), OutOfOrder> {
        self.publish();
        loop {
            // A model and skills that never wait must still let the runtime's other tasks run.
            tokio::task::coop::consume_budget().await;
            while let Some(sent) = self.steering.as_mut().and_then(|inbox| inbox.try_recv().ok()) {
                self.steer(sent);
            }
            let is_held = self.advance()?;
            if self.scheduler.outcome().is_some() {
                return Ok(());
            }
            let woken = self.wait(is_held).await;
            self.take_nested_events();
            match woken {
                Woken::Job((run, done)) => self.accept(&run, done)?,
                Woken::Steering(sent) => self.steer(sent),
                Woken::Other => {}
            }
        }
    }

    /// Steps every run until all must wait. Tells whether one waits only for the gate.
    fn advance(&mut self) -> Result<bool, OutOfOrder> {
        let root = self.scheduler.id().clone();
        loop {
            let (mut has_moved, mut is_held) = (false, false);
            for run in [&root].into_iter().chain(&self.scheduler.sub_agents()) {
                has_moved |= self.advance_run(run, &mut is_held)?;
            }
            // A step can make only another run ready for more.
            if !has_moved || !self.scheduler.has_sub_agents() {
                return Ok(is_held);
            }
        }
    }

    /// Steps `run` until it must wait, and tells whether it moved.
    fn advance_run(&mut self, run: &Arc<str>, is_held: &mut bool) -> Result<bool, OutOfOrder> {
        // The calls of a turn start together, though each start is an event.
        let (mut may_start, mut now) = (self.reader.gate.is_open(), self.clock.now());
        let mut has_moved = false;
        loop {
            match self.scheduler.next(run, now, |_| true) {
                Next::Done => return Ok(has_moved),
                Next::Record(EventKind::Stopping { outcome }) => self.stop(run, outcome)?,
                Next::Record(kind) => {
                    self.scheduler.record(run, kind, now)?;
                    self.publish();
                    (may_start, now) = (self.reader.gate.is_open(), self.clock.now());
                }
                Next::Perform(_) | Next::Wait if self.is_cancelled() => self.cancel()?,
                Next::Perform(step)
                    if step.asks_model()
                        && let Some(outcome) = self.host_allowance().outcome() =>
                {
                    self.stop(run, outcome)?;
                }
                Next::Perform(step) if may_start => {
                    let task = self.scheduler.begin(run, step, now)?;
                    self.publish();
                    if let Some(task) = task {
                        self.launch(task)?;
                    }
                    if self.scheduler.is_busy(run) {
                        return Ok(true);
                    }
                }
                Next::Perform(_) => {
                    *is_held = true;
                    return Ok(has_moved);
                }
                Next::Wait => return Ok(has_moved),
            }
            has_moved = true;
        }
    }

    /// Waits for something to do, which for a run that `is_held` is also the gate.
    async fn wait(&mut self, is_held: bool) -> Woken {
        if self.recorder.is_dirty() {
            self.write_then(false, || ());
        }
        let mut cancelled = pin!(self.actives.root.first_performer().context().cancelled());
        let mut out_of_time =
            pin!(async { self.clock.reach(self.scheduler.deadline(|_| true)).await });
        poll_fn(|cx| {
            if let Poll::Ready(done) = self.jobs.poll_done(cx) {
                return Poll::Ready(Woken::Job(done));
            }
            if let Some(Poll::Ready(Some(sent))) =
                self.steering.as_mut().map(|inbox| inbox.poll_recv(cx))
            {
                return Poll::Ready(Woken::Steering(sent));
            }
            // The gate needs no waker, since it opens only when the owner polls.
            let is_due = is_held && self.reader.gate.is_open()
                || self.actives.mailbox.is_ready(cx.waker())
                || cancelled.as_mut().poll(cx).is_ready()
                || out_of_time.as_mut().poll(cx).is_ready();
            if is_due { Poll::Ready(Woken::Other) } else { Poll::Pending }
        })
        .await
    }

    /// Starts a write of the journal, which no `Stopping` ends, and calls `then` if it succeeds.
    fn write_then(&mut self, durably: bool, then: impl FnOnce() + Send + 'static) {
        let Some(flush) = self.recorder.flush(durably) else { return then() };
        let future = Box::pin(async {
            flush.await?;
            then();
            Ok(None)
        });
        self.jobs.push(Job { run: Arc::default(), future });
    }

    fn launch(&mut self, Task { run, work, allowance, .. }: Task) -> Result<(), OutOfOrder> {
        let Some(active) = self.actives.get(&self.scheduler, &run) else {
            return self.refuse_sub_agent(&run);
        };
        if let Work::Resume { limits, model } = work {
            let performer = active.performer.as_ref().unwrap_or(active.first_performer());
            return self.accept(&run, Ok(Some(performer.resumed(limits, model.as_deref()))));
        }
        let is_call = work.call().is_some();
        if is_call {
            self.share_allowance();
        } else if work.asks_model() {
            *lock(&active.host.allowance) = allowance.and(self.host_allowance());
        }
        // A call's start is on disk before its skill acts.
        let flush = (!work.is_quick()).then(|| self.recorder.flush(is_call));
        let span = active.span().clone();
        let perform = async move {
            if let Some(flush) = flush.flatten() {
                flush.await?;
            }
            let gone = || Cause::invalid("the agent that the run was handed to is no longer there");
            let performer = active.performer.as_ref().ok_or_else(gone)?;
            performer.perform(work, &active.host, &active.deltas).await.map(Some)
        };
        self.jobs.push(Job { run, future: Box::pin(perform.instrument(span)) });
        Ok(())
    }

    /// Fails the call that waits for `run`, whose skill is no longer an agent.
    fn refuse_sub_agent(&mut self, run: &str) -> Result<(), OutOfOrder> {
        let delegation = self.scheduler.delegation(run).cloned();
        let Delegation { parent, call, .. } = delegation.ok_or(OutOfOrder("no call waits"))?;
        let message = format!("`{}` is no longer an agent", call.name);
        let result = CallResult::failed(&call, Failure::Error, message);
        self.accept(&parent, Ok(Some(EventKind::call_ended(result))))
    }

    fn accept(
        &mut self,
        run: &Arc<str>,
        done: Result<Option<EventKind>, Cause>,
    ) -> Result<(), OutOfOrder> {
        let now = self.clock.now();
        match done {
            Ok(None) => {}
            Ok(Some(kind)) => {
                let has_spent = kind.own_usage().is_some();
                self.scheduler.accept(run, kind, now)?;
                if has_spent && self.scheduler.has_sub_agents() {
                    self.share_allowance();
                }
            }
            Err(cause) => {
                // A sub-agent's own failure goes to its caller's model as a result.
                let root = self.scheduler.id().clone();
                let run = if let Cause::Journal(_) = cause { &root } else { run };
                self.scheduler.stop(run, Outcome::Failed(cause.to_string()), now)?;
                self.failure = (*run == root).then_some(cause).or(self.failure.take());
            }
        }
        self.publish();
        Ok(())
    }

    fn steer(&mut self, (message, receipt): Sent) {
        if let Err(cause) = self.actives.root.first_performer().check_message(&message) {
            let _ = receipt.send(Err(SteeringError::Invalid(cause.to_string())));
        } else if self.scheduler.steer(message, None, self.clock.now()) {
            self.publish();
            self.write_then(true, || drop(receipt.send(Ok(()))));
        }
    }

    /// Takes in the events of the agents that skills are running.
    fn take_nested_events(&mut self) {
        let events = self.actives.mailbox.take();
        if events.is_empty() {
            return;
        }
        for event in events {
            if let EventKind::Delta(_) = event.kind {
                self.actives.publish(&self.scheduler, &event);
            } else {
                self.scheduler.adopt(event);
                self.publish();
            }
        }
        self.share_allowance();
    }

    /// What the run whose skill started this one may still spend.
    fn host_allowance(&self) -> Allowance {
        self.reader.host.as_ref().map(|host| *lock(&host.allowance)).unwrap_or_default()
    }

    /// Tells the agents that skills are running how much they may still spend.
    fn share_allowance(&self) {
        for active in self.actives.iter() {
            let own = self.scheduler.tree().allowance(&active.host.run);
            *lock(&active.host.allowance) = own.and(self.host_allowance());
        }
    }

    fn is_cancelled(&self) -> bool {
        self.actives.root.first_performer().context().is_cancelled()
    }

    /// Ends every run that is at work, each before its caller.
    fn cancel(&mut self) -> Result<(), OutOfOrder> {
        for run in self.scheduler.runs().into_iter().rev() {
            if self.scheduler.tree().get(&run).is_some_and(|machine| machine.outcome().is_none()) {
                self.stop(&run, Outcome::Cancelled)?;
                let now = self.clock.now();
                while let Next::Record(kind) = self.scheduler.next(&run, now, |_| true) {
                    self.scheduler.record(&run, kind, now)?;
                }
                self.publish();
            }
        }
        Ok(())
    }

    /// Stops `run`, and keeps what it had streamed of a reply.
    fn stop(&mut self, run: &Arc<str>, outcome: Outcome) -> Result<(), OutOfOrder> {
        self.take_nested_events();
        let (active, now) = (self.actives.get(&self.scheduler, run), self.clock.now());
        let text = active.map(|active| active.take_streamed()).unwrap_or_default();
        if !text.is_empty()
            && self.scheduler.tree().get(run).is_some_and(|machine| machine.is_asking())
        {
            self.scheduler.record(run, EventKind::CutShort { text }, now)?;
        }
        self.scheduler.stop(run, outcome, now)?;
        self.publish();
        Ok(())
    }

    /// Takes the scheduler's new events to the watchers and the recorder.
    fn publish(&mut self) {
        while let Some((_, event)) = self.scheduler.take_event() {
            if let EventKind::Stopping { .. } = event.kind {
                self.jobs.stop(|run| Scheduler::stops(&event, run));
            }
            self.actives.publish(&self.scheduler, &event);
            self.recorder.keep(event);
        }
    }
}
