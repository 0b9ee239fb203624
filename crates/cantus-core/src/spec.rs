use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    args::{
        Shape,
        schema::{Origin, order, publish, simplify},
    },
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
    /// What the skill declares that it does. A hosted model sees it only in a search for skills.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access: Access,
    /// The parameters that the model may [word itself](crate::Skill::free).
    #[serde(default, skip_serializing_if = "is_default")]
    pub free: Vec<String>,
    /// The declared order of each object's properties, where it is not the required ones first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) property_orders: Vec<Vec<String>>,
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
            property_orders: Vec::new(),
        }
    }

    /// The spec of a type's `shape`.
    pub(crate) fn of<T: DeserializeOwned + JsonSchema>(
        name: &str,
        description: &str,
        shape: &Shape<T>,
    ) -> Self {
        let property_orders = shape.property_orders();
        Self { property_orders, ..Self::new(name, description, shape.schema().clone()) }
    }

    pub(crate) fn to_json(&self) -> Value {
        let Self { name, description, args_schema, .. } = self;
        json!({ "args_schema": args_schema, "description": description, "name": name })
    }

    /// `args_schema` as compact JSON, with each object's properties in their declared order, which
    /// a `Value` may not keep. Where that is not known, the required ones come first.
    #[doc(hidden)]
    pub fn schema_text(&self) -> String {
        let mut schema = self.args_schema.clone();
        order::mark(&mut schema, &self.property_orders);
        order::to_text(&schema)
    }

    /// The schema as a skill would publish it, marked with its order, for providers: a spec may be
    /// built by hand.
    #[doc(hidden)]
    pub fn published_schema(&self) -> Result<Value, String> {
        let mut schema = publish(simplify(&self.args_schema)?, Origin::Document)?;
        order::mark(&mut schema, &self.property_orders);
        Ok(schema)
    }
}
