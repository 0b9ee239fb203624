//! Calls as protobuf, with bytes written out here. `cantus-tests` has those made by `protoc`.

use std::collections::BTreeMap;

use cantus_core::{CallError, Param, Skill};
use expect_test::expect;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{echo, from_schema, outcome, types::*};

fn search() -> Skill {
    Skill::builder("search_book")
        .description("Search the\ncatalogue.")
        .param(Param::new("topic").with_description("A subject."))
        .param(Param::new("n").with_default(5).with_max(100))
        .param(Param::new("speed").with_field(7))
        .param("sizes")
        .param("ids")
        .build(
            async |topic: String, n: u32, speed: Option<Speed>, sizes: Vec<Size>, ids: Vec<i32>| {
                json!([topic, n, speed, sizes, ids])
            },
        )
        .unwrap()
}

#[test]
fn generated_proto() {
    expect![[r#"
        syntax = "proto3";

        package cantus.search_book;

        // Search the
        // catalogue.
        message Arguments {
          // A subject.
          // Required: a string.
          optional string topic = 1;
          // Default 5: an integer from 0 to 100.
          optional uint32 n = 2;
          // Optional: one of "express", "none", "standard".
          optional Speed speed = 7;
          // Required: a list (each an object with "width", "h").
          repeated Sizes sizes = 3;
          // Required: a list (each an integer from -2147483648 to 2147483647).
          repeated int32 ids = 4;
        }

        message Sizes {
          // Required: an integer from 0 to 255.
          optional uint32 width = 1;
          // Default 1: an integer from 0 to 255.
          optional uint32 h = 2;
        }

        enum Speed {
          SPEED_UNSPECIFIED = 0;
          SPEED_EXPRESS = 1;
          SPEED_NONE = 2;
          SPEED_STANDARD = 3;
        }
    "#]]
    .assert_eq(&search().proto().unwrap());
}

#[test]
fn defaults_constraints_and_errors_are_those_of_json() {
    let calls: [(&[u8], Result<Value, &str>); 16] = [
        (b"\x0a\x01a", Ok(json!(["a", 5, null, [], []]))),
        (b"\x38\x01\x10\x00\x0a\x00", Ok(json!(["", 0, "express", [], []]))),
        (b"\x0a\x00\x38\x00", Ok(json!(["", 5, null, [], []]))),
        (
            b"\x0a\x00\x1a\x02\x08\x02\x22\x02\x01\x02",
            Ok(json!(["", 5, null, [{"width": 2, "h": 1}], [1, 2]])),
        ),
        (b"\x20\x01\x0a\x00\x22\x01\x02\x20\x03", Ok(json!(["", 5, null, [], [1, 2, 3]]))),
        (b"\x0a\x01a\x0a\x01a", Ok(json!(["a", 5, null, [], []]))),
        (b"", Err("missing topic")),
        (b"\x10\x65\x1a\x00", Err("value n, missing sizes[0].width, missing topic")),
        (b"\x0a\x00\x10\x81\x80\x80\x80\x10", Err("value n")),
        (b"\x0a\x00\x38\x09", Err("value speed")),
        (b"\x0a\x00\x48\x01", Err("unknown #9")),
        (b"\x08\x01", Err("type topic")),
        (b"\x0a\x01a\x0a\x01b", Err("syntax")),
        (b"\x0a\x05a", Err("syntax")),
        (b"\x0a\x01\xff", Err("syntax")),
        (b"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", Err("syntax")),
    ];
    for (bytes, expected) in calls {
        assert_eq!(
            outcome(search().check_protobuf(bytes)),
            expected.map_err(str::to_owned),
            "{bytes:x?}"
        );
    }
    assert_eq!(
        search().check_protobuf(b"\x0a\x01a\x10\x65").unwrap_err(),
        search().check(r#"{"topic":"a","n":101,"sizes":[],"ids":[]}"#).unwrap_err()
    );
    let arguments = json!({ "topic": "a", "n": 5, "speed": null, "sizes": [], "ids": [] });
    assert_eq!(search().check_protobuf(b"\x0a\x01a").unwrap().arguments(), arguments);
}

types! {
    struct Mixed {
        text: String,
        ratio: f64,
        flag: bool,
        speed: Speed,
        ids: Vec<u32>,
        tags: Vec<String>,
    }
}

/// A skill from a schema has no quick path, so it shows what the walk makes of the same bytes.
#[test]
fn the_quick_path_and_the_walk_agree() {
    let trees = b"\x0a\x0a\x08\x01\x12\x02\x08\x02\x12\x02\x08\x03\x0a\x02\x08\x04";
    let mixed = b"\x0a\x1d\x0a\x03\xe9\x96\x80\x11\0\0\0\0\0\0\x04\x40\x18\x01\x20\x02\
                  \x2a\x02\x01\x02\x32\x02ab\x32\x01c";
    let mut rng = fastrand::Rng::with_seed(4);
    for (typed, valid) in [(echo::<Vec<Tree>>(), &trees[..]), (echo::<Mixed>(), mixed)] {
        let (loose, mut passed) = (from_schema(typed.spec().args_schema.clone()).unwrap(), 0);
        for _ in 0..5000 {
            let mut bytes = valid.to_vec();
            for _ in 0..rng.usize(..3) {
                let (at, byte) = (rng.usize(..bytes.len()), rng.u8(..) >> rng.u32(..6));
                bytes[at] = byte;
            }
            let received = outcome(typed.check_protobuf(&bytes));
            assert_eq!(received, outcome(loose.check_protobuf(&bytes)), "{bytes:x?}");
            passed += usize::from(received.is_ok());
        }
        assert!((1000..4000).contains(&passed), "{passed}");
    }
}

#[test]
fn a_float_gains_no_digits_in_a_loose_value() {
    let skill = Skill::builder("f").param(Param::of::<f32>("x")).build(async |x: Value| x).unwrap();
    assert_eq!(outcome(skill.check_protobuf(b"\x0d\xcd\xcc\xcc\x3d")), Ok(json!(0.1)));
}

#[test]
fn size_and_nesting_are_limited() {
    let mut bytes = b"\x08\x01".to_vec();
    for _ in 0..2000 {
        let length = [bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8];
        bytes = [b"\x08\x01\x12", &length[..], &bytes].concat();
    }
    bytes.drain(..2);
    bytes[0] = 0x0a;
    let error = echo::<Tree>().check_protobuf(&bytes).unwrap_err().to_string();
    assert!(error.contains("at most 100 levels"), "{error}");
    let error = search().check_protobuf(&vec![0; 100_000_000]).unwrap_err().to_string();
    assert!(error.contains("at most 8388608 bytes"), "{error}");
}

#[test]
fn a_type_with_no_protobuf_form_is_named() {
    let skills = [
        (echo::<Vec<Figure>>(), "`x` is a union"),
        (echo::<Plain>(), "`x.pair` is a tuple"),
        (echo::<BTreeMap<String, Value>>(), "`x` is any JSON value"),
        (echo::<i128>(), "`x` is a 128-bit integer"),
    ];
    for (skill, reason) in skills {
        let error = skill.proto().unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("`echo` cannot be used: {reason}, which has no protobuf form")
        );
        assert_eq!(skill.check_protobuf(b"").unwrap_err(), CallError::Unusable(error.into()));
    }
    let pinned = |name| Param::new(name).with_field(1);
    let clash =
        Skill::builder("f").param(pinned("a")).param(pinned("b")).build(|a: u8, b: u8| a + b);
    assert!(clash.unwrap().proto().unwrap_err().to_string().contains("number 1 of `b` is taken"));
}
