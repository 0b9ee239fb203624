//! What a schema's keywords hold a model to, and what the user is told of the rest.

use std::net::Ipv4Addr;

use super::*;

fn taking(x: Value) -> Skill {
    from_schema(json!({ "type": "object", "properties": { "x": x } })).unwrap()
}

#[test]
fn a_type_that_refuses_a_string_names_its_format() {
    let error = echo::<Ipv4Addr>().check(r#"{"x":"10.1"}"#).unwrap_err().to_string();
    assert!(error.contains(r#"the `ipv4` format, such as "192.0.2.1""#), "{error}");
}

#[test]
fn an_object_with_no_properties_takes_any_unless_it_is_the_parameters() {
    let empty = json!({ "type": "object", "properties": {} });
    check_lines(&taking(empty.clone()), r#"{"page":2} => {"page":2}"#);
    check_lines(&from_schema(empty).unwrap(), "1 => ! unknown x");
}

#[test]
fn a_key_stands_for_the_number_that_it_spells() {
    let map =
        taking(json!({ "type": "object", "propertyNames": { "type": "integer", "enum": [1, 2] } }));
    check_lines(&map, r#"{"1":true} => {"1":true}"#);
    assert!(map.check(r#"{"x":{"3":true}}"#).is_err());
}

#[test]
fn a_reference_finds_an_anchor_or_an_id_in_the_document() {
    for (name, reference) in [
        (json!({ "$anchor": "n" }), "#n"),
        (json!({ "$id": "https://example.com/n" }), "https://example.com/n"),
    ] {
        let mut small = name;
        (small["type"], small["maximum"]) = ("integer".into(), 9.into());
        let schema =
            json!({ "properties": { "x": { "$ref": reference } }, "$defs": { "small": small } });
        check_lines(&from_schema(schema).unwrap(), "9 => 9\n10 => ! value x");
    }
}

#[test]
fn a_keyword_that_is_not_enforced_is_named() {
    for (x, keywords) in [
        (json!({ "type": "array", "unevaluatedItems": false }), "unevaluatedItems"),
        (json!({ "oneOf": [{ "type": "integer" }, { "type": "number" }] }), "oneOf"),
        (json!({ "oneOf": [{ "type": "integer" }, { "type": "string" }] }), ""),
        (
            json!({ "patternProperties": { "^a": { "minimum": 1 }, "b$": { "maximum": 2 } } }),
            "patternProperties",
        ),
        (
            json!({ "allOf": [{ "properties": { "a": {} } }], "additionalProperties": false }),
            "additionalProperties",
        ),
    ] {
        assert_eq!(String::from_iter(taking(x).unchecked_keywords()), keywords);
    }
}

#[test]
fn a_result_keeps_the_digits_of_a_wide_integer() {
    let count = Skill::builder("count").build(async || 25_000_000_000_000_000_001_u128).unwrap();
    assert_eq!(outcome(count.check("{}")).unwrap(), "25000000000000000001");
}
