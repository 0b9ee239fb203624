//! Skills whose results come from outside the run.

use std::{convert::Infallible, future::ready};

use serde_json::{Value, json};

use super::{Output, Skill, SkillError, Spec};

impl Skill {
    /// A skill that is only a schema, such as a tool in the user's browser. A call to it is
    /// checked and [deferred](Output::deferred).
    ///
    /// # Errors
    /// As for [`from_schema`](Self::from_schema).
    pub fn external(spec: Spec) -> Result<Self, SkillError> {
        let defer = |_, _| ready(Ok::<_, Infallible>(Output::deferred(Value::Null)));
        Self::from_schema(spec, defer).map(Self::idempotent)
    }

    /// `ask_user(question, options?)`, an [`external`](Self::external) skill with which the model
    /// asks for what it lacks. Resume the run with the user's answer as the result.
    pub fn ask_user() -> Self {
        let properties = json!({
            "question": {"type": "string", "minLength": 1, "description": "One question, in the user's language."},
            "options": {"type": "array", "items": {"type": "string"}, "description": "Answers to choose from, if there are only a few."},
        });
        let schema = json!({"type": "object", "properties": properties, "required": ["question"]});
        let description = "Ask the user for something that you need and cannot look up.";
        Self::external(Spec::new("ask_user", description, schema)).expect("the schema is valid")
    }
}
