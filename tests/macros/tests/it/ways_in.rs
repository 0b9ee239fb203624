//! The attribute, a passed function and a struct with state give equal skills.

use std::sync::atomic::{AtomicU32, Ordering};

use framework::{Output, prelude::*};
use serde_json::{Value, json};

use crate::call;

fn no_digits(topic: &str) -> Result<(), &'static str> {
    if topic.contains(char::is_numeric) { Err("a topic has no digits") } else { Ok(()) }
}

/// Search the library catalogue.
///
/// Args:
///     topic: A subject, such as "science fiction".
///     n (int): How many books to return at most.
#[skill]
pub(crate) fn search_book(
    #[arg(min_length = 2, check = no_digits)] topic: String,
    #[arg(default = 5, max = 20)] n: u32,
    lang: Option<String>,
) -> String {
    format!("{n} books on {topic} in {lang:?}")
}

pub(crate) fn passed() -> Skill {
    let topic = Param::new("topic")
        .with_description(r#"A subject, such as "science fiction"."#)
        .with_min_length(2)
        .with_check(|topic: &String| no_digits(topic));
    let n = Param::new("n").with_description("How many books to return at most.");
    Skill::builder("search_book")
        .description("Search the library catalogue.")
        .param(topic)
        .param(n.with_default(5).with_max(20))
        .param("lang")
        .build(search_book)
        .unwrap()
}

struct SearchBook {
    unit: &'static str,
}

#[skill]
impl SearchBook {
    /// Search the library catalogue.
    fn run(
        &self,
        /// A subject, such as "science fiction".
        #[arg(min_length = 2, check = no_digits)]
        topic: &str,
        /// How many books to return at most.
        #[arg(default = 5, max = 20)]
        n: u32,
        lang: Option<&str>,
    ) -> String {
        format!("{n} {} on {topic} in {lang:?}", self.unit)
    }
}

#[tokio::test]
async fn the_three_ways_agree() {
    let spec = json!({
        "name": "search_book",
        "description": "Search the library catalogue.",
        "args_schema": {
            "type": "object",
            "properties": {
                "topic": {
                    "type": "string",
                    "minLength": 2,
                    "description": "A subject, such as \"science fiction\".",
                },
                "n": {
                    "type": "integer",
                    "minimum": 0,
                    "maximum": 20,
                    "default": 5,
                    "description": "How many books to return at most.",
                },
                "lang": { "anyOf": [{ "type": "string" }, { "type": "null" }] },
            },
            "required": ["topic"],
            "additionalProperties": false,
        },
    });
    let calls = [
        (r#"{"topic":"tides"}"#, Ok("5 books on tides in None")),
        (r#"{"topic":"tides","n":"3","lang":"en"}"#, Ok(r#"3 books on tides in Some("en")"#)),
        (
            r#"{"topic":"tides","n":"abc"}"#,
            Err(r#"`n`: expected an integer from 0 to 20, got "abc""#),
        ),
        (
            r#"{"topic":"x"}"#,
            Err(r#"`topic`: expected a string of at least 2 characters, got "x""#),
        ),
        (
            r#"{"topic":"1984"}"#,
            Err(r#"`topic`: expected a valid value (a topic has no digits), got "1984""#),
        ),
    ];
    for skill in [search_book::skill(), passed(), SearchBook { unit: "books" }.skill()] {
        assert_eq!(skill.spec_for_llm(), spec);
        for (raw, expected) in calls {
            let result = call(skill.clone(), raw).await.map_err(|error| error.to_string());
            let expected = expected.map_err(|fault| format!("invalid arguments: {fault}"));
            assert_eq!(result, expected.map(Value::from));
        }
    }
    assert_eq!(search_book("tides".into(), 3, None), "3 books on tides in None");
}

struct Tally<T> {
    label: T,
    total: AtomicU32,
}

/// Add to the total.
#[skill(name = "add")]
impl<T: ToString + Send + Sync + 'static> Tally<T> {
    async fn run(&self, by: u32) -> Output {
        tokio::task::yield_now().await;
        let total = self.total.fetch_add(by, Ordering::Relaxed) + by;
        format!("{}: {total}", self.label.to_string()).into()
    }
}

#[tokio::test]
async fn a_struct_keeps_its_state_between_calls() {
    let skill = Tally { label: 'a', total: AtomicU32::new(1) }.skill();
    assert_eq!((skill.name(), &*skill.spec().description), ("add", "Add to the total."));
    assert_eq!(call(skill.clone(), r#"{"by":2}"#).await.unwrap(), "a: 3");
    assert_eq!(call(skill, r#"{"by":4}"#).await.unwrap(), "a: 7");
}
