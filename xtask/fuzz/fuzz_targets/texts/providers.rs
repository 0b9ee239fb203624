//! Thoughts and calls that a server left in the text.

#[path = "../../../../crates/cantus-providers/src/json.rs"]
pub(crate) mod json;
#[path = "../../../../crates/cantus-providers/src/openai/chat/local_servers.rs"]
mod local_servers;
#[path = "../../../../crates/cantus-providers/src/thought.rs"]
mod thought;

use cantus_core::{
    Part,
    model::{Reply, Request},
};

pub(crate) struct ProviderTurn<'a> {
    model: &'a str,
    request: &'a Request,
    tools: &'a [&'a str],
}

impl ProviderTurn<'_> {
    fn skill_name(&self, sent: &str) -> Option<&str> {
        self.tools.iter().copied().find(|&name| name == sent)
    }

    fn complete_arguments(&self, _: &Reply) {}
}

pub(crate) fn fuzz(text: &str) {
    // A thought that is never opened is known only if its end is in the first piece.
    for text in [text, &format!("<think>{text}")] {
        let mut splitter = thought::ThoughtSplitter::default();
        let mut cut: (String, String) =
            text.split_inclusive(|_| true).map(|piece| splitter.push(piece)).unzip();
        cut.extend([splitter.end()]);
        let is_unopened = text.contains("</think>") && !text.trim_start().starts_with("<think>");
        assert!(thought::answer_in(text) == cut.1 || is_unopened);
    }

    // A reply is all calls, or stays as it was.
    let turn = ProviderTurn { model: "", request: &Request::new([]), tools: &["pay"] };
    let written = Reply::new([Part::Text(text.into())]);
    let mut reply = written.clone();
    local_servers::find_leaked_calls(&mut reply, &turn, true);
    assert!(reply == written || (1..=reply.calls().count()).contains(&reply.parts.len()));
}
