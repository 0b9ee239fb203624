//! Carries the wishes of a run's machines, its own and its sub-agents', to Temporal.

use std::{collections::BTreeMap, fmt, mem, sync::Arc};

use cantus_core::{
    Call,
    driver::{Action, Ending, Machine, Next, Tree, json_size, remote, sub_agent_id},
    event::{EventKind, Outcome, Recovery, Setup},
};
use temporalio_sdk::{ApplicationFailure, WorkflowResult, WorkflowTermination};

use super::{
    Output,
    engine::{Done, Engine, Place},
};
use crate::wire::{Delegation, Format, MAX_PAYLOAD, Path, Start, State, Task, Work, too_large};

/// A request past this size is compacted. The room above it is for the reply and the next
/// question, so that a conversation that one run hands back can start the next.
const MAX_REQUEST: usize = 1_500_000;

pub(super) struct Driver<'a> {
    engine: Engine<'a>,
    state: State,
    /// Activities cannot cross into the next execution, so none may start.
    is_draining: bool,
}

impl<'a> Driver<'a> {
    pub(super) async fn start(mut engine: Engine<'a>, start: Start) -> WorkflowResult<Self> {
        let state = match start {
            Start::Continued { state, verdicts } => {
                engine.queue_verdicts(verdicts);
                *state
            }
            Start::New(order) => {
                let (run, scope) = (engine.run_id(), order.brief.scope.clone());
                let (version, work) = (Format::default(), Work::Begin(order));
                let task = Task { version, run: run.clone(), scope, path: Path::new(), work };
                let started = match engine.prepare(task, Place::Here).await {
                    Some(EventKind::Stopping { outcome: Outcome::Failed(error), .. }) => {
                        return Err(fail(error));
                    }
                    Some(EventKind::Started(setup)) => {
                        remote::started(run, None, engine.now(), setup)
                    }
                    _ => return Err(fail("the worker did not start the run")),
                };
                let tree = Tree::new(&started).map_err(fail)?;
                engine.queue_event(Path::new(), started);
                State { tree, delegations: BTreeMap::new() }
            }
        };
        Ok(Self { engine, state, is_draining: false })
    }

    pub(super) async fn finish(mut self) -> WorkflowResult<Output> {
        loop {
            self.is_draining =
                self.engine.should_continue_as_new() && self.state_size() <= MAX_PAYLOAD;
            self.advance().await?;
            self.engine.set_alarm(self.deadline());
            let is_resting = self.state.tree.root.outcome().is_some()
                || self.is_draining && self.engine.is_idle();
            if is_resting {
                self.engine.flush(self.place()).await?;
            } else {
                self.engine.publish(self.place()).await?;
            }
            match self.state.tree.root.outcome() {
                Some(Outcome::Paused) => self.await_decisions().await?,
                Some(_) => return self.close().await,
                None if is_resting => {
                    let bytes = self.state_size();
                    self.engine.make_room(bytes).await;
                    // Temporal hands no cancellation on to the next execution.
                    if !self.engine.is_cancelled() && self.state_size() <= MAX_PAYLOAD {
                        return self.engine.continue_as_new(self.state);
                    }
                }
                None => {
                    let mut done = self.engine.wait().await;
                    while let Some(Done { run, call, kind }) = done {
                        self.accept(&run, call, kind)?;
                        done = self.engine.take_done().await;
                    }
                }
            }
        }
    }

    /// Steps every machine until all must wait.
    async fn advance(&mut self) -> WorkflowResult<()> {
        let mut has_moved = true;
        while mem::take(&mut has_moved) {
            for run in self.runs() {
                while self.step(&run).await? {
                    has_moved = true;
                }
            }
        }
        Ok(())
    }

    /// Does the next thing that `run` wants. False if it must wait.
    async fn step(&mut self, run: &Arc<str>) -> WorkflowResult<bool> {
        let is_root = run == self.state.tree.root.id();
        if !is_root && !self.state.delegations.contains_key(run) {
            return Ok(false);
        }
        match self.machine(run)?.next(self.engine.now()) {
            Next::Record(kind) => self.record(run, kind)?,
            Next::Done if is_root => return Ok(false),
            _ if self.engine.is_cancelled() => self.stop(Outcome::Cancelled)?,
            _ if self.engine.is_history_full() && !self.is_draining => {
                let state = too_large("its state", self.state_size());
                self.stop(Outcome::Failed(format!("the workflow's history is full, and {state}")))?;
            }
            Next::Wait => return Ok(false),
            _ if self.is_draining || self.engine.is_busy(run) => return Ok(false),
            Next::Done => self.conclude(run).await?,
            Next::Perform(action) => self.perform(run, action).await?,
        }
        Ok(true)
    }

    async fn perform(&mut self, run: &Arc<str>, action: Action) -> WorkflowResult<()> {
        if let Some(opening) = action.opening() {
            self.record(run, opening)?;
        }
        if let Action::Run { call, recovery: Recovery::Resume } = action {
            return self.delegate(run, call).await;
        }
        let machine = self.machine(run)?;
        let (setup, limits) = (remote::setup_for(Some(&action), machine.setup()), machine.limits());
        let is_quick = matches!(action, Action::Check { .. } | Action::CheckAnswer(_));
        let work = Work::Act { setup, limits, action };
        if is_quick { self.prepare(run, work).await } else { self.launch(run, work).await }
    }

    /// Starts the sub-agent behind `call`, or wakes it from its pause.
    async fn delegate(&mut self, parent: &Arc<str>, call: Call) -> WorkflowResult<()> {
        let run = sub_agent_id(parent, &call.id);
        if self.state.tree.get(&run).is_none() {
            let setup = remote::setup_for(None, self.machine(parent)?.setup());
            return self.prepare(parent, Work::Delegate { setup, call }).await;
        }
        self.await_sub_agent(parent, call);
        self.resume(&run).await
    }

    fn start_sub_agent(
        &mut self,
        parent: &Arc<str>,
        call: Call,
        setup: Arc<Setup>,
    ) -> WorkflowResult<()> {
        let run = sub_agent_id(parent, &call.id);
        let started = remote::started(run.clone(), Some(parent.clone()), self.engine.now(), setup);
        self.state.tree.apply(&started).map_err(fail)?;
        self.await_sub_agent(parent, call);
        self.engine.queue_event(self.path(&run), started);
        Ok(())
    }

    fn await_sub_agent(&mut self, parent: &Arc<str>, call: Call) {
        let run = sub_agent_id(parent, &call.id);
        let path = [self.path(parent), vec![call.name.clone()]].concat();
        self.state.delegations.insert(run, Delegation { parent: parent.clone(), call, path });
    }

    /// Hands an ended or paused sub-agent's result to its caller.
    async fn conclude(&mut self, run: &Arc<str>) -> WorkflowResult<()> {
        let Some(Delegation { parent, call, .. }) = self.state.delegations.remove(run) else {
            return Ok(());
        };
        let (ending, caller) = (Ending::of(self.machine(run)?), self.machine(&parent)?);
        let (setup, max_bytes) =
            (remote::setup_for(None, caller.setup()), caller.limits().result_bytes);
        self.prepare(&parent, Work::Conclude { setup, call, ending, max_bytes }).await
    }

    async fn resume(&mut self, run: &Arc<str>) -> WorkflowResult<()> {
        let machine = self.machine(run)?;
        if machine.outcome() != Some(&Outcome::Paused) {
            return Ok(());
        }
        let (model, limits) = (machine.setup().model.clone(), machine.limits());
        let resumed = self.engine.prepare(self.task(run, Work::Resume(limits)), self.place()).await;
        // If the worker cannot tell its model, the run's next activity will say why.
        let resumed = resumed.filter(|kind| matches!(kind, EventKind::Resumed { .. }));
        self.record(run, resumed.unwrap_or_else(|| remote::resumed(model, limits)))
    }

    async fn await_decisions(&mut self) -> WorkflowResult<()> {
        let root = self.state.tree.root.id().clone();
        for verdict in self.engine.verdicts().await {
            // Of two decisions on one call, the first holds.
            let Ok(decided) = self.state.tree.decide(vec![(verdict.call, verdict.decision)]) else {
                continue;
            };
            self.resume(&root).await?;
            decided.into_iter().try_for_each(|(run, kind)| self.record(&run, kind))?;
        }
        if self.engine.is_cancelled() {
            self.resume(&root).await?;
            self.stop(Outcome::Cancelled)?;
        }
        Ok(())
    }

    /// Does `work` in this process if that is safe and the worker will, and else as an activity.
    async fn prepare(&mut self, run: &Arc<str>, work: Work) -> WorkflowResult<()> {
        if self.place() == Place::Here
            && let Some(kind) = self.engine.prepare(self.task(run, work.clone()), Place::Here).await
        {
            return self.accept(run, work.call().cloned(), kind);
        }
        self.launch(run, work).await
    }

    /// Takes in what came of some work for `run`.
    fn accept(
        &mut self,
        run: &Arc<str>,
        call: Option<Call>,
        kind: EventKind,
    ) -> WorkflowResult<()> {
        match (call, kind) {
            (Some(call), EventKind::Started(setup)) => self.start_sub_agent(run, call, setup),
            (_, kind) => self.record(run, kind),
        }
    }

    async fn launch(&mut self, run: &Arc<str>, work: Work) -> WorkflowResult<()> {
        let task = self.task(run, work);
        let bytes = json_size(&task);
        if bytes > MAX_REQUEST
            && let Work::Act { action, .. } = &task.work
            && let Some(shorter) = action.instead_of_sending(format!(
                "the request takes {bytes} bytes, and on Temporal may take {MAX_REQUEST}"
            ))
        {
            return self.record(run, shorter);
        }
        if bytes > MAX_PAYLOAD {
            return self
                .record(run, Machine::stop(Outcome::Failed(too_large("the request", bytes))));
        }
        self.engine.launch(task, bytes).await;
        Ok(())
    }

    async fn close(mut self) -> WorkflowResult<Output> {
        let Ending { outcome, answer, .. } = Ending::of(&self.state.tree.root);
        let output = Output { version: Format::default(), outcome, answer };
        let bytes = json_size(&output);
        self.engine.make_room(bytes.min(MAX_PAYLOAD)).await;
        match output.outcome {
            Outcome::Cancelled => Err(WorkflowTermination::cancelled()),
            Outcome::Failed(error) => Err(fail(error)),
            _ if bytes > MAX_PAYLOAD => Ok(Output { answer: None, ..output }),
            _ => Ok(output),
        }
    }

    fn stop(&mut self, outcome: Outcome) -> WorkflowResult<()> {
        self.record(&self.state.tree.root.id().clone(), Machine::stop(outcome))
    }

    fn record(&mut self, run: &str, kind: EventKind) -> WorkflowResult<()> {
        let event = self.state.tree.record(run, kind, self.engine.now()).map_err(fail)?;
        if let EventKind::Stopping { .. } = event.kind {
            let is_below =
                |id: &str| id.strip_prefix(run).is_some_and(|rest| rest.starts_with('/'));
            self.engine.cancel(|id| id == run || is_below(id));
            self.state.delegations.retain(|id, _| !is_below(id));
        }
        self.engine.queue_event(self.path(run), event);
        Ok(())
    }

    /// The runs that are at work, each before its sub-agents.
    fn runs(&self) -> Vec<Arc<str>> {
        [self.state.tree.root.id()]
            .into_iter()
            .chain(self.state.delegations.keys())
            .cloned()
            .collect()
    }

    fn place(&self) -> Place {
        self.engine.place(self.state.tree.pending().len())
    }

    fn deadline(&self) -> Option<u64> {
        let machines = self.runs().into_iter().filter_map(|run| self.state.tree.get(&run));
        machines.filter(|machine| machine.outcome().is_none()).filter_map(Machine::deadline).min()
    }

    fn machine(&self, run: &str) -> WorkflowResult<&Machine> {
        self.state.tree.get(run).ok_or_else(|| fail(format!("the run `{run}` has no state")))
    }

    fn path(&self, run: &str) -> Path {
        self.state
            .delegations
            .get(run)
            .map(|delegation| delegation.path.clone())
            .unwrap_or_default()
    }

    fn task(&self, run: &Arc<str>, work: Work) -> Task {
        let scope = Some(self.state.tree.root.setup().scope.clone());
        Task { version: Format::default(), run: run.clone(), scope, path: self.path(run), work }
    }

    fn state_size(&mut self) -> usize {
        self.state.tree.root.trim_setup();
        self.engine.size_with_verdicts(&self.state)
    }
}

fn fail(error: impl fmt::Display) -> WorkflowTermination {
    ApplicationFailure::non_retryable(error.to_string()).into()
}
