use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Machine, OutOfOrder};
use crate::{
    Output, Part,
    event::{Allowance, CheckedCall, Decision, Event, EventKind, FormatVersion, Outcome},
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

/// What someone outside a run says of a pending call.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    /// An approver's decision, or the refusal of a deferred call.
    Decision(Decision),
    /// A deferred call's result.
    Result(Vec<Part>),
}

impl Resolution {
    /// Checks that the call `id` is among the `pending` ones and waits for this, and says which.
    ///
    /// # Errors
    /// With what it waits for instead.
    pub fn find(&self, id: &str, pending: &[CheckedCall]) -> Result<usize, String> {
        let Some(at) = pending.iter().position(|call| call.id == id) else {
            let waiting = Vec::from_iter(pending.iter().map(|call| &call.id));
            return Err(format!(
                "the call `{id}` does not wait for a decision; these do: {waiting:?}"
            ));
        };
        match (self, pending[at].needs_result) {
            (Self::Decision(Decision::Allow | Decision::Change(_)), true) => {
                Err(format!("the call `{id}` waits for its result, not for approval"))
            }
            (Self::Result(_), false) => {
                Err(format!("the call `{id}` waits for approval, not for a result"))
            }
            _ => Ok(at),
        }
    }
}

impl From<Output> for Resolution {
    fn from(output: Output) -> Self {
        Self::Result(output.into_parts().into_iter().map(Part::storable).collect())
    }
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
        mut kind: EventKind,
        time: u64,
    ) -> Result<Event, OutOfOrder> {
        self.mark_untrusted(run, &mut kind);
        let machine = self.get_mut(run).ok_or(OutOfOrder("it belongs to another run"))?;
        machine.record(kind, time).inspect(|event| self.take_note(event))
    }

    fn take_note(&mut self, event: &Event) {
        self.version = self.version.max(FormatVersion::of([event]));
        if let EventKind::CallEnded { stop: Some(reason), stops_callers: true, .. } = &event.kind {
            for run in Vec::from_iter(self.lineage(&event.run).map(|machine| machine.id().clone()))
            {
                if let Some(machine) = self.get_mut(&run) {
                    machine.stopping.get_or_insert_with(|| Outcome::Stopped(reason.clone()));
                }
            }
        }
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

    /// What `run` may still spend, under its own limit and those of the runs above it.
    pub(crate) fn allowance(&self, run: &str) -> Allowance {
        let limited = self.lineage(run).filter_map(|machine| {
            let own = Allowance::of(&machine.limits);
            own.is_limited().then(|| own.after(self.spent(machine.id())))
        });
        limited.fold(Allowance::default(), Allowance::and)
    }

    /// Whether `run` is driven by a skill that started it or a run above it.
    pub(crate) fn is_within_a_skill(&self, run: &str) -> bool {
        self.lineage(run).any(Machine::is_within_a_skill)
    }

    pub(super) fn lineage(&self, run: &str) -> impl Iterator<Item = &Machine> {
        std::iter::successors(self.get(run), |machine| self.get(machine.parent()?))
    }

    fn adopt(&mut self, started: &Event) -> Result<(), OutOfOrder> {
        let has_parent =
            |parent: &Arc<str>| match self.get(parent).zip(path_from(parent, &started.run)) {
                Some((parent, path)) => {
                    path.split_once('/').is_none_or(|(call, _)| parent.is_running_call(call))
                }
                None => false,
            };
        if !started.parent.as_ref().is_some_and(has_parent) {
            return Err(OutOfOrder("it belongs to another run"));
        }
        let machine = self.inheriting(started, Machine::after(started)?);
        self.sub_agents.insert(started.run.clone(), machine);
        Ok(())
    }

    pub(crate) fn is_root(&self, id: &str) -> bool {
        is_same(self.root.id(), id)
    }

    /// The machine of the run `id`.
    pub(crate) fn get(&self, id: &str) -> Option<&Machine> {
        if self.is_root(id) { Some(&self.root) } else { self.sub_agents.get(id) }
    }

    pub(crate) fn machine(&self, id: &str) -> Result<&Machine, OutOfOrder> {
        self.get(id).ok_or(OutOfOrder("it belongs to another run"))
    }

    fn get_mut(&mut self, id: &str) -> Option<&mut Machine> {
        if self.is_root(id) { Some(&mut self.root) } else { self.sub_agents.get_mut(id) }
    }

    /// The calls that wait for a decision. A sub-agent's ids start with those of the calls that
    /// lead to it.
    pub(crate) fn pending(&self) -> Vec<CheckedCall> {
        self.shown_pending(true)
    }

    fn shown_pending(&self, with_arguments: bool) -> Vec<CheckedCall> {
        let mut pending = Vec::new();
        for machine in self.machines() {
            for mut call in machine.pending().map(|slot| slot.shown(with_arguments)) {
                if with_arguments && !call.needs_result {
                    call.untrusted = self.untrusted_results(machine);
                }
                if let Some(path) = path_from(self.root.id(), machine.id()) {
                    call.id = format!("{path}/{}", call.id);
                }
                pending.push(call);
            }
        }
        pending
    }

    pub(crate) fn pending_count(&self) -> usize {
        self.machines().flat_map(Machine::pending).count()
    }

    /// The machines whose calls can be decided on from outside.
    fn machines(&self) -> impl Iterator<Item = &Machine> {
        let own = self.sub_agents.values().filter(|machine| !self.is_within_a_skill(machine.id()));
        [&self.root].into_iter().chain(own)
    }

    /// What to record for `resolutions` of [pending](Self::pending) calls, each with its run.
    pub(crate) fn resolve(
        &self,
        resolutions: Vec<(String, Resolution)>,
    ) -> Result<Vec<(Arc<str>, EventKind)>, String> {
        let (root, mut pending, mut resolved) =
            (self.root.id(), self.shown_pending(false), Vec::new());
        for (path, resolution) in resolutions {
            pending.remove(resolution.find(&path, &pending)?);
            let (run, id) = match path.rsplit_once('/') {
                Some((outer, id)) => (sub_agent_id(root, outer), id.to_owned()),
                None => (root.clone(), path),
            };
            // Whoever stops a sub-agent's call means the whole run.
            let mut stop = None;
            if let (Resolution::Decision(Decision::Stop(reason)), true) =
                (&resolution, run != *root)
            {
                stop = Some(EventKind::Stopping { outcome: Outcome::Stopped(reason.clone()) });
            }
            resolved.push(match resolution {
                Resolution::Decision(decision) => (run, EventKind::Decided { id, decision }),
                Resolution::Result(parts) => (run, EventKind::CallAnswered { id, parts }),
            });
            resolved.extend(stop.map(|stop| (root.clone(), stop)));
        }
        Ok(resolved)
    }
}

/// Whether two runs' ids are equal. They are mostly one allocation, which is quicker to see.
pub(crate) fn is_same(one: &str, other: &str) -> bool {
    std::ptr::eq(one, other) || one == other
}

/// Whether the run `id` is a sub-agent of `ancestor`, at any depth.
pub(crate) fn is_below(ancestor: &str, id: &str) -> bool {
    path_from(ancestor, id).is_some()
}

fn path_from<'a>(ancestor: &str, id: &'a str) -> Option<&'a str> {
    id.strip_prefix(ancestor)?.strip_prefix('/')
}
