use std::{any::Any, fmt, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};

use super::{handle::error_text, slots::Check};
use crate::args::{
    cut_reason,
    schema::{self, FIELD_NUMBER, Keywords},
};

pub(super) type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// The name, description, default and constraints of one parameter of a passed function: what
/// `#[arg(…)]` says in a signature. A plain `&str` converts to one.
#[derive(Clone)]
pub struct Param {
    pub(super) name: String,
    pub(super) declared: Option<SchemaOf>,
    /// Has the declared type's own `Deserialize` judge the loose value.
    declared_check: Option<Arc<dyn Any + Send + Sync>>,
    /// Keywords that go beside the type's own schema.
    pub(super) keywords: Keywords,
    /// A [`Check`] of the parameter's type.
    pub(super) check: Option<Arc<dyn Any + Send + Sync>>,
    /// The first value given that has no JSON form.
    error: Option<String>,
}

impl Param {
    /// A required parameter, or an optional one if its type is an `Option`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            declared: None,
            declared_check: None,
            keywords: Map::new(),
            check: None,
            error: None,
        }
    }

    /// A parameter that is checked as a `T`, for a function that takes a loose
    /// [`Value`] in its place.
    pub fn of<T: DeserializeOwned + JsonSchema>(name: impl Into<String>) -> Self {
        let reads: fn(&Value) -> Result<(), String> = |value| {
            T::deserialize(value).map(drop).map_err(|error| cut_reason(&error.to_string()).into())
        };
        let check: Check<Value> = Arc::new(reads);
        Self {
            declared: Some(SchemaGenerator::subschema_for::<T>),
            declared_check: Some(Arc::new(check)),
            ..Self::new(name)
        }
    }

    /// Tells the model what the parameter means.
    #[must_use]
    pub fn with_description(self, description: impl Into<String>) -> Self {
        self.set(&["description"], description.into())
    }

    /// Makes the parameter optional, with this value when it is left out.
    #[must_use]
    pub fn with_default(self, default: impl Serialize) -> Self {
        self.set(&["default"], default)
    }

    /// The least that a number may be.
    #[must_use]
    pub fn with_min(self, min: impl Serialize) -> Self {
        self.set(&["minimum"], min)
    }

    /// The most that a number may be.
    #[must_use]
    pub fn with_max(self, max: impl Serialize) -> Self {
        self.set(&["maximum"], max)
    }

    /// The fewest characters, items or entries.
    #[must_use]
    pub fn with_min_length(self, length: usize) -> Self {
        self.set(&["minLength", "minItems", "minProperties"], length)
    }

    /// The most characters, items or entries.
    #[must_use]
    pub fn with_max_length(self, length: usize) -> Self {
        self.set(&["maxLength", "maxItems", "maxProperties"], length)
    }

    /// A regular expression that a string must contain a match for.
    #[must_use]
    pub fn with_pattern(self, pattern: impl Into<String>) -> Self {
        self.set(&["pattern"], pattern.into())
    }

    /// A last check on the typed value, where `T` is the parameter's type. The model is shown
    /// its error.
    #[must_use]
    pub fn with_check<T: 'static, E: fmt::Display>(
        self,
        check: impl Fn(&T) -> Result<(), E> + Send + Sync + 'static,
    ) -> Self {
        let check: Check<T> = Arc::new(move |value| check(value).map_err(error_text));
        Self { check: Some(Arc::new(check)), ..self }
    }

    /// Pins the parameter's field number in protobuf, so that it survives a reordering.
    #[must_use]
    pub fn with_field(self, number: u32) -> Self {
        self.set(&[FIELD_NUMBER], number)
    }

    /// Sets each of `keywords`. Simplifying the schema keeps the one that suits the type.
    fn set(mut self, keywords: &[&str], value: impl Serialize) -> Self {
        // Through text, an `f32` stays 0.1 rather than 0.10000000149.
        match serde_json::to_string(&value).and_then(|json| serde_json::from_str::<Value>(&json)) {
            Ok(value) => {
                self.keywords.extend(keywords.iter().map(|k| ((*k).into(), value.clone())))
            }
            Err(error) => self.error = Some(format!("its {} is not JSON: {error}", keywords[0])),
        }
        self
    }

    /// The checks that take a `T`, in the order that they run.
    pub(super) fn checks<T: 'static>(&self) -> Vec<Check<T>> {
        let checks = self.declared_check.iter().chain(&self.check);
        checks.filter_map(|check| check.downcast_ref().cloned()).collect()
    }

    /// The type's schema with this parameter's keywords.
    pub(super) fn schema(&self, of_type: &Value) -> Value {
        let mut schema = self.keywords.clone();
        schema.insert("allOf".into(), json!([of_type]));
        schema.into()
    }

    /// Checks that each constraint suits the type, whose schema is a part of `document`.
    pub(super) fn verify(&self, document: &Value, of_type: &Value) -> Result<(), String> {
        const CONSTRAINTS: [(&[&str], &[&str], &str); 3] = [
            (&["minimum", "maximum"], &["integer", "number"], "`min` and `max` need a number"),
            (
                &["minLength", "maxLength"],
                &["string", "array", "object"],
                "a length needs a string, a list or a map",
            ),
            (&["pattern"], &["string"], "a pattern needs a string"),
        ];
        self.error.clone().map_or(Ok(()), Err)?;
        for (keywords, types, need) in CONSTRAINTS {
            let values: Vec<_> =
                keywords.iter().filter_map(|key| self.keywords.get(*key)).collect();
            let numbers = keywords.len() == 1 || values.iter().all(|value| value.is_number());
            let suits = values.is_empty() || numbers && schema::admits(document, of_type, types)?;
            if !suits {
                return Err(need.to_owned());
            }
            if let [min, max] = values[..]
                && min.as_f64() > max.as_f64()
            {
                return Err(format!("its minimum, {min}, is over its maximum, {max}"));
            }
        }
        Ok(())
    }
}

impl From<&str> for Param {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl fmt::Debug for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Param").field("name", &self.name).finish_non_exhaustive()
    }
}
