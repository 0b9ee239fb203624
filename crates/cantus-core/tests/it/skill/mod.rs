//! Skills and their arguments. The attribute's own tests are in the `cantus-macro-tests` package.

/// Derives for each type what a parameter and its echo need.
macro_rules! types {
    ($($item:item)*) => { $(#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)] $item)* };
}

mod coercion;
mod depths;
mod errors;
mod keywords;
mod limits;
mod properties;
#[cfg(feature = "protobuf")]
mod protobuf;
mod registry;
mod running;
mod schemas;
mod toolkit;
mod types;
mod unions;

use cantus_core::{CallError, Context, Skill, Spec};
use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

/// A skill that gives back its one parameter, `x`.
fn echo<T: DeserializeOwned + Serialize + JsonSchema + Send + 'static>() -> Skill {
    Skill::builder("echo").param("x").build(async |x: T| json!({ "x": x })).unwrap()
}

/// A skill of that schema that gives back its arguments.
fn from_schema(schema: Value) -> Result<Skill, cantus_core::SkillError> {
    Skill::from_schema(Spec::new("echo", "", schema), async |arguments, _| {
        Ok::<_, String>(arguments)
    })
}

/// What an async skill that never waits gives, or each fault as `kind path`.
fn outcome(checked: Result<cantus_core::Checked<'_>, CallError>) -> Result<Value, String> {
    match checked {
        Ok(call) => {
            Ok(call.run(Context::new(), None).now_or_never().unwrap().unwrap().into_value())
        }
        Err(CallError::Args(error)) => {
            let faults =
                error.faults().iter().map(|fault| format!("{} {}", fault.kind, fault.path));
            Err(faults.collect::<Vec<_>>().join(", ").trim().to_owned())
        }
        Err(other) => panic!("{other}"),
    }
}

/// Checks lines of `sent => received` or `sent => ! kind path, …` for the parameter `x`.
#[track_caller]
fn check_lines(skill: &Skill, lines: &str) {
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (sent, expected) = line.split_once(" => ").unwrap();
        let expected = match expected.strip_prefix("! ") {
            Some(faults) => Err(faults.to_owned()),
            None => Ok(json!({ "x": serde_json::from_str::<Value>(expected).unwrap() })),
        };
        assert_eq!(outcome(skill.check(&format!(r#"{{"x":{sent}}}"#))), expected, "{line}");
    }
}

/// [`check_lines`] for a parameter of type `T`.
#[track_caller]
fn check<T: DeserializeOwned + Serialize + JsonSchema + Send + 'static>(lines: &str) {
    check_lines(&echo::<T>(), lines);
}
