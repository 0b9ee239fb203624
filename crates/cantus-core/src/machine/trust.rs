//! What a run has been told, and which of it came from untrusted sources.

use std::collections::BTreeSet;

use super::{Machine, Tree, is_below, prompts, sub_agent_id};
use crate::{
    CallResult, Part,
    event::{Event, EventKind},
    trust::{Evidence, Transcript},
};

/// An approver is shown the start of so many of the latest untrusted results.
const MAX_SHOWN: usize = 8;
const MAX_SHOWN_BYTES: usize = 2_000;

impl Tree {
    /// What the calls of `run` are checked against.
    pub(crate) fn evidence(&self, run: &str) -> Evidence {
        Evidence {
            transcripts: self.lineage(run).map(Machine::transcript).collect(),
            untrusted: self.get(run).map(|machine| machine.untrusted.clone()).unwrap_or_default(),
        }
    }

    /// Marks the result of the call that `kind` ends in `run`, if an agent with untrusted text was
    /// behind it.
    pub(super) fn mark_untrusted(&self, run: &str, kind: &mut EventKind) {
        if let EventKind::CallEnded { result, .. } = kind
            && !self.sub_agents.is_empty()
            && result.is_from_skill()
        {
            let call = sub_agent_id(run, &result.id);
            let mut below =
                self.sub_agents.iter().filter(|(id, _)| **id == call || is_below(&call, id));
            result.untrusted |= below.any(|(_, machine)| !machine.untrusted.is_empty());
        }
    }

    /// The machine for a sub-agent's first event. Its request may repeat what its caller has read.
    pub(super) fn inheriting(&self, started: &Event, mut machine: Machine) -> Machine {
        let caller = started.parent.as_ref().and_then(|parent| self.get(parent));
        machine.untrusted.extend(caller.into_iter().flat_map(|it| it.untrusted.iter().cloned()));
        machine
    }

    /// The untrusted results that have reached `machine`, oldest first, as an approver sees them.
    pub(super) fn untrusted_results(&self, machine: &Machine) -> Vec<CallResult> {
        if machine.untrusted.is_empty() {
            return Vec::new();
        }
        let messages = self.lineage(machine.id()).flat_map(|it| it.history.messages.iter().rev());
        let results =
            messages.flat_map(|message| Vec::from_iter(message.results()).into_iter().rev());
        let start_of = |result: &CallResult| {
            let mut text = result.text();
            text.truncate(text.floor_char_boundary(MAX_SHOWN_BYTES));
            let (id, name) = (result.id.clone(), result.name.clone());
            CallResult { id, name, parts: vec![Part::Text(text)], ..*result }
        };
        let mut shown =
            Vec::from_iter(results.filter(|it| it.untrusted).take(MAX_SHOWN).map(start_of));
        if shown.is_empty() {
            shown.extend(machine.untrusted.iter().map(|skill| prompts::out_of_view(skill)));
        }
        shown.reverse();
        shown
    }
}

impl Machine {
    fn transcript(&self) -> Transcript {
        let note = self.settings_of(self.steps).and_then(|settings| settings.note.as_ref());
        let system = &self.setup.system;
        Transcript {
            system: note
                .map_or_else(|| system.clone(), |it| prompts::followed_by(system, it).into()),
            messages: self.history.messages.clone(),
            is_delegated: self.setup.call.is_some(),
        }
    }

    /// The skills whose untrusted text has reached this run, or an earlier one of its conversation.
    pub(crate) fn untrusted(&self) -> &BTreeSet<String> {
        &self.untrusted
    }
}
