//! Gives each input to our own parsers: lenient JSON, the quick JSON reader, protobuf, JSON Schema,
//! growing JSON, doc comments and server-sent events. `CONTRIBUTING.md` has the command.

#![no_main]
#![allow(dead_code, reason = "only a part of each included module is used")]

#[path = "../../../crates/cantus-macros/src/docs.rs"]
mod docs;
#[path = "../../../crates/cantus-macros/src/errors.rs"]
mod errors;
#[path = "../../../crates/cantus-macros/src/options.rs"]
mod options;
#[path = "../../../crates/cantus-providers/src/transport/sse.rs"]
mod sse;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
    task::{self, Poll, Waker},
};

use cantus_core::{CallError, Checked, Context, Param, PartialJson, Skill, Spec, parse_param};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Record {
    s: Option<String>,
    i: Option<i64>,
    f: Option<f64>,
    b: Option<bool>,
    e: Option<Letter>,
    m: Option<BTreeMap<String, u8>>,
    #[serde(default)]
    r: Vec<Record>,
    #[serde(default)]
    n: Vec<u32>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
enum Letter {
    A,
    B,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Union {
    Tagged(Tagged),
    Pair((u8, bool)),
    Number(f32),
    List(Vec<Union>),
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(tag = "t")]
enum Tagged {
    A,
    B { s: BTreeSet<i8> },
}

fn typed<T: Serialize + for<'de> Deserialize<'de> + JsonSchema + Send + 'static>() -> Skill {
    Skill::builder("f").param(Param::new("x")).build(async |x: T| x).unwrap()
}

fn loose(schema: Value) -> Option<Skill> {
    let echo = async |arguments, _| Ok::<Value, String>(arguments);
    Skill::from_schema(Spec::new("f", "", schema), echo).ok()
}

static RECORD: LazyLock<Skill> = LazyLock::new(typed::<Record>);
static UNION: LazyLock<Skill> = LazyLock::new(typed::<Union>);
static ANY: LazyLock<Skill> = LazyLock::new(typed::<Value>);
static WALKED: LazyLock<Skill> =
    LazyLock::new(|| loose(RECORD.spec().args_schema.clone()).unwrap());

/// What the skill gives, if the call passes. libFuzzer stops at any panic, even one that is caught.
fn received(checked: Result<Checked<'_>, CallError>) -> Option<Value> {
    let checked = checked.map_err(|error| error.to_string()).ok()?;
    assert!(checked.arguments().is_object());
    let run = std::pin::pin!(checked.run(Context::new(), None));
    match run.poll(&mut task::Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output.unwrap().into_value()),
        Poll::Pending => unreachable!("these skills never wait"),
    }
}

fn arguments(text: &str) {
    let call = format!(r#"{{"x":{text}}}"#);
    received(RECORD.check(text));
    received(UNION.check(&call));
    let quoted = json!({ "x": text }).to_string();
    assert!(parse_param::<Record>(text).is_ok() || received(RECORD.check(&quoted)).is_none());
    // The quick reader gives up at a code fence, and the walk must give the same answer.
    assert_eq!(received(RECORD.check(&call)), received(RECORD.check(&format!("```{call}```"))));
    if let Some(ours) = received(ANY.clone().strict().check(&call)) {
        assert_eq!(json!({ "x": ours }), serde_json::from_str::<Value>(&call).unwrap());
    }
}

fn protobuf(bytes: &[u8]) {
    let [quick, walked] = [&*RECORD, &*WALKED].map(|skill| skill.check_protobuf(bytes));
    let signed = |call: &Checked<'_>| call.arguments()["x"]["i"].clone();
    if let (Ok(quick), Ok(walked)) = (&quick, &walked) {
        assert_eq!(signed(quick), signed(walked));
    }
    assert_eq!(received(quick).is_some(), received(walked).is_some());
}

/// The text is a schema, and then a call for it on the next line.
fn schema(text: &str) {
    let (schema, call) = text.split_once('\n').unwrap_or((text, ""));
    let Some(skill) = serde_json::from_str(schema).ok().and_then(loose) else { return };
    assert!(skill.spec().args_schema["properties"].is_object());
    received(skill.check(call));
    if skill.proto().is_ok() {
        received(skill.check_protobuf(call.as_bytes()));
    }
}

/// JSON gives the same value whole as a character at a time, and the one that serde_json gives.
fn growing_json(text: &str) {
    let (mut whole, mut cut) = (PartialJson::new(), PartialJson::new());
    whole.push(text);
    text.split_inclusive(|_| true).for_each(|piece| cut.push(piece));
    assert_eq!(whole.value(), cut.value());
    let is_shallow = text.matches(['[', '{']).count() <= 100;
    if let Some(theirs) = serde_json::from_str::<Value>(text).ok().filter(|_| is_shallow) {
        whole.push("\n");
        assert_eq!(*whole.value(), theirs);
    }
}

fn doc_comment(text: &str) {
    let mut attributes = text.split('|').map(|doc| syn::parse_quote!(#[doc = #doc])).collect();
    docs::read(&mut attributes, &["a", "returns"]);
}

/// A stream gives the same events whole as a byte at a time.
fn event_stream(bytes: &[u8]) {
    let [whole, cut] = [bytes.len().max(1), 1].map(|size| {
        let mut reader = sse::Events::default();
        let events: Vec<_> = bytes.chunks(size).flat_map(|chunk| reader.push(chunk)).collect();
        (events, reader.end())
    });
    assert_eq!(whole, cut);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    event_stream(bytes);
    protobuf(bytes);
    if let Ok(text) = str::from_utf8(bytes) {
        arguments(text);
        schema(text);
        growing_json(text);
        doc_comment(text);
    }
});
