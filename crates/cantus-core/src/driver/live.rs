//! The tokio driver. It takes a run from its start, or a resume, to its end or its next pause.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    mem,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tracing::{Instrument, Span};

use super::{Clock, Gate, Performer, Reader, Recorder, recorder::Watchers, spans};
use crate::{
    BoxFuture, CallResult, Cause, Failure, Run, RunError,
    event::{Event, EventKind, Outcome},
    machine::{Next, OutOfOrder, is_below, sub_agent_id},
    model::{Deltas, Usage},
    scheduler::{Delegation, Scheduler, Task, Work},
};

pub(crate) struct Driver {
    scheduler: Scheduler,
    recorder: Recorder,
    clock: Clock,
    gate: Gate,
    jobs: FuturesUnordered<Job>,
    sub_agents: BTreeMap<Arc<str>, Arc<Active>>,
    root: Arc<Active>,
    /// Why the root is stopping as `Failed`.
    failure: Option<Cause>,
}

/// The root or a sub-agent, while it is at work.
struct Active {
    performer: Performer,
    watchers: Watchers,
    deltas: Deltas,
    /// What it had spent before, which earlier spans have reported.
    spent: Usage,
    span: Span,
    /// For a sub-agent, the span of the call that it answers.
    call_span: Span,
}

/// A task, or a write of the journal, that is under way for `run`.
struct Job {
    run: Arc<str>,
    future: BoxFuture<'static, Result<Option<EventKind>, Cause>>,
}

impl Future for Job {
    type Output = (Arc<str>, Result<Option<EventKind>, Cause>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.future.poll_unpin(cx).map(|done| (self.run.clone(), done))
    }
}

/// Ends the run for its observers if its future is dropped. The journal is left as a crash would
/// leave it, so that a resume runs the calls that can still be run.
struct CancelOnDrop<'a>(&'a mut Driver);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        let driver = &mut *self.0;
        if driver.scheduler.outcome().is_none() {
            driver.recorder.close_journal();
            let _ = driver.cancel();
        }
    }
}

impl Driver {
    pub(crate) fn new(
        scheduler: Scheduler,
        performer: Performer,
        recorder: Recorder,
        reader: &Reader,
        clock: Clock,
    ) -> Self {
        let (tree, performer) = (scheduler.tree(), performer.in_scope(scheduler.scope()));
        let watchers = Watchers::of(reader).and(performer.agent());
        let root = Arc::new(Active {
            deltas: watchers.deltas(&tree.root, clock),
            spent: tree.spent(scheduler.id()),
            span: spans::run(performer.agent(), &tree.root),
            call_span: Span::none(),
            performer,
            watchers,
        });
        Self {
            scheduler,
            recorder,
            clock,
            gate: reader.gate.clone(),
            jobs: FuturesUnordered::new(),
            sub_agents: BTreeMap::new(),
            root,
            failure: None,
        }
    }

    pub(crate) async fn run(mut self) -> Result<Run, RunError> {
        let driven = CancelOnDrop(&mut self).0.drive().await.map_err(Cause::out_of_order);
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
            let is_held = self.advance()?;
            if self.scheduler.outcome().is_some() {
                return Ok(());
            }
            if let Some((run, done)) = self.wait(is_held).await {
                self.accept(&run, done)?;
            }
        }
    }

    /// Steps every run until all must wait. Tells whether one waits only for the gate.
    fn advance(&mut self) -> Result<bool, OutOfOrder> {
        loop {
            let (mut has_moved, mut is_held) = (false, false);
            for run in self.scheduler.runs() {
                // The calls of a turn start together, though each start is an event.
                let (mut may_start, mut now) = (self.gate.is_open(), self.clock.now());
                loop {
                    match self.scheduler.next(&run, now, |_| true) {
                        Next::Done => break,
                        Next::Record(kind) => {
                            self.scheduler.record(&run, kind, now)?;
                            self.publish();
                            (may_start, now) = (self.gate.is_open(), self.clock.now());
                        }
                        Next::Perform(_) | Next::Wait if self.is_cancelled() => self.cancel()?,
                        Next::Perform(step) if may_start => {
                            let task = self.scheduler.begin(&run, step, now)?;
                            self.publish();
                            task.map_or(Ok(()), |task| self.launch(task))?;
                        }
                        Next::Perform(_) => {
                            is_held = true;
                            break;
                        }
                        Next::Wait => break,
                    }
                    has_moved = true;
                }
            }
            // A step can make only another run ready for more.
            if !has_moved || !self.scheduler.has_sub_agents() {
                return Ok(is_held);
            }
        }
    }

    /// Waits for a job, and gives what came of it. Gives nothing at a deadline, a cancellation, or
    /// when the gate opens for a run that `is_held`.
    async fn wait(&mut self, is_held: bool) -> Option<<Job as Future>::Output> {
        if self.recorder.is_dirty()
            && let Some(flush) = self.recorder.flush(false)
        {
            let future = Box::pin(async { Ok(flush.await.map(|()| None)?) });
            self.jobs.push(Job { run: self.scheduler.id().clone(), future });
        }
        let mut cancelled = pin!(self.root.performer.context().cancelled());
        let mut out_of_time = pin!(self.clock.reach(self.scheduler.deadline()));
        poll_fn(|cx| {
            if let Poll::Ready(Some(done)) = self.jobs.poll_next_unpin(cx) {
                return Poll::Ready(Some(done));
            }
            // The gate needs no waker, since it opens only when the owner polls.
            let is_due = is_held && self.gate.is_open()
                || cancelled.as_mut().poll(cx).is_ready()
                || out_of_time.as_mut().poll(cx).is_ready();
            if is_due { Poll::Ready(None) } else { Poll::Pending }
        })
        .await
    }

    fn launch(&mut self, Task { run, work, .. }: Task) -> Result<(), OutOfOrder> {
        let Some(active) = self.active(&run) else { return self.refuse_sub_agent(&run) };
        if let Work::Resume(limits) = work {
            return self.accept(&run, Ok(Some(active.performer.resumed(limits))));
        }
        // A call's start is on disk before its skill acts.
        let flush = (!work.is_quick()).then(|| self.recorder.flush(work.call().is_some()));
        let (id, span) = (run.clone(), active.span.clone());
        let perform = async move {
            if let Some(flush) = flush.flatten() {
                flush.await?;
            }
            active.performer.perform(&id, work, &active.deltas).await.map(Some)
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
            Ok(Some(kind)) => self.scheduler.accept(run, kind, now)?,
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

    fn is_cancelled(&self) -> bool {
        self.root.performer.context().is_cancelled()
    }

    /// Ends every run that is at work, each before its caller.
    fn cancel(&mut self) -> Result<(), OutOfOrder> {
        for run in self.scheduler.runs().into_iter().rev() {
            let now = self.clock.now();
            if self.scheduler.tree().get(&run).is_some_and(|machine| machine.outcome().is_none()) {
                self.scheduler.stop(&run, Outcome::Cancelled, now)?;
                while let Next::Record(kind) = self.scheduler.next(&run, now, |_| true) {
                    self.scheduler.record(&run, kind, now)?;
                }
                self.publish();
            }
        }
        Ok(())
    }

    /// Takes the scheduler's new events to the watchers and the recorder.
    fn publish(&mut self) {
        while let Some((_, event)) = self.scheduler.take_event() {
            if let EventKind::Stopping { .. } = event.kind {
                let jobs = mem::take(&mut self.jobs).into_iter();
                self.jobs = jobs.filter(|job| !Scheduler::stops(&event, &job.run)).collect();
            }
            match event.parent.as_ref().and_then(|_| self.active(&event.run)) {
                Some(sub_agent) => sub_agent.watchers.show(&event),
                None => self.root.watchers.show(&event),
            }
            self.end_spans(&event);
            self.recorder.keep(event);
        }
    }

    fn end_spans(&mut self, event: &Event) {
        if let EventKind::Ended { outcome } = &event.kind
            && let Some(active) = self.active(&event.run)
        {
            let spent = self.scheduler.tree().spent(&event.run).saturating_sub(active.spent);
            spans::end_run(&active.span, outcome, spent);
        } else if let EventKind::CallEnded { result: CallResult { id, .. }, .. }
        | EventKind::CallPaused { id } = &event.kind
            && !self.sub_agents.is_empty()
        {
            let ended = sub_agent_id(&event.run, id);
            self.sub_agents.retain(|id, _| !is_below(&ended, id));
            if let Some((sub_agent, caller)) =
                self.sub_agents.remove(&ended).zip(self.active(&event.run))
            {
                spans::end_call(&sub_agent.call_span, caller.performer.agent(), &event.kind);
            }
        }
    }

    /// The state of `run`, if it is at work. A sub-agent's is made when it is first needed.
    fn active(&mut self, run: &Arc<str>) -> Option<Arc<Active>> {
        if run == self.scheduler.id() {
            return Some(self.root.clone());
        }
        if let Some(active) = self.sub_agents.get(run) {
            return Some(active.clone());
        }
        let Delegation { parent, call, .. } = self.scheduler.delegation(run)?.clone();
        let caller = self.active(&parent)?;
        let (tree, performer) = (self.scheduler.tree(), caller.performer.sub_agent(&call.name)?);
        let (machine, watchers) = (tree.get(run)?, caller.watchers.clone().and(performer.agent()));
        let call_span = caller.span.in_scope(|| spans::call(caller.performer.agent(), &call));
        let active = Arc::new(Active {
            deltas: watchers.deltas(machine, self.clock),
            spent: tree.spent(run),
            span: call_span.in_scope(|| spans::run(performer.agent(), machine)),
            call_span,
            performer,
            watchers,
        });
        self.sub_agents.insert(run.clone(), active.clone());
        Some(active)
    }
}
