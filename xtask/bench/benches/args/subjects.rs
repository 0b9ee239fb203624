//! The skills under test, the calls that they get, and the same arguments as plain structs.

#![expect(dead_code, reason = "arguments are parsed, and never used")]

use std::hint::black_box;

use cantus::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

pub(crate) struct Subject {
    pub(crate) name: &'static str,
    pub(crate) skill: Skill,
    pub(crate) clean: &'static str,
    /// The same call as text that needs coercion, and as protobuf. These subjects have targets.
    pub(crate) others: Option<(&'static str, &'static [u8])>,
    pub(crate) from_text: fn(&str),
    pub(crate) from_value: fn(Value),
}

fn subject<T: DeserializeOwned>(name: &'static str, skill: Skill, clean: &'static str) -> Subject {
    Subject {
        name,
        skill,
        clean,
        others: None,
        from_text: |text| drop(black_box(serde_json::from_str::<T>(text).unwrap())),
        from_value: |value| drop(black_box(serde_json::from_value::<T>(value).unwrap())),
    }
}

pub(crate) fn all() -> [Subject; 5] {
    let search = r#"{"topic":"science fiction","n":3,"lang":"en"}"#;
    let order = r#"{"order":{"id":"K-41","weight_kg":2.5,"address":{"city":"Fernwick","zip":"04120"}},"speed":"express"}"#;
    [
        Subject {
            others: Some((
                r#"{"topic":"science fiction","n":"3","lang":"en"}"#,
                b"\x0a\x0fscience fiction\x10\x03\x1a\x02en",
            )),
            ..subject::<SearchBook>("search_book", search_book::skill(), search)
        },
        Subject {
            others: Some((
                r#"{"order":{"id":"K-41","weight_kg":"2.5","address":{"city":"Fernwick","zip":"04120"}},"speed":"express"}"#,
                b"\x0a\x22\x0a\x04K-41\x11\0\0\0\0\0\0\x04\x40\x1a\x11\x0a\x08Fernwick\x12\x0504120\x10\x02",
            )),
            ..subject::<Ship>("ship", ship::skill(), order)
        },
        subject::<One<String>>("pattern", isbn::skill(), r#"{"x":"978-0441013593"}"#),
        subject::<One<Figure>>("union", draw::skill(), r#"{"x":{"kind":"Circle","radius":2.5}}"#),
        subject::<One<Stop>>("flatten", visit::skill(), r#"{"x":{"day":3,"city":"Fernwick","zip":"04120"}}"#),
    ]
}

#[skill]
fn search_book(topic: String, #[arg(default = 5)] n: u32, lang: Option<String>) {
    black_box((topic, n, lang));
}

#[derive(Deserialize)]
struct SearchBook {
    topic: String,
    #[serde(default = "five")]
    n: u32,
    lang: Option<String>,
}

fn five() -> u32 {
    5
}

#[skill]
fn ship(order: Order, #[arg(default)] speed: Speed) {
    black_box((order, speed));
}

#[derive(Deserialize)]
struct Ship {
    order: Order,
    #[serde(default)]
    speed: Speed,
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    id: String,
    weight_kg: f64,
    address: Address,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Address {
    city: String,
    zip: String,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Speed {
    #[default]
    Standard,
    Express,
}

#[derive(Deserialize)]
struct One<T> {
    x: T,
}

#[skill]
fn isbn(#[arg(pattern = r"^97[89]-\d{10}$")] x: String) {
    black_box(x);
}

#[skill]
fn draw(x: Figure) {
    black_box(x);
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Figure {
    Square { side: f64 },
    Circle { radius: f64 },
}

#[skill]
fn visit(x: Stop) {
    black_box(x);
}

#[derive(Deserialize, JsonSchema)]
struct Stop {
    day: u8,
    #[serde(flatten)]
    address: Address,
}
