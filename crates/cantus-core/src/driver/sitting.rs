//! The tokio driver. It takes one run from its start, or a resume, to its end or its next pause.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Arc, Mutex},
    task::Poll,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tracing::Instrument;

use super::{Ending, Performer, Recorder, SubAgent, recorder::Watchers, spans};
use crate::{
    BoxFuture, Call, Cause, Run, RunError,
    event::{Event, EventKind, Outcome, Recovery, Setup},
    lock,
    machine::{Action, Machine, Next, Tree, sub_agent_id},
};

/// The sub-agents that were at work when the run last stopped, by their runs' ids.
type Suspended = Mutex<BTreeMap<Arc<str>, Machine>>;

pub(crate) struct Sitting<'a> {
    performer: Performer,
    recorder: &'a Recorder,
    watchers: Watchers,
    suspended: Option<Arc<Suspended>>,
}

impl<'a> Sitting<'a> {
    pub(crate) fn new(performer: Performer, recorder: &'a Recorder) -> Self {
        let watchers = recorder.watchers().and(performer.agent());
        Self { performer, recorder, watchers, suspended: None }
    }

    pub(crate) fn start(
        &self,
        run: Arc<str>,
        parent: Option<Arc<str>>,
        setup: Setup,
    ) -> Result<Machine, Cause> {
        let kind = EventKind::Started(Arc::new(setup));
        let started = Event { run, parent, time: self.recorder.clock.now(), kind };
        let machine = Machine::new(&started).map_err(Cause::out_of_order)?;
        self.watchers.show(&started);
        self.recorder.keep(started);
        Ok(machine)
    }

    pub(crate) async fn resume(
        mut self,
        mut tree: Tree,
        openers: Vec<(Arc<str>, EventKind)>,
    ) -> Result<Run, RunError> {
        for (run, kind) in openers {
            if let Some(machine) = tree.get_mut(&run) {
                self.record(machine, kind)?;
            }
        }
        self.suspended = Some(Arc::new(Mutex::new(tree.sub_agents)));
        self.finish(tree.root).await
    }

    pub(crate) async fn finish(self, mut machine: Machine) -> Result<Run, RunError> {
        let driven = self.drive(&mut machine).await;
        let flushed = self.recorder.flush(true).await.map_err(Cause::from);
        let run = Run::new(self.recorder.take_events(), machine);
        match driven.and(flushed) {
            Ok(()) => Ok(run),
            Err(cause) => Err(RunError::new(cause, Some(run))),
        }
    }

    async fn drive(&self, machine: &mut Machine) -> Result<(), Cause> {
        let (span, spent) = (spans::run(self.performer.agent(), machine), machine.usage());
        let driven = self.step_to_end(machine).instrument(span.clone()).await;
        spans::end_run(&span, machine, spent);
        driven
    }

    async fn step_to_end(&self, machine: &mut Machine) -> Result<(), Cause> {
        let context = self.performer.context();
        let mut cancelled = pin!(context.cancelled());
        let deltas = self.watchers.deltas(machine, self.recorder.clock);
        let (run, setup) = (machine.id().clone(), machine.setup().clone());
        let mut calls = FuturesUnordered::new();
        let mut has_new_calls = false;
        let mut failure = None;
        loop {
            let happened = match machine.next(self.recorder.clock.now()) {
                Next::Done => return failure.map_or(Ok(()), Err),
                Next::Record(kind) => Ok(kind),
                Next::Perform(_) if context.is_cancelled() => Ok(Machine::stop(Outcome::Cancelled)),
                Next::Perform(action) => {
                    if let Some(opening) = action.opening() {
                        self.record(machine, opening)?;
                    }
                    if let Action::Run { call, recovery } = action {
                        calls.push(self.call(
                            &run,
                            &setup,
                            call,
                            recovery,
                            machine.limits().result_bytes,
                        ));
                        has_new_calls = true;
                        continue;
                    }
                    let is_slow = !matches!(action, Action::Check { .. } | Action::CheckAnswer(_));
                    let work = async {
                        if is_slow {
                            self.recorder.flush(false).await?;
                        }
                        self.performer
                            .perform(&run, &setup, machine.limits(), action, &deltas)
                            .await
                    };
                    self.race(work, cancelled.as_mut(), machine.deadline()).await
                }
                Next::Wait => {
                    // A call is first polled here, so its start is on disk before its skill acts.
                    let durably = std::mem::take(&mut has_new_calls);
                    let work = async {
                        self.recorder.flush(durably).await?;
                        calls.next().await.ok_or_else(|| Cause::invalid("no call is under way"))
                    };
                    self.race(work, cancelled.as_mut(), machine.deadline()).await
                }
            };
            let kind = happened.unwrap_or_else(|cause| {
                Machine::stop(Outcome::Failed(failure.insert(cause).to_string()))
            });
            if matches!(kind, EventKind::Stopping { .. }) {
                calls.clear();
            }
            self.record(machine, kind)?;
        }
    }

    /// What `work` gives, unless the run is cancelled or out of time first.
    async fn race(
        &self,
        work: impl Future<Output = Result<EventKind, Cause>>,
        mut cancelled: Pin<&mut impl Future<Output = ()>>,
        deadline: Option<u64>,
    ) -> Result<EventKind, Cause> {
        // A model and skills that never wait must still let the runtime's other tasks run.
        tokio::task::coop::consume_budget().await;
        let (mut work, mut out_of_time) = (pin!(work), pin!(self.recorder.clock.reach(deadline)));
        poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Pending if cancelled.as_mut().poll(cx).is_ready() => {
                Poll::Ready(Ok(Machine::stop(Outcome::Cancelled)))
            }
            Poll::Pending => {
                out_of_time.as_mut().poll(cx).map(|()| Ok(Machine::stop(Outcome::OutOfTime)))
            }
            ready => ready,
        })
        .await
    }

    async fn call(
        &self,
        run: &Arc<str>,
        setup: &Setup,
        call: Call,
        recovery: Recovery,
        max_bytes: usize,
    ) -> EventKind {
        let sub_agent =
            (recovery == Recovery::Resume).then(|| self.performer.sub_agent(run, setup, &call));
        match sub_agent {
            None => self.performer.run_call(setup, &call, max_bytes).await,
            Some(Err(refusal)) => EventKind::call_ended(*refusal),
            Some(Ok(sub_agent)) => {
                let span = spans::call(self.performer.agent(), &call);
                let machine = self.delegate(run, &call, sub_agent).instrument(span.clone()).await;
                let ending = machine.map_or_else(Ending::unstarted, |machine| Ending::of(&machine));
                let ended = self.performer.end_sub_agent(setup, &call, ending, max_bytes).await;
                spans::end_call(&span, self.performer.agent(), &ended);
                ended
            }
        }
    }

    fn delegate<'s>(
        &'s self,
        parent: &'s Arc<str>,
        call: &Call,
        sub_agent: SubAgent,
    ) -> BoxFuture<'s, Result<Machine, Cause>> {
        let id = sub_agent_id(parent, &call.id);
        Box::pin(async move {
            let SubAgent { performer, setup } = sub_agent;
            let watchers = self.watchers.clone().and(performer.agent());
            let sitting = Sitting {
                performer,
                recorder: self.recorder,
                watchers,
                suspended: self.suspended.clone(),
            };
            let mut machine = match self.suspended.as_ref().and_then(|all| lock(all).remove(&id)) {
                None => sitting.start(id, Some(parent.clone()), setup)?,
                Some(mut machine) => {
                    if machine.outcome().is_none_or(|outcome| *outcome == Outcome::Paused) {
                        let resumed = sitting.performer.resumed(machine.limits());
                        sitting.record(&mut machine, resumed)?;
                    }
                    machine
                }
            };
            // A failure is in the machine's outcome, and goes to the caller's model as a result.
            let _ = sitting.drive(&mut machine).await;
            Ok(machine)
        })
    }

    fn record(&self, machine: &mut Machine, kind: EventKind) -> Result<(), Cause> {
        let event = machine.record(kind, self.recorder.clock.now()).map_err(Cause::out_of_order)?;
        self.watchers.show(&event);
        self.recorder.keep(event);
        Ok(())
    }
}
