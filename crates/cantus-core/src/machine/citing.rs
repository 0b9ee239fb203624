//! The passages that a run is shown, and those that its answer cites.

use serde_json::Value;

use super::{ASKING, Action, Machine, Phase};
use crate::{
    event::EventKind,
    json::json_value,
    knowledge::{self, Passage, block, marks, retrieval},
};

impl Phase {
    /// What comes before an agent's first turn.
    pub(super) fn retrieving_if(has_knowledge: bool) -> Self {
        if has_knowledge { Self::Retrieving } else { ASKING }
    }
}

impl Machine {
    pub(super) fn retrieve(&self) -> Action {
        let queries = retrieval::queries(&self.history.messages[..=self.history.question]);
        Action::Retrieve { queries, last_number: self.last_number() }
    }

    pub(super) fn take_passages(&mut self, passages: &[Passage]) {
        if !passages.is_empty() {
            self.history.add_to_question(block::write(passages));
        }
        if passages.iter().any(|passage| passage.untrusted) {
            self.untrusted.insert(knowledge::SEARCH.to_owned());
        }
        self.phase = ASKING;
    }

    /// The highest number that a passage has been shown under, in this turn too.
    pub(super) fn last_number(&self) -> u32 {
        let turn = if let Phase::Calling(turn) = &self.phase { Some(turn) } else { None };
        let results = turn.map(|turn| turn.results_so_far());
        let shown = block::shown_in(self.history.messages.iter().chain(&results));
        shown.map(|passage| passage.number).max().unwrap_or(0)
    }

    fn shown_passages(&self) -> Vec<Passage> {
        block::shown_in(self.history.messages.iter()).collect()
    }

    pub(super) fn cite(&self, answer: &str) -> EventKind {
        // A list of numbers in a typed answer is no mark.
        let typed = self.setup.output.as_ref().map(|_| strings(&json_value(answer)));
        let (passages, made_up) =
            marks::cited(typed.as_deref().unwrap_or(answer), &self.shown_passages());
        EventKind::Cited { passages, made_up }
    }

    /// `answer` as it goes to memory, or to the agent that called this one.
    pub(crate) fn for_another_reader(&self, answer: &str) -> String {
        match self.setup.knowledge && self.setup.output.is_none() {
            true => marks::with_places(answer, &self.shown_passages()),
            false => answer.to_owned(),
        }
    }
}

fn strings(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(strings).collect(),
        Value::Object(fields) => fields.values().map(strings).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => String::new(),
    }
}
