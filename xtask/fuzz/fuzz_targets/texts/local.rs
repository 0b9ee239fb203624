//! The local model's replies in each format, and the checks of its guided calls.

#[path = "../../../../crates/cantus-local/src/chat/call_reader.rs"]
mod call_reader;
#[path = "../../../../crates/cantus-local/src/chat/calls.rs"]
mod calls;
#[path = "../../../../crates/cantus-local/src/chat/guided/clauses.rs"]
mod clauses;
#[path = "../../../../crates/cantus-local/src/chat/format.rs"]
mod format;
#[path = "../../../../crates/cantus-local/src/chat/guided/grounding.rs"]
mod grounding;
#[path = "../../../../crates/cantus-local/src/chat/native.rs"]
mod native;
#[path = "../../../../crates/cantus-local/src/chat/schema.rs"]
mod schema;
#[path = "../../../../crates/cantus-local/src/chat/text.rs"]
mod text;
#[path = "../../../../crates/cantus-local/src/chat/thinking.rs"]
mod thinking;

use std::sync::{Arc, LazyLock, Mutex};

use cantus_core::{
    Access, Call, Message, Part, Role, Spec,
    model::{Delta, Deltas, Reply, Request},
};
use serde_json::{Value, json};

use self::{format::CallFormat, prompt::Prompt, text::Detokenizer, thinking::ThoughtMarkers};
use crate::local_model::{Error, Grammar, InferenceSession, SPECIAL, Vocabulary};

/// What makes a template one of each format.
const TEMPLATES: [&str; 5] = [
    "tools <tool_call> <think> <response>",
    "tools <|tool_call|>",
    r#"tools ipython "parameters": "#,
    "tools [TOOL_CALLS]",
    "tools [TOOL_CALLS] [ARGS]",
];

/// One's name ends the other's.
static SKILLS: LazyLock<[Arc<Spec>; 2]> = LazyLock::new(|| {
    let schema =
        json!({"type": "object", "properties": {"to": {}, "note": {}}, "required": ["to"]});
    ["pay", "repay"].map(|name| {
        let mut spec = Spec::new(name, "", schema.clone());
        spec.access = Access::ReadOnly;
        Arc::new(spec)
    })
});

struct Chat {
    vocabulary: Vocabulary,
    thought_markers: Option<ThoughtMarkers>,
}

impl Chat {
    fn writing(bytes: &[u8], size: usize, template: &str) -> (Self, InferenceSession) {
        let (vocabulary, script) = Vocabulary::of(bytes, size);
        let thought_markers = ThoughtMarkers::detect(template, &vocabulary);
        (Self { vocabulary, thought_markers }, InferenceSession::new(script))
    }

    fn start_turn(&self, _: &mut InferenceSession, _: Prompt) -> Result<Vec<u32>, Error> {
        Ok(Vec::new())
    }

    fn schema_grammar(&self, _: impl Fn(schema::Enforce) -> String) -> Result<Grammar, Error> {
        Ok(Grammar)
    }
}

mod prompt {
    pub(super) struct Prompt<'a> {
        pub(super) preamble: &'a [super::Value],
        pub(super) turns: &'a [super::Value],
        pub(super) tools: &'a [super::Value],
        pub(super) thinks: bool,
    }
}

mod exchange {
    pub(super) fn arguments(call: &super::Call) -> serde_json::Map<String, super::Value> {
        serde_json::from_str(&call.arguments).unwrap_or_default()
    }
}

mod odds {
    pub(super) trait Odds {
        fn value_log_prob(
            &mut self,
            _: &str,
            _: &super::Call,
            _: &str,
        ) -> Result<f32, super::Error> {
            Ok(-9.0)
        }
    }

    impl Odds for () {}
}

fn recalled(_: &Message) -> String {
    String::new()
}

fn build_reply(parts: Vec<Part>, _: bool) -> Reply {
    Reply::new(parts)
}

/// The reply of a model that writes `bytes`, `size` to a token. What it streams adds up to it.
fn reply(bytes: &[u8], size: usize, template: &str) -> Option<Reply> {
    let (chat, mut session) = Chat::writing(bytes, size, template);
    // Some inputs are thoughts from their start, until the budget ends them.
    session.settings.thinking = if bytes.starts_with(b"?") { 16 } else { 0 };
    let format = CallFormat::detect(template, &chat.vocabulary).unwrap();
    let mut request = Request::new([]);
    request.skills = SKILLS.to_vec().into();
    let streamed = Arc::new(Mutex::new((String::new(), Vec::<String>::new())));
    let watched = streamed.clone();
    let deltas = Deltas::new(move |delta| match (delta, &mut *watched.lock().unwrap()) {
        (Delta::Text(piece), (text, _)) => *text += &piece,
        (Delta::Arguments { index, offset, text, .. }, (_, calls)) => {
            calls.resize(index + 1, String::new());
            calls[index].replace_range(offset.., &text);
        }
        _ => {}
    });
    let reply = native::reply(&chat, &format, &mut session, &request, &deltas).ok()?;
    let (text, calls) = &*streamed.lock().unwrap();
    let texts = reply.parts.iter().map(|it| if let Part::Text(text) = it { &**text } else { "" });
    assert_eq!(*text, String::from_iter(texts));
    assert!(reply.calls().map(|call| &call.arguments).eq(calls));
    Some(reply)
}

pub(crate) fn fuzz_bytes(bytes: &[u8]) {
    let size = 1 + bytes.len() % 7;
    for template in TEMPLATES {
        reply(bytes, size, template);
    }

    let (mut detokenizer, whole) = (Detokenizer::default(), [bytes, b"."].concat());
    let pieces = whole.chunks(size).filter_map(|piece| detokenizer.push(piece));
    assert_eq!(String::from_iter(pieces), String::from_utf8_lossy(&whole).trim());

    // A marker that is spelled out ends the text, wherever the tokens are cut.
    let (chat, mut session) = Chat::writing(bytes, size, "");
    let whole = chat.vocabulary.decode(&Vocabulary::of(bytes, size).1);
    let (mut tokens, mut streamed) = (Vec::new(), Vec::new());
    let mut stream = |piece: &[u8]| streamed.extend(piece);
    chat.generate_until(&mut session, &mut tokens, &["[/THINK]"], usize::MAX, &mut stream).unwrap();
    assert_eq!(Some(&*String::from_utf8_lossy(&streamed)), whole.split("[/THINK]").next());
    assert_eq!(
        chat.vocabulary.decode(&tokens),
        whole.split_inclusive("[/THINK]").next().unwrap_or("")
    );
}

pub(crate) fn fuzz(text: &str) {
    // Calls read back as each format writes them.
    let calls = ["repay", "pay"].map(|it| Call::new("", it, json!({ "to": text }).to_string()));
    let turn = native::to_json(&[Message::new(Role::Assistant, calls.clone().map(Part::Call))]);
    let vocabulary = Vocabulary::of(b"", 1).0;
    for template in TEMPLATES.iter().filter(|_| !SPECIAL.iter().any(|it| text.contains(it))) {
        let format = CallFormat::detect(template, &vocabulary).unwrap();
        let written = &format.fit_to_template(turn.clone(), false)[0]["content"];
        let reply = reply(written.as_str().unwrap().as_bytes(), 5, template).unwrap();
        // Llama's turn ends with its first call.
        let count = if format.is_opener_optional { 1 } else { 2 };
        assert!(reply.calls().eq(&calls[..count]));
    }

    // The first line is a value, and the rest is what the user asked.
    let (value, question) = text.split_once('\n').unwrap_or(("", text));
    clauses::has_condition(question);
    for clause in clauses::split(question, &[value]) {
        assert!(!clause.is_empty() && question.contains(clause));
    }
    let value = serde_json::from_str(value).unwrap_or_else(|_| Value::from(value));
    let request = &Request::new([Message::user(question)]);
    let mut call = Call::new("", "pay", json!({ "to": value }).to_string());
    let grounding = grounding::Grounding { request, question, is_doubtful: false };
    grounding.check(&mut (), &SKILLS[0], &mut call).unwrap();
}
