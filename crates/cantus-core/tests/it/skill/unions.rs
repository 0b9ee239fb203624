//! Enums with data, tagged and untagged.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{check, echo, types::*};

#[test]
fn tagged_enums() {
    check::<Figure>(
        r#"
        {"radius":"2","kind":"CIRCLE"} => {"kind":"circle","radius":2.0}
        "{'kind':'rect','width':'3'}" => {"kind":"rect","width":3,"h":1}
        {"kind":"point","radius":1} => ! unknown x.radius
        {"kind":"circle"} => ! missing x.radius
        {"kind":"oval"} => ! value x.kind
        {"radius":1} => ! missing x.kind
        "#,
    );
    check::<Step>(r#"{"op":"wait","with":"3"} => {"op":"Wait","with":3}"#);
    check::<Command>(
        r#"
        "halt" => "Halt"
        {"Move":{"by":"-1"}} => {"Move":{"by":-1}}
        {"Say":1} => {"Say":"1"}
        {"Move":{"by":200}} => ! value x.Move.by
        {"Jump":1} => ! unknown x.Jump
        "jump" => ! value x
        "#,
    );
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Loose {
    Flag(bool),
    Count(u8),
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Shadowed {
    Short { a: u8 },
    Long { a: u8, b: u8 },
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
enum Amount {
    Many(Vec<u8>),
    Float(f64),
    Whole(u64),
}

#[test]
fn untagged_enums() {
    check::<Target>(
        r#"
        "7" => 7
        {"name":7} => {"name":"7"}
        {"row":"1","column":2} => {"row":1,"column":2}
        {"row":1} => ! missing x.column
        {"name":"a","row":1} => ! unknown x.row
        true => ! type x
        "#,
    );
    check::<Loose>("1 => 1\n\"2\" => 2\n\"yes\" => true\n\"1\" => ! type x");
    // serde would build `Short` and lose `b`.
    check::<Shadowed>("{\"a\":1} => {\"a\":1}\n{\"a\":1,\"b\":2} => ! unknown x.b");
    // Likewise it would build `Float`, and lose the last digit.
    check::<Amount>("\"5\" => 5.0\n\"[5]\" => [5]\n9007199254740993 => ! type x");
}

types! {
    #[serde(untagged)]
    enum Post {
        Letter { #[schemars(range(max = 2))] kilos: u8 },
        Parcel { kilos: u8, insured: bool },
    }

    #[serde(untagged)]
    enum Weight {
        Small { n: i8, sign: char, at: [u8; 1] },
        Large { n: i64, sign: String, at: Vec<u8>, unit: String },
    }

    #[serde(untagged)]
    enum Filter {
        Equals { field: String, value: i64 },
        All(Vec<Filter>),
    }

    #[serde(untagged)]
    enum Lookup {
        Page { page: u8 },
        Search { text: String, #[serde(default)] page: u8 },
    }

    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Tag {
        #[serde(default)]
        rank: u8,
    }
}

#[test]
fn a_constraint_does_not_keep_serde_from_the_earlier_variant() {
    check::<Post>(r#"{"kilos":50,"insured":true} => ! value x.kilos, unknown x.insured"#);
}

#[test]
fn the_bounds_of_a_type_keep_serde_from_the_earlier_variant() {
    for rest in [
        r#""n":128,"sign":"+","at":[1]"#,
        r#""n":1,"sign":"","at":[1]"#,
        r#""n":1,"sign":"+","at":[]"#,
    ] {
        check::<Weight>(&format!(r#"{{{rest},"unit":"g"}} => {{{rest},"unit":"g"}}"#));
    }
    check::<Weight>(r#"{"n":-128,"sign":"+","at":[1],"unit":"g"} => ! unknown x.unit"#);
}

#[test]
fn a_fault_in_a_recursive_union_is_named() {
    check::<Filter>(
        r#"
        {"field":"a"} => ! missing x.value
        [[{"field":"a","value":"b"}]] => ! type x[0][0].value
        true => ! type x
        "#,
    );
}

#[test]
fn a_wrong_word_is_answered_with_all_that_the_union_takes() {
    let error = echo::<Command>().check(r#"{"x":"Move"}"#).unwrap_err().to_string();
    assert!(error.contains(r#"expected "Halt", or an object with "Move", or"#), "{error}");
}

#[test]
fn defaults_never_hide_the_arguments_from_an_approver() {
    let lookup = echo::<Lookup>().check(r#"{"x":{"text":"a"}}"#).unwrap();
    assert_eq!(lookup.arguments(), json!({ "x": { "text": "a", "page": 0 } }));
    let tags = echo::<BTreeSet<Tag>>().check(r#"{"x":[{},{"rank":0}]}"#).unwrap();
    assert_eq!(tags.arguments(), json!({ "x": [{}, { "rank": 0 }] }));
}
