//! The rules hold for every type and at every depth.

use std::collections::{BTreeMap, BTreeSet};

use cantus_core::{Param, Skill};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{check, check_lines, echo, outcome, types::*};

#[test]
fn integers() {
    check::<i64>(
        r#"
        " 12 " => 12
        "+007" => 7
        "－３" => -3
        1.2e3 => 1200
        -0 => 0
        "9007199254740993.0" => 9007199254740993
        -9223372036854775808 => -9223372036854775808
        9223372036854775808 => ! value x
        1e999999999999 => ! value x
        1e-999999999999 => ! type x
        1.00000000000000000001 => ! type x
        "0x10" => ! type x
        "1_000" => ! type x
        [1] => ! type x
        "#,
    );
    check::<u32>("4294967295 => 4294967295\n4294967296 => ! value x");
    check::<std::num::NonZeroI8>("\"1\" => 1\n0 => ! value x\n-129 => ! value x");
    let wide = Skill::builder("wide").param("x").build(async |x: u128| x.to_string()).unwrap();
    let most = u128::MAX.to_string();
    assert_eq!(outcome(wide.check(&format!(r#"{{"x":{most}}}"#))), Ok(json!(most)));
    assert_eq!(outcome(wide.check(&format!(r#"{{"x":{most}0}}"#))), Err("value x".into()));
}

#[test]
fn floats() {
    check::<f64>(
        r#"
        ".5" => 0.5
        "１．５" => 1.5
        "1e3" => 1000.0
        9007199254740992 => 9007199254740992.0
        9007199254740993 => ! type x
        1e999 => ! value x
        "inf" => ! type x
        "50%" => ! type x
        true => ! type x
        NaN => ! syntax
        "#,
    );
    check::<f32>("\"0.5\" => 0.5\n1e39 => ! value x\n16777217 => ! type x");
    check::<serde_json::Number>("1 => 1\n\"1.5\" => 1.5\n9007199254740993 => 9007199254740993");
}

#[test]
fn booleans_and_text() {
    check::<bool>("\"NO\" => false\n\"0\" => false\n1.0 => true\n2 => ! type x\n\"\" => ! type x");
    check::<String>(
        r#"
        -5 => "-5"
        123456789012345678901234567890 => "123456789012345678901234567890"
        2.50 => ! type x
        true => ! type x
        ["a"] => ! type x
        " a " => " a "
        'it\'s' => "it's"
        "\ud83d\ude00\u79d1" => "😀科"
        "\ud83d" => ! syntax
        "C:\data" => ! syntax
        "#,
    );
    check::<char>("7 => \"7\"\n\"科\" => \"科\"\n\"ab\" => ! value x");
    check::<Value>(
        "\"1\" => \"1\"\n{'a':[None]} => {\"a\":[null]}\n[18446744073709551617] => ! value x[0]",
    );
}

#[test]
fn null_words_apply_only_where_no_text_could_be_meant() {
    check::<Option<Vec<u8>>>("\"None\" => null\n\"\" => null\n\"3\" => [3]");
    check::<Option<Speed>>("\"None\" => \"none\"\n\"null\" => null");
    check::<Vec<Option<bool>>>(r#"["null", "yes"] => [null, true]"#);
    check::<Size>(
        r#"
        {"width":1,"h":null} => {"width":1,"h":1}
        {"width":1,"h":""} => {"width":1,"h":1}
        {"width":null} => ! type x.width
        "#,
    );
    let tags = Param::new("x").with_default(["new"]);
    let tags = Skill::builder("f").param(tags).build(async |x: Vec<String>| json!({ "x": x }));
    check_lines(&tags.unwrap(), "\"none\" => [\"none\"]\nnull => [\"new\"]");
    assert_eq!(outcome(echo::<Option<Value>>().check("")), Ok(json!({ "x": null })));
    assert_eq!(outcome(echo::<Value>().check("")), Err("missing x".into()));
}

#[test]
fn lists_tuples_and_maps() {
    check::<Vec<String>>(
        r#"
        "[draft] notes" => ["[draft] notes"]
        "['a', 'b']" => ["a", "b"]
        "[\"a\", \"b" => ! type x
        null => ! type x
        "#,
    );
    check::<Vec<u8>>("\"abc\" => ! type x\n\"[1, 300]\" => ! value x[1]");
    check::<Vec<Vec<u8>>>("5 => [[5]]\n[[1], 2, \"[3]\"] => [[1], [2], [3]]\n[1, 2] => ! type x");
    check::<Vec<Size>>("{\"width\":\"2\"} => [{\"width\":2,\"h\":1}]\n{} => ! missing x[0].width");
    check::<(u8, String)>(
        "[\"1\", 2] => [1, \"2\"]\n[1] => ! value x\n[1, \"a\", 2] => ! value x\n1 => ! type x",
    );
    check::<[u8; 2]>("[1, \"2\"] => [1, 2]\n[1, 2, 3] => ! value x");
    check::<BTreeSet<u8>>("[2, \"1\"] => [1, 2]\n[1, \"1\"] => ! value x[1]");
    check::<BTreeMap<String, u8>>(
        r#"
        {"a":"1","a":"1"} => {"a":1}
        {"a":1,"a":2} => ! syntax
        {"a":1,"\u0061":2} => ! syntax
        {"a":-1} => ! value x.a
        "#,
    );
    check::<BTreeMap<u8, bool>>("{\"1\":1} => {\"1\":true}\n{\"a\":true} => ! unknown x.a");
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Labelled {
    id: u8,
    #[serde(flatten)]
    labels: BTreeMap<String, bool>,
}

#[test]
fn flattened_newtype_and_recursive_types() {
    check::<Window>(
        r#"
        {"title":"門","width":"2","op":"stop"} => {"title":"門","width":2,"h":1,"op":"Stop"}
        {"title":"a","width":2,"op":"Stop","depth":1} => ! unknown x.depth
        {"title":"a1","height":2,"op":"Stop"} => ! value x.title, unknown x.height, missing x.width
        "#,
    );
    check::<Labelled>(
        "{\"id\":\"1\",\"a\":\"no\"} => {\"id\":1,\"a\":false}\n{\"id\":1,\"a\":5} => ! type x.a",
    );
    check::<Meters>("\"12\" => 12.0\n-1 => ! value x");
    check::<Tree>(
        r#"
        {"value":1,"children":{"value":"2"}} => {"value":1,"children":[{"value":2,"children":[]}]}
        {"value":1,"children":[{"value":1,"children":[{}]}]} => ! missing x.children[0].children[0].value
        "#,
    );
}

#[test]
fn wrapping_round_the_whole_text() {
    let skill = echo::<String>();
    let wrapped = [
        "\u{feff}{\"x\":\"a\\nb\"}\r\n",
        "```\n{\"x\":\"a\\nb\"}\n```",
        "```JSON{\"x\":\"a\\nb\"}```",
        "{\"x\":\"a\nb\"}",
    ];
    for raw in wrapped {
        assert_eq!(outcome(skill.check(raw)), Ok(json!({ "x": "a\nb" })), "{raw}");
    }
    for raw in ["{,}", "{\"x\":\"a\",,}", "Sure: {\"x\":\"a\"}", "\"{\\\"x\\\":\"", "{\"x\":01}"] {
        assert_eq!(outcome(skill.check(raw)), Err("syntax".into()), "{raw}");
    }
}

#[test]
fn each_coercion_is_recorded() {
    let recorded = |skill: Skill, raw| {
        let checked = skill.check(raw).unwrap();
        let lines =
            checked.coercions().iter().map(|c| format!("{}: {} -> {}", c.path, c.from, c.to));
        lines.collect::<Vec<_>>()
    };
    assert_eq!(
        recorded(echo::<Vec<Size>>(), r#"{"x":[{"width":"2","h":null}],}"#),
        [
            r#": {"x":[{"width":"2","h":null}],} -> {"x":[{"width":"2","h":null}]}"#,
            r#"x[0].width: "2" -> 2"#,
            "x[0].h: null -> 1",
        ]
    );
    assert_eq!(recorded(echo::<Target>(), r#"{"x":{"name":7}}"#), [r#"x.name: 7 -> "7""#]);
    assert_eq!(recorded(echo::<Figure>(), r#" {"x":{"kind":"circle","radius":1}} "#), [""; 0]);
}
