//! The schema that a skill shows, and schemas that come at run time.

use cantus_core::Skill;
use serde_json::{Value, json};

use super::{check_lines, echo, from_schema, outcome, types::*};

fn with_x(schema: Value) -> Skill {
    from_schema(json!({ "type": "object", "properties": { "x": schema }, "required": ["x"] }))
        .unwrap()
}

fn shown(skill: &Skill) -> &Value {
    &skill.spec().args_schema["properties"]["x"]
}

#[test]
fn every_property_is_an_object_with_standard_formats_and_its_bounds() {
    assert_eq!(shown(&echo::<Value>()), &json!({}));
    assert_eq!(shown(&echo::<Vec<Value>>()), &json!({ "type": "array", "items": {} }));
    assert_eq!(shown(&echo::<f64>()), &json!({ "type": "number" }));
    assert_eq!(
        shown(&echo::<u32>()),
        &json!({ "type": "integer", "minimum": 0, "maximum": u32::MAX })
    );
    assert_eq!(
        shown(&echo::<std::net::Ipv4Addr>()),
        &json!({ "type": "string", "format": "ipv4" })
    );
    let nullable = json!({ "anyOf": [{ "type": "boolean" }, { "type": "null" }] });
    assert_eq!(shown(&echo::<Option<bool>>()), &nullable);
    assert_eq!(shown(&with_x(json!({ "type": "boolean", "nullable": true }))), &nullable);
}

#[test]
fn the_root_is_an_object_with_properties() {
    let open = json!({ "type": "object", "properties": {}, "additionalProperties": true });
    for schema in [json!({}), json!(true), json!({ "type": "object" })] {
        let skill = from_schema(schema).unwrap();
        assert_eq!(skill.spec().args_schema, open);
        assert_eq!(outcome(skill.check(r#"{"a":1}"#)), Ok(json!({ "a": 1 })));
        assert_eq!(outcome(skill.check("[1]")), Err("type".into()));
    }
    let error = from_schema(json!({ "type": "string" })).unwrap_err();
    assert_eq!(error.to_string(), "`echo` cannot be used: its schema must describe an object");
}

#[test]
fn a_root_union_is_folded_and_still_enforced() {
    let properties = json!({ "id": { "type": "integer" }, "url": { "type": "string" } });
    let either = json!([{ "required": ["id"] }, { "required": ["url"] }]);
    let skill = from_schema(json!({ "properties": properties, "oneOf": either })).unwrap();
    let folded =
        json!({ "type": "object", "properties": properties, "additionalProperties": false });
    assert_eq!(skill.spec().args_schema, folded);
    assert_eq!(outcome(skill.check(r#"{"id":"1"}"#)), Ok(json!({ "id": 1 })));
    assert_eq!(outcome(skill.check(r#"{"id":"1","url":"u"}"#)), Ok(json!({ "id": 1, "url": "u" })));
    assert_eq!(outcome(skill.check("{}")), Err("missing id".into()));
}

#[test]
fn an_approver_sees_the_defaults_that_a_server_will_apply() {
    let skill = from_schema(json!({ "properties": { "all": { "default": true } } })).unwrap();
    let skill = skill.forwarding().needs_approval_if(|arguments| arguments["all"] == true);
    assert!(skill.check("{}").unwrap().needs_approval());
    assert_eq!(outcome(skill.check("{}")), Ok(json!({})));
}

#[test]
fn inlining_stops_on_a_cycle() {
    let schema = echo::<(Size, Tree)>().spec().args_schema.clone();
    let elements = &schema["properties"]["x"]["prefixItems"];
    assert_eq!(
        (&elements[0]["type"], &elements[1]),
        (&json!("object"), &json!({ "$ref": "#/$defs/Tree" }))
    );
    assert_eq!(schema["$defs"].as_object().unwrap().keys().collect::<Vec<_>>(), ["Tree"]);

    let node = json!({ "properties": { "next": { "$ref": "#/definitions/%E7%AF%80" }, "n": { "type": "integer" } } });
    let x = json!({ "x": { "$ref": "#/definitions/%E7%AF%80" } });
    let skill = from_schema(json!({ "properties": x, "definitions": { "節": node } })).unwrap();
    check_lines(&skill, r#"{"next":{"next":{"n":"1"}}} => {"next":{"next":{"n":1}}}"#);
}

#[test]
fn a_schema_that_cannot_be_followed_is_refused_by_name() {
    let mut bomb = json!({ "0": { "type": "string" } });
    for level in 1..40 {
        let below = json!({ "$ref": format!("#/$defs/{}", level - 1) });
        bomb[level.to_string()] = json!({ "properties": { "a": below, "b": below } });
    }
    let refusals = [
        (json!({ "$ref": "https://example.invalid/a.json" }), "remote `$ref`"),
        (json!({ "$ref": "#/nowhere" }), "points at nothing"),
        (json!({ "$ref": "#/properties/x" }), "a `$ref` is itself"),
        (json!({ "$ref": "#/$defs/39" }), "over 100000 parts"),
        (json!({ "type": "text" }), "unknown type"),
        (json!({ "pattern": "(" }), "is not valid"),
        (json!({ "maximum": 3, "default": 4 }), "the default of `x` is refused"),
        (json!(7), "is not a schema"),
        (json!({ "properties": "#" }), r##"`properties` must be an object, not "#""##),
        (json!({ "maximum": "20" }), r#"`maximum` must be a number, not "20""#),
        (json!({ "required": "id" }), "`required` must be an array of names"),
        (json!({ "maxLength": -1 }), "`maxLength` must be a whole number"),
        (json!({ "anyOf": { "type": "string" } }), "`anyOf` must be an array"),
    ];
    for (x, reason) in refusals {
        let error = from_schema(json!({ "properties": { "x": x }, "$defs": bomb })).unwrap_err();
        assert!(error.name() == "echo" && error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn a_schema_as_other_languages_write_it_reads_like_a_clean_one() {
    let pairs = [
        (json!({ "type": "object", "properties": [] }), json!({ "properties": {} })),
        (
            json!({ "type": "object", "properties": null, "required": null }),
            json!({ "type": "object" }),
        ),
        (json!({ "type": "array", "items": null, "maxItems": null }), json!({ "type": "array" })),
        (json!({ "type": null, "description": null, "examples": {} }), json!({})),
    ];
    for (written, clean) in pairs {
        assert_eq!(shown(&with_x(written)), shown(&with_x(clean)));
    }
    assert_eq!(shown(&with_x(json!({ "const": null }))), &json!({ "type": "null" }));
}

#[test]
fn whatever_a_keyword_holds_the_schema_shown_is_valid() {
    let keywords = "type enum const format properties patternProperties required propertyNames \
        additionalProperties unevaluatedProperties minProperties maxProperties items prefixItems \
        additionalItems minItems maxItems uniqueItems minLength maxLength pattern minimum maximum \
        exclusiveMinimum exclusiveMaximum multipleOf $ref allOf anyOf oneOf nullable description \
        examples deprecated";
    let values = json!([null, true, -1, 0, 1.5, 2, "a", [], [1], ["a"], [{}], {}, { "a": 1 }]);
    let mut accepted = 0;
    for keyword in keywords.split(' ') {
        for value in values.as_array().unwrap() {
            let odd = json!({ keyword: value });
            for schema in [json!({ "properties": { "x": odd } }), odd] {
                let Ok(skill) = from_schema(schema.clone()) else { continue };
                let shown = &skill.spec().args_schema;
                assert!(jsonschema::meta::is_valid(shown), "{schema} shows as {shown}");
                accepted += 1;
            }
        }
    }
    assert!(accepted > 200, "{accepted}");
}

#[test]
fn keywords_of_every_draft_are_enforced() {
    let cases = [
        (
            json!({ "type": "integer", "exclusiveMinimum": 0, "multipleOf": 5 }),
            "\"5\" => 5\n0 => ! value x\n7 => ! value x",
        ),
        (
            json!({ "type": "number", "maximum": 1, "exclusiveMaximum": true }),
            "0.5 => 0.5\n1 => ! value x",
        ),
        (json!({ "multipleOf": 0.1 }), "0.3 => 0.3\n0.35 => ! value x"),
        (json!({ "type": "number" }), "9007199254740993 => 9007199254740993"),
        (
            json!({ "enum": [1, "a", null] }),
            "\"1\" => 1\n\"A\" => \"a\"\nnull => null\n2 => ! value x",
        ),
        (json!({ "enum": ["ab", "AB"] }), "\"AB\" => \"AB\"\n\"Ab\" => ! value x"),
        (json!({ "type": ["integer", "string"] }), "\"1\" => \"1\"\n1.0 => 1"),
        (
            json!({ "allOf": [{ "type": "integer", "minimum": 1 }, { "minimum": 3 }] }),
            "2 => ! value x",
        ),
        (
            json!({ "items": [{ "type": "boolean" }], "additionalItems": false }),
            "[1] => [true]\n[1, 1] => ! value x[1]",
        ),
        (json!({ "pattern": r"^\d+$" }), "12 => \"12\"\n\"１２\" => ! value x"),
        (json!({ "pattern": r"^[^[\]]+$" }), "\"a\" => \"a\"\n\"a[\" => ! value x"),
        (json!({ "pattern": r"^{\p{L}{2}}$" }), "\"{門a}\" => \"{門a}\"\n\"門a\" => ! value x"),
        (json!({ "pattern": "^[a-z&&[^e]]$" }), "\"a\" => \"a\"\n\"e\" => ! value x"),
        (json!({ "pattern": "^[[:alpha:]]$" }), "\"a\" => \"a\"\n\":\" => ! value x"),
        (json!({ "pattern": r"^\p{L}{1,100000}$" }), "\"a\" => \"a\""),
        (json!({ "pattern": r"(?<q>.)\k<q>" }), "\"aa\" => \"aa\""),
        (json!({ "type": "string", "pattern": "^(?!a)" }), "\"a\" => \"a\""),
        (
            json!({ "type": "object", "propertyNames": { "maxLength": 1 } }),
            "{\"ab\":1} => ! unknown x.ab",
        ),
        (json!({ "type": "object", "minProperties": 1 }), "{} => ! value x"),
        (
            json!({ "required": ["a"] }),
            "{\"a\":1,\"b\":2} => {\"a\":1,\"b\":2}\n{} => ! missing x.a",
        ),
        (
            json!({ "properties": { "a": { "type": "string", "default": null } } }),
            "{\"a\":null} => {}",
        ),
    ];
    for (schema, lines) in cases {
        check_lines(&with_x(schema), lines);
    }
}
