use std::{collections::BTreeMap, sync::Arc};

use super::{Machine, OutOfOrder};
use crate::{
    event::{CheckedCall, Decision, Event, EventKind, FormatVersion, Outcome},
    model::Usage,
};

/// The machines of a run and of its sub-agents that are still at work.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    /// The run's own.
    pub(crate) root: Machine,
    /// Its sub-agents', at any depth, by their runs' ids.
    pub(super) sub_agents: BTreeMap<Arc<str>, Machine>,
    /// The lowest version of the stored formats that holds the events so far.
    pub(crate) version: FormatVersion,
}

impl From<Machine> for Tree {
    fn from(root: Machine) -> Self {
        let version = FormatVersion::of_setup(root.setup());
        Self { root, sub_agents: BTreeMap::new(), version }
    }
}

/// The id of the run that answers the call `call` of the run `parent`.
pub(crate) fn sub_agent_id(parent: &str, call: &str) -> Arc<str> {
    format!("{parent}/{call}").into()
}

impl Tree {
    /// The machines after a run's first event.
    pub(crate) fn new(started: &Event) -> Result<Self, OutOfOrder> {
        Machine::after(started).map(Self::from)
    }

    /// The machines after all of `events`.
    pub(crate) fn of(events: &[Event]) -> Result<Self, OutOfOrder> {
        let (first, rest) = events.split_first().ok_or(OutOfOrder("there are none"))?;
        let mut tree = Self::new(first)?;
        rest.iter().try_for_each(|event| tree.apply(event))?;
        Ok(tree)
    }

    /// Takes in the next event of the run or of a sub-agent.
    pub(crate) fn apply(&mut self, event: &Event) -> Result<(), OutOfOrder> {
        match self.get_mut(&event.run) {
            Some(machine) => machine.apply(event)?,
            None => self.adopt(event)?,
        }
        self.take_note(event);
        Ok(())
    }

    /// Has the machine of the run `run` [record](Machine::record) what happened at `time`.
    pub(crate) fn record(
        &mut self,
        run: &str,
        kind: EventKind,
        time: u64,
    ) -> Result<Event, OutOfOrder> {
        let machine = self.get_mut(run).ok_or(OutOfOrder("it belongs to another run"))?;
        machine.record(kind, time).inspect(|event| self.take_note(event))
    }

    fn take_note(&mut self, event: &Event) {
        self.version = self.version.max(FormatVersion::of([event]));
        if let EventKind::CallEnded { result, usage, .. } = &event.kind
            && !self.sub_agents.is_empty()
        {
            let ended = sub_agent_id(&event.run, &result.id);
            let unreported = self.spent(&ended).saturating_sub(usage.unwrap_or_default());
            self.sub_agents.retain(|id, _| *id != ended && !is_below(&ended, id));
            if let Some(caller) = self.get_mut(&event.run) {
                caller.unreported += unreported;
            }
        }
    }

    /// The tokens that `run` and its sub-agents have spent, ended or not.
    pub(crate) fn spent(&self, run: &str) -> Usage {
        let below = self.sub_agents.iter().filter(|(id, _)| is_below(run, id));
        let mut spent = Usage::default();
        for machine in self.get(run).into_iter().chain(below.map(|(_, machine)| machine)) {
            spent += machine.usage;
            spent += machine.unreported;
        }
        spent
    }

    /// Whether `run`, or a run above it, has spent all that it may.
    pub(crate) fn is_out_of_tokens(&self, run: &str) -> bool {
        let mut lineage =
            std::iter::successors(self.get(run), |machine| self.get(machine.parent()?));
        lineage.any(|machine| {
            machine.limits.tokens.is_some_and(|limit| self.spent(machine.id()).total() >= limit)
        })
    }

    fn adopt(&mut self, started: &Event) -> Result<(), OutOfOrder> {
        let has_parent = |parent: &Arc<str>| {
            self.get(parent).is_some() && path_from(parent, &started.run).is_some()
        };
        if !started.parent.as_ref().is_some_and(has_parent) {
            return Err(OutOfOrder("it belongs to another run"));
        }
        self.sub_agents.insert(started.run.clone(), Machine::after(started)?);
        Ok(())
    }

    /// The machine of the run `id`.
    pub(crate) fn get(&self, id: &str) -> Option<&Machine> {
        if **self.root.id() == *id { Some(&self.root) } else { self.sub_agents.get(id) }
    }

    pub(crate) fn machine(&self, id: &str) -> Result<&Machine, OutOfOrder> {
        self.get(id).ok_or(OutOfOrder("it belongs to another run"))
    }

    fn get_mut(&mut self, id: &str) -> Option<&mut Machine> {
        if **self.root.id() == *id { Some(&mut self.root) } else { self.sub_agents.get_mut(id) }
    }

    /// The calls that wait for a decision. A sub-agent's ids start with those of the calls that
    /// lead to it.
    pub(crate) fn pending(&self) -> Vec<CheckedCall> {
        let mut pending = Vec::new();
        for machine in self.machines() {
            let path = path_from(self.root.id(), machine.id());
            pending.extend(machine.pending().map(|(call, arguments)| CheckedCall {
                id: path.map_or_else(|| call.id.clone(), |path| format!("{path}/{}", call.id)),
                ..CheckedCall::new(call, arguments.clone())
            }));
        }
        pending
    }

    pub(crate) fn pending_count(&self) -> usize {
        self.machines().flat_map(Machine::pending).count()
    }

    fn machines(&self) -> impl Iterator<Item = &Machine> {
        [&self.root].into_iter().chain(self.sub_agents.values())
    }

    /// What to record for `decisions` on [pending](Self::pending) calls, each with its run.
    pub(crate) fn decide(
        &self,
        decisions: Vec<(String, Decision)>,
    ) -> Result<Vec<(Arc<str>, EventKind)>, String> {
        let mut waiting: Vec<_> = self.pending().into_iter().map(|call| call.id).collect();
        let (root, mut decided) = (self.root.id(), Vec::new());
        for (id, decision) in decisions {
            let Some(at) = waiting.iter().position(|waiting| *waiting == id) else {
                return Err(format!(
                    "the call `{id}` does not wait for a decision; these do: {waiting:?}"
                ));
            };
            waiting.remove(at);
            let Some((path, id)) = id.rsplit_once('/') else {
                decided.push((root.clone(), EventKind::Decided { id, decision }));
                continue;
            };
            // Whoever stops a sub-agent's call means the whole run.
            let stop = match &decision {
                Decision::Stop(reason) => {
                    Some(EventKind::Stopping { outcome: Outcome::Stopped(reason.clone()) })
                }
                Decision::Allow | Decision::Change(_) | Decision::Deny(_) => None,
            };
            decided
                .push((sub_agent_id(root, path), EventKind::Decided { id: id.into(), decision }));
            decided.extend(stop.map(|stop| (root.clone(), stop)));
        }
        Ok(decided)
    }
}

/// Whether the run `id` is a sub-agent of `ancestor`, at any depth.
pub(crate) fn is_below(ancestor: &str, id: &str) -> bool {
    path_from(ancestor, id).is_some()
}

fn path_from<'a>(ancestor: &str, id: &'a str) -> Option<&'a str> {
    id.strip_prefix(ancestor)?.strip_prefix('/')
}
