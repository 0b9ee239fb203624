//! What a model is told when its arguments are refused.

use cantus_core::{CallError, FaultKind, Param, Skill};
use expect_test::expect;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{echo, types::*};

fn message(skill: &Skill, raw: &str) -> String {
    skill.check(raw).unwrap_err().to_string()
}

#[test]
fn one_error_lists_every_fault_with_suggestions() {
    let skill = Skill::builder("order")
        .param("topic")
        .param(Param::new("count").with_min(1).with_max(100))
        .param("speed")
        .param(Param::new("sizes").with_max_length(2))
        .param("lang")
        .build(|_: String, _: i64, _: Speed, _: Vec<Size>, _: Option<String>| ())
        .unwrap();
    let raw = r#"{"topik":"a","count":101,"speed":"expres","sizes":[{"width":"wide"}],"language":1,"zzz":1}"#;
    expect![[r#"
        invalid arguments: 7 faults
        - `topik`: unknown key, expected only "topic", "count", "speed", "sizes", "lang"; did you mean "topic"?
        - `count`: expected an integer from 1 to 100, got 101
        - `speed`: expected one of "express", "none", "standard", got "expres"; did you mean "express"?
        - `sizes[0].width`: expected an integer from 0 to 255, got "wide"
        - `language`: unknown key, expected only "topic", "count", "speed", "sizes", "lang"; did you mean "lang"?
        - `zzz`: unknown key, expected only "topic", "count", "speed", "sizes", "lang"
        - `topic`: missing, expected a string"#]].assert_eq(&message(&skill, raw));

    let Err(CallError::Args(error)) = skill.check(raw) else { panic!() };
    assert_eq!((error.kind(), error.path()), (FaultKind::Unknown, "topik"));
    let fault = &error.faults()[1];
    assert_eq!((&*fault.expected, &*fault.found), ("an integer from 1 to 100", "101"));
}

#[test]
fn syntax_errors_say_where() {
    let skill = echo::<Vec<u8>>();
    let messages = ["{\"x\":[1", "{\"x\":[1 2]}", "{x:1}", "{\"x\":1,\"x\":2}", "{}{}", "[]"];
    expect![[r#"
        invalid arguments: expected valid JSON with `,` or `]`, got the end of the text, which may have been cut off
        invalid arguments: expected valid JSON with `,` or `]`, got "2]}"
        invalid arguments: expected valid JSON with a key in quotes, got "x:1}"
        invalid arguments: expected one value for the key "x", got both 1 and 2
        invalid arguments: expected valid JSON with nothing after the one JSON value, got "{}"
        invalid arguments: expected an object with "x", got []"#]].assert_eq(&messages.map(|raw| message(&skill, raw)).join("\n"));
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "u32")]
struct Even(u32);

impl TryFrom<u32> for Even {
    type Error = &'static str;

    fn try_from(number: u32) -> Result<Self, Self::Error> {
        if number.is_multiple_of(2) { Ok(Self(number)) } else { Err("it must be even") }
    }
}

#[test]
fn a_types_own_error_comes_alone_with_its_path() {
    assert_eq!(
        message(&echo::<Vec<Even>>(), r#"{"x":[2,"3",5]}"#),
        "invalid arguments: `x[1]`: expected a valid value (it must be even), got 3"
    );
}

#[test]
fn a_message_stays_short_and_inert_whatever_came() {
    let long = "科\u{1b}".repeat(10_000);
    let raw = serde_json::json!({ "x": [&long], &long: 1 }).to_string();
    let text = message(&echo::<Vec<u8>>(), &raw);
    assert!(text.len() < 1000 && !text.contains('\u{1b}'), "{text}");

    let raw = format!(r#"{{"x":[{}]}}"#, "true,".repeat(250));
    assert!(message(&echo::<Vec<u8>>(), &raw).ends_with("got true\n- and 150 more"));
}
