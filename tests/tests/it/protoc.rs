//! Calls encoded by the real `protoc`, from our own `.proto` files.

use std::{collections::BTreeMap, fs, process::Command};

use cantus::{CallError, prelude::*};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The bytes that `protoc` makes of a call in protobuf's text format.
fn encode(skill: &Skill, text: &str) -> Vec<u8> {
    let protoc = xtask::conda_install("protoc", &["libprotobuf"]).unwrap().join("protoc");
    let folder = tempfile::tempdir().unwrap();
    let proto = skill.proto().unwrap();
    fs::write(folder.path().join("skill.proto"), &proto).unwrap();
    fs::write(folder.path().join("call.txt"), text).unwrap();
    let output = Command::new(protoc)
        .current_dir(folder.path())
        .args([&format!("--encode=cantus.{}.Arguments", skill.name()), "skill.proto"])
        .stdin(fs::File::open(folder.path().join("call.txt")).unwrap())
        .output()
        .unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{complaints}\n{proto}");
    output.stdout
}

async fn call(skill: &Skill, bytes: &[u8]) -> Result<Value, CallError> {
    let registry = Registry::new();
    registry.register(skill.clone()).unwrap();
    registry.call_protobuf(skill.name(), bytes).await
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Speed {
    Standard,
    NextDay,
    #[serde(rename = "特快")]
    Express,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Parcel {
    #[schemars(extend("x-protobuf-field" = 300))]
    weight_kg: f64,
    #[serde(rename = "易碎")]
    fragile: Option<bool>,
    inside: Vec<Parcel>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Awkward {
    message: u64,
    offsets: Vec<i32>,
    ratio: f32,
    speeds: Vec<Speed>,
    grid: Vec<Vec<u8>>,
    gaps: Vec<Option<String>>,
    stock: BTreeMap<u32, Vec<String>>,
    stock_entry: BTreeMap<String, Speed>,
    empty: Option<Vec<u8>>,
    absent: Option<Vec<u8>>,
}

fn ship() -> Skill {
    Skill::builder("ship")
        .description("Ship a parcel.\r\n*/ message {")
        .param("parcel")
        .param(Param::new("speed").with_default(Speed::Standard))
        .param(Param::new("days").with_default(3).with_min(1).with_max(30))
        .build(|parcel: Parcel, speed: Speed, days: i64| json!([parcel, speed, days]))
        .unwrap()
}

#[tokio::test]
#[ignore = "installs protoc"]
async fn defaults_constraints_and_errors_match_json() {
    let skill = ship();
    let calls = [
        ("parcel { weight_kg: 0 }", r#"{"parcel":{"inside":[],"weightKg":0}}"#),
        (
            "parcel { weight_kg: 2.5 inside { weight_kg: 1 field: false } } speed: SPEED_VALUE days: 30",
            r#"{"parcel":{"weightKg":2.5,"inside":[{"weightKg":1,"易碎":false,"inside":[]}]},
                "speed":"特快","days":30}"#,
        ),
        ("parcel { } days: -1", r#"{"parcel":{"inside":[]},"days":-1}"#),
        ("parcel { weight_kg: nan }", r#"{"parcel":{"inside":[],"weightKg":"NaN"}}"#),
        ("speed: SPEED_NEXT_DAY", r#"{"speed":"next-day"}"#),
    ];
    let registry = Registry::new();
    registry.register(skill.clone()).unwrap();
    for (index, (text, json)) in calls.into_iter().enumerate() {
        let result = call(&skill, &encode(&skill, text)).await;
        assert_eq!(result, registry.call("ship", json).await, "{text}");
        assert_eq!(result.is_ok(), index < 2, "{text}");
    }
}

#[tokio::test]
#[ignore = "installs protoc"]
async fn lists_maps_and_odd_names_come_through() {
    let skill = Skill::builder("echo").param("x").build(|x: Awkward| x).unwrap();
    let text = r#"x {
        message: 18446744073709551615 offsets: [-1, 0, 300] ratio: 0.5 speeds: [SPEEDS_NEXT_DAY]
        grid { value: [1, 2] } grid { } gaps { } gaps { value: "" }
        stock { key: "7" value { value: "科幻" } } stock { key: "8" }
        stock_entry { key: "" value: STOCK_ENTRY_VALUE_STANDARD } empty { }
    }"#;
    let expected = json!({
        "message": u64::MAX, "offsets": [-1, 0, 300], "ratio": 0.5, "speeds": ["next-day"],
        "grid": [[1, 2], []], "gaps": [null, ""], "stock": { "7": ["科幻"], "8": [] },
        "stock_entry": { "": "standard" }, "empty": [], "absent": null,
    });
    assert_eq!(call(&skill, &encode(&skill, text)).await, Ok(expected));
}

#[tokio::test]
#[ignore = "installs protoc"]
async fn pinned_numbers_survive_a_reordering() {
    let (a, b) = (Param::new("a").with_field(1), Param::new("b").with_field(2));
    let builder = || Skill::builder("subtract");
    let before = builder().param(a.clone()).param(b.clone()).build(|a: i32, b: i32| a - b).unwrap();
    let after = builder().param(b).param(a).build(|b: i32, a: i32| a - b).unwrap();
    assert_eq!(call(&after, &encode(&before, "a: 5 b: 3")).await.unwrap(), 2);
}
