//! Decides what a run and its sub-agents do next, with no I/O and no clock.
//!
//! A driver asks [`Scheduler::next`] about each of the [`runs`](Scheduler::runs). It turns a step
//! into a task with [`begin`](Scheduler::begin), has that performed, and gives the result to
//! [`accept`](Scheduler::accept). After each of these it takes the new events.

mod snapshot;
mod work;

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

pub use self::{
    snapshot::Snapshot,
    work::{Ending, Loss, NewRun, Overrides, Path, Performed, RunInput, Task, Work},
};
use crate::{
    Call, CheckedCall, Message, Run,
    event::{Allowance, Event, EventKind, FormatVersion, Limits, Outcome, Recovery, Setup},
    machine::{
        Action, Machine, Next, OutOfOrder, Resolution, Tree, is_below, is_same, sub_agent_id,
    },
};

/// The machines of a run and of its sub-agents, and who waits for whom.
#[derive(Debug)]
pub struct Scheduler {
    tree: Tree,
    /// The sub-agents that a call is waiting for, by their runs' ids.
    delegations: BTreeMap<Arc<str>, Delegation>,
    /// The runs that wait for work other than a call, of which each has one at a time.
    busy: Vec<Arc<str>>,
    outbox: VecDeque<(Path, Event)>,
}

/// A call that waits for a sub-agent. It is part of a [`Snapshot`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Delegation {
    pub(crate) parent: Arc<str>,
    pub(crate) call: Arc<Call>,
    pub(crate) path: Path,
}

/// Work that a run is ready for, and that a driver may [begin](Scheduler::begin) or put off.
#[derive(Debug)]
pub struct Step(pub(crate) Option<Action>);

impl Step {
    pub(crate) fn asks_model(&self) -> bool {
        self.0.as_ref().is_some_and(Action::asks_model)
    }

    /// Whether it starts the call `id`.
    pub(crate) fn runs(&self, id: &str) -> bool {
        matches!(&self.0, Some(Action::Run { call, .. }) if call.id == id)
    }
}

/// A rule that release 0.1 did not have. A record that was made without it must still replay, so
/// the scheduler asks its driver before it first acts on one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A limit on tokens or cost binds the sub-agents that are still at work.
    SharedTokenLimit,
    /// An approved call runs with the arguments that were shown.
    BoundApproval,
    /// A limit on time binds the memory while it takes the answer.
    TimedRemember,
}

impl Scheduler {
    /// A new run, whose first event is yet to be taken.
    pub fn start(run: Arc<str>, setup: Arc<Setup>, now: u64) -> Self {
        let mut scheduler = Self::of(Tree::from(Machine::new(run.clone(), None, &setup, now)));
        let started = Event { run, parent: None, time: now, kind: EventKind::Started(setup) };
        scheduler.outbox.push_back((Path::new(), started));
        scheduler
    }

    /// Where `events` leave a run.
    ///
    /// # Errors
    /// If there are none, or one cannot follow the ones before it.
    pub fn after(events: &[Event]) -> Result<Self, OutOfOrder> {
        Tree::of(events).map(Self::of)
    }

    pub(crate) fn of(tree: Tree) -> Self {
        Self { tree, delegations: BTreeMap::new(), busy: Vec::new(), outbox: VecDeque::new() }
    }

    /// The [`Run`] of `events`, which must be all that this has taken in.
    pub fn into_run(self, events: Vec<Event>) -> Run {
        Run::new(events, self.tree)
    }

    /// The runs that are at work, each before its sub-agents. The first is the root.
    pub fn runs(&self) -> Vec<Arc<str>> {
        [self.id()].into_iter().chain(self.delegations.keys()).cloned().collect()
    }

    /// The [`runs`](Self::runs) but the root.
    pub(crate) fn sub_agents(&self) -> Vec<Arc<str>> {
        self.delegations.keys().cloned().collect()
    }

    /// What `run` wants at the time `now`, in microseconds since the Unix epoch.
    pub fn next(&self, run: &str, now: u64, follows: impl Fn(Rule) -> bool) -> Next<Step> {
        let is_root = self.tree.is_root(run);
        let machine = self.tree.get(run).filter(|_| is_root || self.delegations.contains_key(run));
        let Some(machine) = machine else { return Next::Done };
        if machine
            .remember_deadline()
            .is_some_and(|late| now >= late && follows(Rule::TimedRemember))
        {
            return Next::Record(EventKind::Stopping { outcome: Outcome::OutOfTime });
        }
        if self.is_busy(run) {
            return machine.interruption(now).map_or(Next::Wait, Next::Record);
        }
        match machine.next(now) {
            Next::Done if is_root => Next::Done,
            Next::Done => Next::Perform(Step(None)),
            Next::Perform(action)
                if action.asks_model()
                    && let Some(outcome) = self.tree.allowance(run).outcome()
                    && follows(Rule::SharedTokenLimit) =>
            {
                Next::Record(EventKind::Stopping { outcome })
            }
            Next::Perform(mut action) => {
                if let Action::Run { approved, .. } = &mut action {
                    approved.take_if(|_| !follows(Rule::BoundApproval));
                }
                Next::Perform(Step(Some(action)))
            }
            Next::Record(kind) => Next::Record(kind),
            Next::Wait => Next::Wait,
        }
    }

    /// Records that `run` takes `step`, and gives the work for it, if it needs any.
    ///
    /// # Errors
    /// If the step is not the one that [`next`](Self::next) last gave.
    pub fn begin(
        &mut self,
        run: &Arc<str>,
        step: Step,
        now: u64,
    ) -> Result<Option<Task>, OutOfOrder> {
        let Step(Some(action)) = step else { return self.conclude(run).map(Some) };
        if let Some(opening) = action.opening() {
            self.record(run, opening, now)?;
        }
        let Action::Run { call, recovery: Recovery::Resume, approved, .. } = action else {
            if !matches!(action, Action::Run { .. }) {
                self.busy.push(run.clone());
            }
            return self.task_for(run, action).map(Some);
        };
        let setup = self.tree.machine(run)?.setup().clone();
        let sub_agent = sub_agent_id(run, &call.id);
        let path = [self.path(run), vec![call.name.clone()]].concat();
        let delegation = Delegation { parent: run.clone(), call: call.clone(), path };
        self.delegations.insert(sub_agent.clone(), delegation);
        Ok(match self.tree.get(&sub_agent) {
            None => Some(self.task(run, Work::Delegate { setup, call, approved })),
            Some(_) => self.wake(&sub_agent),
        })
    }

    pub(crate) fn task_for(&self, run: &Arc<str>, mut action: Action) -> Result<Task, OutOfOrder> {
        let machine = self.tree.machine(run)?;
        if let Action::Check { evidence, .. } = &mut action {
            *evidence = self.tree.evidence(run);
        }
        let spends = action.asks_model() || matches!(action, Action::Run { .. });
        let allowance = if spends { self.tree.allowance(run) } else { Allowance::default() };
        let work = Work::Act { setup: machine.setup().clone(), limits: machine.limits(), action };
        Ok(Task { allowance, ..self.task(run, work) })
    }

    /// The task that resumes `run`, if it is paused or its driver went away. Its result must be
    /// accepted before anything else happens to the run.
    pub fn wake(&self, run: &Arc<str>) -> Option<Task> {
        let machine = self.tree.get(run)?;
        let is_suspended = machine.outcome().is_none_or(|outcome| *outcome == Outcome::Paused);
        is_suspended.then(|| {
            self.task(
                run,
                Work::Resume {
                    limits: machine.limits(),
                    model: machine.setup().choices.model.clone(),
                },
            )
        })
    }

    /// Resumes `run` with the model and the limits that it had, where its agent cannot be asked.
    ///
    /// # Errors
    /// If there is no such run, or it has ended for good.
    pub fn wake_unchanged(&mut self, run: &Arc<str>, now: u64) -> Result<(), OutOfOrder> {
        let machine = self.tree.machine(run)?;
        let (model, limits) = (machine.setup().model.clone(), machine.limits());
        self.accept(run, EventKind::Resumed { model, limits, hooks: machine.hooks() }, now)
    }

    /// Hands the ending of the sub-agent `run` to its caller.
    fn conclude(&mut self, run: &str) -> Result<Task, OutOfOrder> {
        let delegation = self.delegations.remove(run);
        let Delegation { parent, call, .. } = delegation.ok_or(OutOfOrder("no call waits"))?;
        let (ending, caller) =
            (self.ending_of(self.tree.machine(run)?), self.tree.machine(&parent)?);
        let (setup, max_bytes) = (caller.setup().clone(), caller.limits().result_bytes);
        Ok(self.task(&parent, Work::Conclude { setup, call, ending, max_bytes }))
    }

    /// Records what a task of `run` gave.
    ///
    /// # Errors
    /// If the run was not waiting for it.
    pub fn accept(&mut self, run: &Arc<str>, kind: EventKind, now: u64) -> Result<(), OutOfOrder> {
        self.busy.retain(|busy| !is_same(busy, run));
        let EventKind::Started(setup) = &kind else { return self.record(run, kind, now) };
        let id = sub_agent_id(run, setup.call.as_deref().unwrap_or_default());
        let started = Event { run: id, parent: Some(run.clone()), time: now, kind };
        self.apply(&started)?;
        self.outbox.push_back((self.path(&started.run), started));
        Ok(())
    }

    /// Makes an event of what happened to `run`. If it is `Stopping`, the driver must drop the
    /// tasks that it [stops](Self::stops).
    ///
    /// # Errors
    /// If it cannot follow the events before it.
    pub fn record(&mut self, run: &str, kind: EventKind, now: u64) -> Result<(), OutOfOrder> {
        let event = self.tree.record(run, kind, now)?;
        self.release(&event);
        self.outbox.push_back((self.path(run), event));
        Ok(())
    }

    /// Takes in an event of a run that a skill started, unless that skill's call has ended.
    pub fn adopt(&mut self, event: Event) {
        if self.tree.apply(&event).is_ok() {
            let caller = self.runs().into_iter().rfind(|run| is_below(run, &event.run));
            self.outbox.push_back((caller.map(|run| self.path(&run)).unwrap_or_default(), event));
        }
    }

    /// Records a user's `message` for the root's next turn. False if it comes too late.
    pub fn steer(&mut self, message: Message, receipt: Option<String>, now: u64) -> bool {
        let root = self.id().clone();
        self.tree.root.accepts_steering()
            && self.record(&root, EventKind::Steered { message, receipt }, now).is_ok()
    }

    /// Takes in an event that was recorded earlier or elsewhere.
    ///
    /// # Errors
    /// If it cannot follow the events before it.
    pub fn apply(&mut self, event: &Event) -> Result<(), OutOfOrder> {
        self.tree.apply(event).inspect(|()| self.release(event))
    }

    /// Forgets what is no longer waited for after `event`.
    fn release(&mut self, event: &Event) {
        if let EventKind::Stopping { .. } | EventKind::Resumed { .. } = event.kind {
            self.delegations.retain(|id, _| !is_below(&event.run, id));
            self.busy.retain(|id| *id != event.run && !is_below(&event.run, id));
        } else if let EventKind::CallEnded { result: crate::CallResult { id, .. }, .. }
        | EventKind::CallPaused { id } = &event.kind
            && !self.delegations.is_empty()
        {
            self.delegations.remove(&sub_agent_id(&event.run, id));
        }
    }

    /// Whether `event` ends the tasks of `run`.
    pub fn stops(event: &Event, run: &str) -> bool {
        matches!(event.kind, EventKind::Stopping { .. })
            && (*event.run == *run || is_below(&event.run, run))
    }

    /// Has `run` end with `outcome`, once its open calls have their results.
    ///
    /// # Errors
    /// If it has ended.
    pub fn stop(&mut self, run: &str, outcome: Outcome, now: u64) -> Result<(), OutOfOrder> {
        self.record(run, EventKind::Stopping { outcome }, now)
    }

    /// What to record for `resolutions` of [pending](Self::pending) calls, each with its run.
    ///
    /// # Errors
    /// If one is for a call that does not wait for it.
    pub fn resolve(
        &self,
        resolutions: Vec<(String, Resolution)>,
    ) -> Result<Vec<(Arc<str>, EventKind)>, String> {
        self.tree.resolve(resolutions)
    }

    /// The oldest event that the driver has not taken, with the path to its agent.
    pub fn take_event(&mut self) -> Option<(Path, Event)> {
        self.outbox.pop_front()
    }

    /// When the driver must stop waiting and ask [`next`](Self::next) again.
    pub fn deadline(&self, follows: impl Fn(Rule) -> bool) -> Option<u64> {
        let sub_agents = self.delegations.keys().filter_map(|run| self.tree.get(run));
        let machines = [&self.tree.root].into_iter().chain(sub_agents);
        let deadline = |machine: &Machine| {
            machine
                .deadline()
                .or_else(|| machine.remember_deadline().filter(|_| follows(Rule::TimedRemember)))
        };
        machines.filter(|machine| machine.outcome().is_none()).filter_map(deadline).min()
    }

    /// The root's id.
    pub fn id(&self) -> &Arc<str> {
        self.tree.root.id()
    }

    /// Whose memories the run may touch.
    pub fn scope(&self) -> &str {
        &self.tree.root.setup().scope
    }

    /// The lowest version of the stored formats that holds the run so far.
    pub fn version(&self) -> FormatVersion {
        self.tree.version
    }

    /// How the root ended or paused, if it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.tree.root.outcome()
    }

    /// The root's outcome, with its answer.
    pub fn ending(&self) -> Ending {
        self.ending_of(&self.tree.root)
    }

    /// The calls that wait for a decision.
    pub fn pending(&self) -> Vec<CheckedCall> {
        self.tree.pending()
    }

    /// How many calls wait for a decision.
    pub fn pending_count(&self) -> usize {
        self.tree.pending_count()
    }

    pub(crate) fn limits(&self) -> Limits {
        self.tree.root.limits()
    }

    pub(crate) fn tree(&self) -> &Tree {
        &self.tree
    }

    /// Whether `run` can start nothing until its task has ended.
    pub(crate) fn is_busy(&self, run: &str) -> bool {
        self.busy.iter().any(|busy| is_same(busy, run))
    }

    pub(crate) fn has_sub_agents(&self) -> bool {
        !self.delegations.is_empty()
    }

    pub(crate) fn delegation(&self, run: &str) -> Option<&Delegation> {
        self.delegations.get(run)
    }

    fn ending_of(&self, machine: &Machine) -> Ending {
        Ending {
            outcome: machine.outcome().cloned().unwrap_or(Outcome::Unfinished),
            answer: machine.answer().map(|answer| match self.tree.is_root(machine.id()) {
                true => answer.to_owned(),
                false => machine.for_another_reader(answer),
            }),
            usage: Some(self.tree.spent(machine.id())),
        }
    }

    pub(crate) fn path(&self, run: &str) -> Path {
        if self.delegations.is_empty() && self.tree.root.setup().handoffs.route.is_empty() {
            return Path::new();
        }
        let to_run = self.delegations.get(run).map(|delegation| &delegation.path);
        // A sub-agent that no call waits for has no path, and so no route from there.
        let machine =
            self.tree.get(run).filter(|machine| to_run.is_some() || machine.parent().is_none());
        let route = machine.map(|machine| &machine.setup().handoffs.route);
        to_run.into_iter().chain(route).flatten().cloned().collect()
    }

    fn task(&self, run: &Arc<str>, work: Work) -> Task {
        Task { run: run.clone(), path: self.path(run), work, allowance: Allowance::default() }
    }
}
