//! One Rust type read by the rules for arguments.

use std::{
    any::TypeId,
    collections::BTreeMap,
    marker::PhantomData,
    sync::{Arc, PoisonError, RwLock},
};

use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    ArgsError, Coercion, Fault, FaultKind, Json, Plan, check_size, cut,
    reader::{Doubt, Reader},
    schema::{self, Origin, order},
    walk::Rules,
};
use crate::panic::catch_panic;

/// The schema of an object type, and the reading of a model's text as that type.
#[doc(hidden)]
pub struct Shape<T> {
    plan: Plan,
    schema: Value,
    of: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + JsonSchema> Shape<T> {
    pub fn new() -> Result<Self, String> {
        let (plan, schema) = Plan::with_schema(&schema::of::<T>(), Origin::Rust)?;
        Ok(Self { plan, schema, of: PhantomData })
    }

    pub fn schema(&self) -> &Value {
        &self.schema
    }

    /// See [`order::declared`].
    pub fn property_orders(&self) -> Vec<Vec<String>> {
        let settings = SchemaSettings::draft2020_12().for_serialize();
        order::declared(
            &self.schema,
            settings.into_generator().into_root_schema_for::<T>().as_value(),
        )
    }

    pub fn parse(&self, raw: &str) -> Result<(T, Vec<Coercion>), ArgsError> {
        guarded(raw, || {
            if let Ok(value) = read(&self.plan, raw) {
                return Ok((value, Vec::new()));
            }
            let clean = self.plan.clean(raw, Rules::COERCED)?;
            let value =
                deserialize_clean(&clean.json, "").map_err(|error| clean.name_formats(error))?;
            Ok((value, clean.coercions))
        })
    }
}

fn read<T: DeserializeOwned>(plan: &Plan, text: &str) -> Result<T, Doubt> {
    let mut reader = Reader::new(plan, text)?;
    let value = T::deserialize(reader.value(plan.root))?;
    reader.finish().map(|()| value)
}

/// Turns a panic in a type's own `Deserialize` into a fault.
fn guarded<T>(raw: &str, parse: impl FnOnce() -> Result<T, ArgsError>) -> Result<T, ArgsError> {
    catch_panic(parse).unwrap_or_else(|panic| Err(type_refused(String::new(), &panic, raw)))
}

/// A type's own error may quote all that it was given.
pub fn cut_reason(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(400)]
}

fn type_refused(path: String, reason: &str, json: &str) -> ArgsError {
    let reason = cut_reason(reason);
    Fault::new(FaultKind::Value, path, format!("a valid value ({reason})"), cut(json)).into()
}

/// Builds the value at `path` from clean JSON. Only the type's own `Deserialize` can still object.
pub fn deserialize_clean<T: DeserializeOwned>(json: &str, path: &str) -> Result<T, ArgsError> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut deserializer).map_err(|error| locate(&error, json, path))
}

fn locate(
    error: &serde_path_to_error::Error<serde_json::Error>,
    json: &str,
    path: &str,
) -> ArgsError {
    use serde_path_to_error::Segment;
    let whole = serde_json::from_str(json).unwrap_or(Value::Null);
    let (mut path, mut found) = (path.to_owned(), &whole);
    for segment in error.path() {
        match segment {
            Segment::Seq { index } => {
                path = format!("{path}[{index}]");
                found = &found[index];
            }
            Segment::Map { key } | Segment::Enum { variant: key } => {
                path.extend([if path.is_empty() { "" } else { "." }, &cut(key)]);
                found = &found[key];
            }
            Segment::Unknown => break,
        }
    }
    // The position is in our clean copy, which the model never saw.
    let reason = error.inner().to_string();
    let reason = reason.rsplit_once(" at line ").map_or(&*reason, |(reason, _)| reason);
    type_refused(path, reason, &crate::value::json_text(found))
}

/// Reads one raw string as a `T`, exactly as if a model had sent that string for a parameter.
///
/// ```
/// # use cantus_args::parse_param;
/// assert_eq!(parse_param::<u32>("20")?, 20);
/// assert_eq!(parse_param::<Vec<u32>>("[1, 2]")?, [1, 2]);
/// assert_eq!(parse_param::<String>("007")?, "007");
/// # Ok::<(), cantus_args::ArgsError>(())
/// ```
///
/// # Errors
/// If the string has no single lossless reading as a `T`, or breaks a constraint of the type.
pub fn parse_param<T: DeserializeOwned + JsonSchema + 'static>(raw: &str) -> Result<T, ArgsError> {
    check_size(raw.len())?;
    guarded(raw, || {
        let plan = plan_of(TypeId::of::<T>(), schema::of::<T>)
            .map_err(|reason| type_refused(String::new(), &reason, raw))?;
        let clean =
            plan.clean_tree(plan.root, &Json::Text(raw.into()), raw.len(), Rules::COERCED)?;
        let value = read(&plan, &clean.json).or_else(|Doubt| deserialize_clean(&clean.json, ""));
        value.map_err(|error| clean.name_formats(error))
    })
}

fn plan_of(id: TypeId, schema: fn() -> Value) -> Result<Arc<Plan>, String> {
    static PLANS: RwLock<BTreeMap<TypeId, Arc<Plan>>> = RwLock::new(BTreeMap::new());
    if let Some(plan) = PLANS.read().unwrap_or_else(PoisonError::into_inner).get(&id) {
        return Ok(plan.clone());
    }
    let plan = Arc::new(Plan::compile(&schema::simplify(&schema())?, Origin::Rust)?);
    PLANS.write().unwrap_or_else(PoisonError::into_inner).insert(id, plan.clone());
    Ok(plan)
}
