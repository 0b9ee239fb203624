//! Streams the arguments of a reply's calls.

use cantus_core::{Call, model::Delta};

/// What has been streamed of each call in one attempt, by the call's place in the reply.
#[derive(Default)]
pub(crate) struct StreamedArguments(Vec<StreamedCall>);

#[derive(Default)]
struct StreamedCall {
    name: String,
    arguments: String,
    sent: usize,
}

impl StreamedArguments {
    /// Adds `piece` to a call, and gives what to send. Nothing is sent until the call has a name.
    pub(crate) fn extend(&mut self, index: usize, name: &str, piece: &str) -> Option<Delta> {
        let call = self.call(index);
        call.arguments.push_str(piece);
        if call.name != name {
            (call.name, call.sent) = (name.to_owned(), 0);
        }
        let (offset, text) = (call.sent, &call.arguments[call.sent..]);
        if name.is_empty() || text.is_empty() {
            return None;
        }
        call.sent = call.arguments.len();
        Some(Delta::arguments(index, name, offset, text))
    }

    /// What makes the pieces add up to the `finished` call: the rest, or all of it again.
    pub(crate) fn complete(&mut self, index: usize, finished: &Call) -> Option<Delta> {
        let call = self.call(index);
        let rest = finished.arguments.strip_prefix(&call.arguments).unwrap_or_else(|| {
            *call = StreamedCall::default();
            &finished.arguments
        });
        self.extend(index, &finished.name, rest)
    }

    fn call(&mut self, index: usize) -> &mut StreamedCall {
        if self.0.len() <= index {
            self.0.resize_with(index + 1, StreamedCall::default);
        }
        &mut self.0[index]
    }
}
