//! Streams the arguments of a call while its JSON is generated.

use std::sync::Arc;

use cantus_core::{
    Call, Spec,
    model::{Delta, Deltas},
};

use super::{calls::head, text::Detokenizer};

/// Takes the bytes of `{"name": …, "arguments": …}`, and sends only those of the arguments.
pub(super) struct ArgumentStream<'a> {
    deltas: &'a Deltas,
    skills: &'a [Arc<Spec>],
    /// The call's place among the reply's calls.
    index: usize,
    detokenizer: Detokenizer,
    name: Option<&'a str>,
    /// The call's text so far, and once `name` is known only what follows its head.
    text: String,
    sent: usize,
}

impl<'a> ArgumentStream<'a> {
    pub(super) fn new(deltas: &'a Deltas, skills: &'a [Arc<Spec>], index: usize) -> Self {
        let detokenizer = Detokenizer::default();
        Self { deltas, skills, index, detokenizer, name: None, text: String::new(), sent: 0 }
    }

    /// Starts again, for another attempt at the call.
    pub(super) fn restart(&mut self) {
        *self = Self::new(self.deltas, self.skills, self.index);
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.text.extend(self.detokenizer.push(bytes));
        if self.name.is_none()
            && let Some(skill) = self.skills.iter().find(|it| self.text.starts_with(&head(it)))
        {
            self.text.drain(..head(skill).len());
            self.name = Some(&skill.name);
        }
        // A brace at the end may be the call's own, so it waits for what follows.
        let known = self.text.strip_suffix('}').unwrap_or(&self.text);
        if let Some(name) = self.name.filter(|_| known.len() > self.sent) {
            self.deltas.send(Delta::arguments(self.index, name, self.sent, &known[self.sent..]));
            self.sent = known.len();
        }
    }

    /// Sends the arguments in one piece, unless what has been sent is just that.
    pub(super) fn finish(&self, call: &Call) {
        if self.text[..self.sent] != call.arguments {
            self.deltas.send(Delta::arguments(self.index, &call.name, 0, &call.arguments));
        }
    }
}
