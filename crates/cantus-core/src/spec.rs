use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    args::schema::{Origin, publish, simplify},
    json::is_default,
};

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
    /// What the skill declares that it does. Hosted models are not told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
    /// The parameters that the model may [word itself](crate::Skill::free).
    #[serde(default, skip_serializing_if = "is_default")]
    pub free: Vec<String>,
}

/// Whether a skill changes anything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// It does not say.
    #[default]
    Undeclared,
    /// It [only reads](crate::Skill::read_only).
    ReadOnly,
    /// It has an [effect](crate::Skill::effect).
    Effect,
}

impl Spec {
    /// A spec as given, with no check of its schema.
    pub fn new(
        name: impl Into<String>,
        description: impl Into<String>,
        args_schema: Value,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            args_schema,
            access: Access::Undeclared,
            free: Vec::new(),
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        let Self { name, description, args_schema, access: _, free: _ } = self;
        json!({ "args_schema": args_schema, "description": description, "name": name })
    }

    /// The schema as a skill would publish it, for providers: a spec may be built by hand.
    #[doc(hidden)]
    pub fn published_schema(&self) -> Result<Value, String> {
        publish(simplify(&self.args_schema)?, Origin::Document)
    }
}
