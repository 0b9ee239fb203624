//! Input past a limit is refused, on a thread with the default stack.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{echo, from_schema, outcome, types::Tree};

#[test]
fn size() {
    let call = |bytes: usize| format!(r#"{{"x":"{}"}}"#, "a".repeat(bytes - 8));
    assert!(echo::<String>().check(&call(8 << 20)).is_ok());
    for bytes in [(8 << 20) + 1, 100_000_000] {
        let error = echo::<String>().check(&call(bytes)).unwrap_err().to_string();
        assert!(error.ends_with(&format!("at most 8388608 bytes, got {bytes} bytes")), "{error}");
    }
}

#[test]
fn nesting() {
    let lists = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert!(echo::<Value>().check(&format!(r#"{{"x":{}}}"#, lists(99))).is_ok());
    let trees =
        |depth| format!("{}{}", r#"{"value":1,"children":["#.repeat(depth), "]}".repeat(depth));
    assert!(outcome(echo::<Tree>().check(&format!(r#"{{"x":{}}}"#, trees(49)))).is_ok());
    for x in [lists(100), lists(100_000), trees(50), trees(100_000)] {
        for skill in [echo::<Value>(), echo::<Tree>()] {
            let error = skill.check(&format!(r#"{{"x":{x}}}"#)).unwrap_err().to_string();
            assert!(error.contains("at most 100 levels"), "{error}");
        }
    }
    let in_a_string = json!({ "x": lists(100_000) }).to_string();
    assert_eq!(outcome(echo::<Vec<Value>>().check(&in_a_string)), Err("type x".into()));
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Nest {
    Leaf(u8),
    List(Vec<Nest>),
}

#[test]
fn a_recursive_union_does_not_wrap_a_value_for_ever() {
    let skill = echo::<Nest>();
    assert_eq!(outcome(skill.check(r#"{"x":[1,["2"]]}"#)), Ok(json!({ "x": [1, [2]] })));
    assert_eq!(outcome(skill.check(r#"{"x":"a"}"#)), Err("type x".into()));
    let deep = format!(r#"{{"x":{}"1"{}}}"#, "[".repeat(99), "]".repeat(99));
    assert!(outcome(skill.check(&deep)).is_ok());
}

#[test]
fn unions_that_multiply_their_readings_are_cut_off() {
    let branch = |last| {
        let properties = json!({ "x": { "$ref": "#" }, "y": { "type": last } });
        json!({ "type": "object", "properties": properties })
    };
    let skill = from_schema(json!({ "anyOf": [branch("null"), branch("boolean")] })).unwrap();
    let raw = format!("{}1{}", r#"{"x":"#.repeat(90), "}".repeat(90));
    let error = skill.check(&raw).unwrap_err().to_string();
    assert!(error.contains("too many possible readings"), "{error}");
}

#[test]
fn many_keys_pass() {
    let map: serde_json::Map<_, _> = (0..50_000).map(|n| (n.to_string(), json!("1"))).collect();
    let skill = echo::<std::collections::BTreeMap<String, u8>>();
    let raw = json!({ "x": map }).to_string();
    let checked = skill.check(&raw).unwrap();
    assert_eq!(
        (checked.arguments()["x"]["49999"].as_u64(), checked.coercions().len()),
        (Some(1), 1000)
    );
}
