//! What a run has been told, and which of it came from untrusted sources.

use std::collections::BTreeSet;

use super::{Machine, Tree, is_below, prompts, sub_agent_id};
use crate::{
    Call, CallResult, Message, Part,
    event::{Event, EventKind},
    knowledge::{SEARCH, block},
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
        let latest_first = |message: &Message| {
            let passages = block::with_question(message).filter(|passage| passage.untrusted);
            let passages = passages.map(|it| shown("", SEARCH, format!("{it}\n{}", it.text)));
            let results =
                message.results().filter(|result| result.untrusted).map(|result| CallResult {
                    failure: result.failure,
                    ..shown(&result.id, &result.name, text_with_files(result))
                });
            Vec::from_iter(passages.chain(results)).into_iter().rev()
        };
        let mut results = Vec::from_iter(messages.flat_map(latest_first).take(MAX_SHOWN));
        if results.is_empty() {
            let skills = machine.untrusted.iter();
            results.extend(skills.map(|skill| shown("", skill, prompts::OUT_OF_VIEW.into())));
        }
        results.reverse();
        results
    }
}

/// The start of an untrusted `text`, as the result of the call `id` to `skill`.
fn shown(id: &str, skill: &str, mut text: String) -> CallResult {
    text.truncate(text.floor_char_boundary(MAX_SHOWN_BYTES));
    CallResult { untrusted: true, ..CallResult::ok(&Call::new(id, skill, ""), [Part::Text(text)]) }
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

/// A model reads a text file as it does any text.
fn text_with_files(result: &CallResult) -> String {
    let files = result.parts.iter().filter_map(|part| {
        if let crate::Part::Attachment(file) = part { file.text() } else { None }
    });
    files.fold(result.text(), |text, file| text + "\n" + &file)
}
