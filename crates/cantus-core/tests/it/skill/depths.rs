//! A rule that holds for a parameter holds wherever its type is nested.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{check_lines, echo, from_schema, types::*};

types! {
    struct Field<T> {
        #[serde(rename = "值")]
        value: T,
    }

    struct Newtype<T>(T);

    struct Flattened<T> {
        #[serde(flatten)]
        field: Field<T>,
    }

    #[serde(tag = "kind")]
    enum Internal<T> {
        Empty,
        Full { value: T },
    }

    #[serde(tag = "kind", content = "value")]
    enum Adjacent<T> {
        Empty,
        Full(T),
    }

    enum External<T> {
        Empty,
        Full(T),
    }

    #[serde(untagged)]
    enum Untagged<T> {
        Other { other: bool },
        Full { value: T },
    }

    struct Chain<T> {
        next: Option<Box<Chain<T>>>,
        values: Vec<T>,
    }

    /// A place for a `T` in each kind of container.
    enum Place<T> {
        Field(Field<T>),
        Newtype(Newtype<T>),
        Flattened(Flattened<T>),
        Internal(Internal<T>),
        Adjacent(Adjacent<T>),
        External(External<T>),
        Untagged(Untagged<T>),
        Chain(Chain<T>),
        Tuple(bool, T),
        Map(BTreeMap<String, T>),
    }
}

/// The JSON of each [`Place`] with `_` for its `T`, and the path to that.
const PLACES: [(&str, &str); 10] = [
    (r#"{"Field":{"值":_}}"#, "Field.值"),
    (r#"{"Newtype":_}"#, "Newtype"),
    (r#"{"Flattened":{"值":_}}"#, "Flattened.值"),
    (r#"{"Internal":{"value":_,"kind":"Full"}}"#, "Internal.value"),
    (r#"{"Adjacent":{"value":_,"kind":"Full"}}"#, "Adjacent.value"),
    (r#"{"External":{"Full":_}}"#, "External.Full"),
    (r#"{"Untagged":{"value":_}}"#, "Untagged.value"),
    (r#"{"Chain":{"values":[],"next":{"next":null,"values":[_]}}}"#, "Chain.next.values[0]"),
    (r#"{"Tuple":[true,_]}"#, "Tuple[1]"),
    (r#"{"Map":{"key":_}}"#, "Map.key"),
];

/// Checks each line for a `T` in every place, in a typed skill and in one built from its schema.
#[track_caller]
fn everywhere<T: DeserializeOwned + Serialize + JsonSchema + Send + 'static>(lines: &str) {
    let typed = echo::<Place<T>>();
    let loose = from_schema(typed.spec().args_schema.clone()).unwrap();
    for (json, path) in PLACES {
        for (sent, expected) in lines.lines().filter_map(|line| line.trim().split_once(" => ")) {
            let expected = match expected.starts_with('!') {
                true => expected.replace(" x", &format!(" x.{path}")),
                false => json.replace('_', expected),
            };
            let line = format!("{} => {expected}", json.replace('_', sent));
            check_lines(&typed, &line);
            check_lines(&loose, &line);
        }
    }
}

#[test]
fn numbers() {
    everywhere::<u64>(
        r#"
        "２４" => 24
        "3.0" => 3
        40.0 => 40
        "9007199254740995" => 9007199254740995
        3.7 => ! type x
        "1,000" => ! type x
        true => ! type x
        "" => ! type x
        null => ! type x
        -2 => ! value x
        "#,
    );
    everywhere::<Meters>(
        r#"
        "0.75" => 0.75
        9000 => 9000.0
        "9000.5" => ! value x
        "NaN" => ! type x
        "2.5 lb" => ! type x
        "#,
    );
}

#[test]
fn options() {
    everywhere::<Option<bool>>(
        r#"
        "True" => true
        0 => false
        "null" => null
        "" => null
        None => null
        "perhaps" => ! type x
        "#,
    );
    everywhere::<Option<String>>(
        r#"
        12345 => "12345"
        "007" => "007"
        "None" => "None"
        "" => ""
        "{\"a\": [1,]}" => "{\"a\": [1,]}"
        {"name":"tides"} => ! type x
        "#,
    );
}

#[test]
fn lists_objects_and_enums() {
    everywhere::<Vec<Speed>>(
        r#"
        "EXPRESS" => ["express"]
        "['Standard',]" => ["standard"]
        "standard, express" => ! value x
        ["express","overnight"] => ! value x[1]
        "#,
    );
    everywhere::<Size>(
        r#"
        "{\"width\":\"2\"}" => {"width":2,"h":1}
        {"width":2,"width":2,"h":null} => {"width":2,"h":1}
        "2 by 3" => ! type x
        [2,3] => ! type x
        {"depth":1} => ! unknown x.depth, missing x.width
        "#,
    );
}
