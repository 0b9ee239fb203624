//! Answers of the user's own type, which go through the same check as a skill's arguments.

use std::{borrow::Cow, convert::Infallible, sync::Arc};

use schemars::JsonSchema;
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;

use crate::{CallError, Coercion, Skill, Spec, args::Shape, event::Outcome};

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
    let schema = match is_object::<T>() {
        true => shape::<T>()?.schema().clone(),
        false => shape::<Wrapped<T>>()?.schema().clone(),
    };
    Ok(Arc::new(Spec::new("answer", "The final answer.", schema)))
}

pub(crate) fn parse<T: DeserializeOwned + JsonSchema>(
    answer: &str,
) -> Result<(T, Vec<Coercion>), String> {
    fn read<T: DeserializeOwned + JsonSchema>(answer: &str) -> Result<(T, Vec<Coercion>), String> {
        let shape = shape::<T>()?;
        shape.parse(&wrap_if_bare(shape.schema(), answer)).map_err(|error| error.to_string())
    }
    match is_object::<T>() {
        true => read(answer),
        false => read(answer).map(|(Wrapped { value }, coercions)| (value, coercions)),
    }
}

/// A model that is not held to the schema often sends `[1, 2]` for `{"value": [1, 2]}`.
fn wrap_if_bare<'a>(schema: &Value, answer: &'a str) -> Cow<'a, str> {
    let is_bare = schema["properties"].as_object().is_some_and(|all| all.keys().eq(["value"]))
        && !answer.trim_start().starts_with(['{', '"'])
        && serde_json::from_str::<IgnoredAny>(answer).is_ok();
    if is_bare { format!(r#"{{"value":{answer}}}"#).into() } else { answer.into() }
}

fn shape<T: DeserializeOwned + JsonSchema>() -> Result<Shape<T>, String> {
    Shape::new().map_err(|error| format!("`{}` cannot be an answer: {error}", T::schema_name()))
}

/// Checks an answer where only its recorded schema is at hand, and not its type.
pub(crate) fn check_by_schema(spec: &Spec, answer: &str) -> Result<Vec<Coercion>, String> {
    let skill =
        Skill::from_schema(spec.clone(), async |value: Value, _| Ok::<_, Infallible>(value));
    let answer = wrap_if_bare(&spec.args_schema, answer);
    let checked = skill.map_err(|error| error.to_string())?.check(&answer);
    checked.map(|checked| checked.coercions().to_vec()).map_err(|error| {
        if let CallError::Args(faults) = error { faults.to_string() } else { error.to_string() }
    })
}
