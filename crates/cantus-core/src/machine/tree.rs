use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Machine, OutOfOrder};
use crate::event::{CheckedCall, Decision, Event, EventKind, Outcome};

/// The machines of a run and of its sub-agents that are still at work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tree {
    /// The run's own.
    pub root: Machine,
    /// Its sub-agents', at any depth, by their runs' ids.
    pub sub_agents: BTreeMap<Arc<str>, Machine>,
}

/// The id of the run that answers the call `call` of the run `parent`.
pub fn sub_agent_id(parent: &str, call: &str) -> Arc<str> {
    format!("{parent}/{call}").into()
}

impl Tree {
    /// The machines after a run's first event.
    ///
    /// # Errors
    /// If that is not `Started`.
    pub fn new(started: &Event) -> Result<Self, OutOfOrder> {
        Ok(Self { root: Machine::new(started)?, sub_agents: BTreeMap::new() })
    }

    /// The machines after all of `events`.
    ///
    /// # Errors
    /// If there are none, or one cannot follow the ones before it.
    pub fn of(events: &[Event]) -> Result<Self, OutOfOrder> {
        let (first, rest) = events.split_first().ok_or(OutOfOrder("there are none"))?;
        let mut tree = Self::new(first)?;
        rest.iter().try_for_each(|event| tree.apply(event))?;
        Ok(tree)
    }

    /// Takes in the next event of the run or of a sub-agent.
    ///
    /// # Errors
    /// If it cannot follow the ones before it.
    pub fn apply(&mut self, event: &Event) -> Result<(), OutOfOrder> {
        match self.get_mut(&event.run) {
            Some(machine) => machine.apply(event)?,
            None => self.adopt(event)?,
        }
        self.drop_ended(event);
        Ok(())
    }

    /// Has the machine of the run `run` [record](Machine::record) what happened at `time`.
    ///
    /// # Errors
    /// If there is no such run, or this answers nothing that its machine asked for.
    pub fn record(&mut self, run: &str, kind: EventKind, time: u64) -> Result<Event, OutOfOrder> {
        let machine = self.get_mut(run).ok_or(OutOfOrder("it belongs to another run"))?;
        machine.record(kind, time).inspect(|event| self.drop_ended(event))
    }

    fn drop_ended(&mut self, event: &Event) {
        if let EventKind::CallEnded { result, .. } = &event.kind
            && !self.sub_agents.is_empty()
        {
            let ended = sub_agent_id(&event.run, &result.id);
            self.sub_agents.retain(|id, _| *id != ended && path_from(&ended, id).is_none());
        }
    }

    fn adopt(&mut self, started: &Event) -> Result<(), OutOfOrder> {
        let has_parent = |parent: &Arc<str>| {
            self.get(parent).is_some() && path_from(parent, &started.run).is_some()
        };
        if !started.parent.as_ref().is_some_and(has_parent) {
            return Err(OutOfOrder("it belongs to another run"));
        }
        self.sub_agents.insert(started.run.clone(), Machine::new(started)?);
        Ok(())
    }

    /// The machine of the run `id`.
    pub fn get(&self, id: &str) -> Option<&Machine> {
        if **self.root.id() == *id { Some(&self.root) } else { self.sub_agents.get(id) }
    }

    /// The machine of the run `id`.
    pub fn get_mut(&mut self, id: &str) -> Option<&mut Machine> {
        if **self.root.id() == *id { Some(&mut self.root) } else { self.sub_agents.get_mut(id) }
    }

    /// The calls that wait for a decision. A sub-agent's ids start with those of the calls that
    /// lead to it.
    pub fn pending(&self) -> Vec<CheckedCall> {
        let mut pending = self.root.pending();
        for (id, machine) in &self.sub_agents {
            let path = path_from(self.root.id(), id).unwrap_or_default();
            let nest =
                |call: CheckedCall| CheckedCall { id: format!("{path}/{}", call.id), ..call };
            pending.extend(machine.pending().into_iter().map(nest));
        }
        pending
    }

    /// What to record for `decisions` on [pending](Self::pending) calls, each with its run.
    ///
    /// # Errors
    /// If one is for a call that waits for none.
    pub fn decide(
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
                Decision::Stop(reason) => Some(Machine::stop(Outcome::Stopped(reason.clone()))),
                _ => None,
            };
            decided
                .push((sub_agent_id(root, path), EventKind::Decided { id: id.into(), decision }));
            decided.extend(stop.map(|stop| (root.clone(), stop)));
        }
        Ok(decided)
    }
}

fn path_from<'a>(ancestor: &str, id: &'a str) -> Option<&'a str> {
    id.strip_prefix(ancestor)?.strip_prefix('/')
}
