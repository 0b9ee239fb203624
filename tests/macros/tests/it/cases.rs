//! The model-written cases that draw the line between coercing and refusing.

use expect_test::expect_file;
use framework::{CallError, Spec, prelude::*};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Deserialize, Serialize, JsonSchema)]
struct Order {
    id: String,
    weight_kg: f64,
    address: Address,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Address {
    city: String,
    zip: String,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Speed {
    Standard,
    Express,
}

#[skill]
fn find_book(topic: String, #[arg(default = 5)] n: u32, lang: Option<String>) -> Value {
    json!({ "topic": topic, "n": n, "lang": lang })
}

#[skill]
fn fetch_data(#[arg(min = 1, max = 100)] page_size: i64) -> Value {
    json!({ "page_size": page_size })
}

#[skill]
fn set_alarm(enabled: bool, volume: f64, label: Option<String>, snooze: Option<u32>) -> Value {
    json!({ "enabled": enabled, "volume": volume, "label": label, "snooze": snooze })
}

#[skill]
fn tag_items(ids: Vec<u64>, #[arg(default = Vec::new())] tags: Vec<String>) -> Value {
    json!({ "ids": ids, "tags": tags })
}

#[skill]
fn ship(order: Order, #[arg(default = Speed::Standard)] speed: Speed) -> Value {
    json!({ "order": order, "speed": speed })
}

#[skill]
fn ping() -> Value {
    json!({})
}

fn skills() -> [Skill; 6] {
    let search_book = find_book::skill().with_name("search_book");
    [
        search_book,
        fetch_data::skill(),
        set_alarm::skill(),
        tag_items::skill(),
        ship::skill(),
        ping::skill(),
    ]
}

async fn pass_every_case(skills: [Skill; 6]) {
    let registry = Registry::new();
    for skill in skills {
        registry.register(skill).unwrap();
    }
    for line in include_str!("../../cases/arguments.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        let [name, input] = ["skill", "input"].map(|key| case[key].as_str().unwrap());
        match registry.call(name, input).await {
            Ok(received) => {
                assert_eq!(received, case["expect"], "{line}");
                assert_eq!(registry.check(name, input).unwrap().arguments(), received, "{line}");
            }
            Err(CallError::Args(error)) => {
                let found = json!({ "kind": error.kind().to_string(), "path": error.path() });
                assert_eq!(found, case["error"], "{line}\n{error}");
            }
            Err(other) => panic!("{line}\n{other}"),
        }
    }
}

#[tokio::test]
async fn typed_skills_pass() {
    pass_every_case(skills()).await;
}

#[tokio::test]
async fn skills_built_from_a_schema_pass() {
    let echo = |skill: Skill| {
        let run = async |arguments, _| Ok::<Value, String>(arguments);
        Skill::from_schema(Spec::clone(skill.spec()), run).unwrap()
    };
    pass_every_case(skills().map(echo)).await;
}

#[test]
fn generated_schemas() {
    let specs = skills().map(|skill| skill.spec_for_llm());
    let text = serde_json::to_string_pretty(&specs).unwrap();
    expect_file!["../../cases/specs.json"].assert_eq(&format!("{text}\n"));
}
