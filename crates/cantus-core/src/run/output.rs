//! Answers of the user's own type, which go through the same check as a skill's arguments.

use std::{borrow::Cow, convert::Infallible, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    CallError, Coercion, Skill, Spec,
    args::{Json, Shape, json::unwrapped},
    event::Outcome,
};

/// Why [`Run::output`](crate::Run::output) has no value to give.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OutputError {
    /// The run ended in another way than by answering.
    #[error("the run has no answer: {0}")]
    NoAnswer(Outcome),
    /// The answer is not of this type, for the reason given.
    #[error("the answer is not of this type; was the run told to `answer_as` it? {0}")]
    OtherType(String),
}

/// Providers take only an object as the root of a schema.
#[derive(Deserialize, JsonSchema)]
#[schemars(description = "")]
struct Wrapped<T> {
    value: T,
}

/// The type that a run must answer with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OutputType {
    pub(crate) spec: fn() -> Result<Arc<Spec>, String>,
    pub(crate) check: fn(&str) -> Result<Vec<Coercion>, String>,
}

impl OutputType {
    pub(crate) fn of<T: DeserializeOwned + JsonSchema>() -> Self {
        Self { spec: spec::<T>, check: |answer| Ok(parse::<T>(answer)?.1) }
    }
}

fn is_object<T: JsonSchema>() -> bool {
    let schema = schemars::schema_for!(T);
    schema.get("properties").is_some() && schema.get("type").is_some_and(|kind| kind == "object")
}

fn spec<T: DeserializeOwned + JsonSchema>() -> Result<Arc<Spec>, String> {
    let (name, description) = ("answer", "The final answer.");
    Ok(Arc::new(match is_object::<T>() {
        true => Spec::of(name, description, &shape::<T>()?),
        false => Spec::of(name, description, &shape::<Wrapped<T>>()?),
    }))
}

pub(crate) fn parse<T: DeserializeOwned + JsonSchema>(
    answer: &str,
) -> Result<(T, Vec<Coercion>), String> {
    fn read<T: DeserializeOwned + JsonSchema>(answer: &str) -> Result<(T, Vec<Coercion>), String> {
        let shape = shape::<T>()?;
        shape.parse(&json_in(shape.schema(), answer)).map_err(|error| error.to_string())
    }
    match is_object::<T>() {
        true => read(answer),
        false => read(answer).map(|(Wrapped { value }, coercions)| (value, coercions)),
    }
}

/// The JSON in `answer`, as the object that `schema` describes.
fn json_in<'a>(schema: &Value, answer: &'a str) -> Cow<'a, str> {
    let is_json = |text: &str| Json::parse(text).is_ok();
    let after_thought = answer.split_once("</think>").map(|(_, rest)| rest);
    let readings = [Some(answer), after_thought, only_fenced(after_thought.unwrap_or(answer))];
    let json = readings.into_iter().flatten().find(|text| is_json(text));
    let json = json.or(after_thought).unwrap_or(answer);
    // A model that is not held to the schema often sends `[1, 2]` for `{"value": [1, 2]}`.
    let is_wrapped = schema["properties"].as_object().is_some_and(|all| all.keys().eq(["value"]));
    let is_bare = is_wrapped
        && Json::parse(json).is_ok_and(|parsed| {
            if let Json::Text(text) = &parsed.json {
                return !text.trim_start().starts_with('{');
            }
            let Json::Object(members) = &parsed.json else { return true };
            let is_map = schema["properties"]["value"]["type"] == "object"
                || schema["properties"]["value"]["anyOf"].is_array();
            is_map && members.iter().all(|(key, _)| key != "value")
        });
    if is_bare { format!(r#"{{"value":{}}}"#, unwrapped(json)).into() } else { json.into() }
}

/// The code block amid the prose of `text`, with its fences, if there is just one.
fn only_fenced(text: &str) -> Option<&str> {
    let (start, end) = (text.find("```")?, text.rfind("```")?);
    // With two, the text between the outer fences is no JSON.
    (start < end).then(|| &text[start..end + 3])
}

fn shape<T: DeserializeOwned + JsonSchema>() -> Result<Shape<T>, String> {
    Shape::new().map_err(|error| format!("`{}` cannot be an answer: {error}", T::schema_name()))
}

/// Checks an answer where only its recorded schema is at hand, and not its type.
pub(crate) fn check_by_schema(spec: &Spec, answer: &str) -> Result<Vec<Coercion>, String> {
    let skill =
        Skill::from_schema(spec.clone(), async |value: Value, _| Ok::<_, Infallible>(value));
    let answer = json_in(&spec.args_schema, answer);
    let checked = skill.map_err(|error| error.to_string())?.check(&answer);
    checked.map(|checked| checked.coercions().to_vec()).map_err(|error| {
        if let CallError::Args(faults) = error { faults.to_string() } else { error.to_string() }
    })
}
