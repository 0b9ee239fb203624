use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::args::schema::{Origin, publish, simplify};

/// What a model is told about a skill.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Spec {
    /// The name that the model calls.
    pub name: String,
    /// What the skill does.
    pub description: String,
    /// The JSON Schema of the arguments object.
    pub args_schema: Value,
}

impl Spec {
    /// A spec as given, with no check of its schema.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        args_schema: Value,
    ) -> Self {
        Self { name: name.into(), description: description.into(), args_schema }
    }

    pub(crate) fn to_json(&self) -> Value {
        let Self { name, description, args_schema } = self;
        json!({ "args_schema": args_schema, "description": description, "name": name })
    }

    /// The schema as a skill would publish it, for providers: a spec may be built by hand.
    #[doc(hidden)]
    pub fn published_schema(&self) -> Result<Value, String> {
        publish(simplify(&self.args_schema)?, Origin::Document)
    }
}
