//! A skill's schema in two forms: for the prompt, and for the grammar.

use cantus_core::Spec;
use serde_json::{Map, Value, json};

/// How much of a schema a grammar enforces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Enforce {
    All,
    /// Types, keys and enums, but no limits on values.
    ShapeOnly,
}

const BOUNDS: [&str; 4] = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
/// llguidance works out a range in 64-bit integers, and overflows near their ends.
const MAX_BOUND: f64 = 1e18;
const LIMITS: [&str; 7] =
    ["pattern", "format", "multipleOf", "minLength", "maxLength", "minItems", "maxItems"];

/// A skill in the form that models are trained to read.
pub(super) fn tool(spec: &Spec) -> Value {
    let mut parameters = spec.args_schema.clone();
    visit(&mut parameters, &|schema| {
        put_required_first(schema);
        // The grammar enforces these anyway, so in the prompt they would only cost tokens.
        if schema.get("additionalProperties").is_some_and(Value::is_boolean) {
            schema.shift_remove("additionalProperties");
        }
        schema.retain(|key, value| key != "maximum" || value.as_f64() < Some(i32::MAX.into()));
        if let Some(Value::Array(forms)) = schema.get("anyOf")
            && let [Value::Object(form), null] = &forms[..]
            && null["type"] == "null"
        {
            schema.extend(form.clone());
            schema.shift_remove("anyOf");
        }
        move_first(schema, ["type", "description", "properties"]);
    });
    let function =
        json!({"name": spec.name, "description": spec.description, "parameters": parameters});
    json!({"type": "function", "function": function})
}

/// The Lark expression for the JSON texts that `schema` admits, spaced as models write them.
pub(super) fn lark(schema: &Value, enforce: Enforce) -> String {
    let mut schema = schema.clone();
    visit(&mut schema, &put_required_first);
    lark_in_order(schema, enforce)
}

/// [`lark`] for a typed answer, whose fields come as they were declared: one may hold reasoning.
pub(super) fn lark_of_answer(answer: &Spec, enforce: Enforce) -> String {
    lark_in_order(serde_json::from_str(&answer.schema_text()).unwrap_or_default(), enforce)
}

fn lark_in_order(schema: Value, enforce: Enforce) -> String {
    let mut schema = if schema.is_object() { schema } else { json!({}) };
    visit(&mut schema, &|schema| {
        if schema.contains_key("properties") {
            schema.entry("additionalProperties").or_insert(false.into());
        }
        schema.retain(|key, value| match key.as_str() {
            key if BOUNDS.contains(&key) => {
                enforce == Enforce::All
                    && value.as_f64().is_some_and(|bound| bound.abs() < MAX_BOUND)
            }
            key => enforce == Enforce::All || !LIMITS.contains(&key),
        });
    });
    schema["x-guidance"] = json!({
        "item_separator": ", ", "key_separator": ": ", "whitespace_flexible": false,
        "lenient": true, "coerce_one_of": true,
    });
    format!("%json {schema}")
}

/// The names of the properties that `schema` requires.
pub(super) fn required(schema: &Value) -> impl Iterator<Item = &str> {
    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

/// A grammar fixes the order of properties, and a model that must pass an optional one before a
/// required one fills it in.
fn put_required_first(schema: &mut Map<String, Value>) {
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        move_first(properties, required.iter().filter_map(Value::as_str));
    }
}

/// Applies `change` to each schema within `schema`.
fn visit(schema: &mut Value, change: &dyn Fn(&mut Map<String, Value>)) {
    let Value::Object(schema) = schema else { return };
    for (keyword, value) in &mut *schema {
        match (keyword.as_str(), value) {
            ("$defs" | "patternProperties" | "properties", Value::Object(named)) => {
                named.values_mut().for_each(|schema| visit(schema, change));
            }
            ("anyOf" | "oneOf" | "prefixItems", Value::Array(list)) => {
                list.iter_mut().for_each(|schema| visit(schema, change));
            }
            ("items" | "additionalProperties", schema) => visit(schema, change),
            _ => {}
        }
    }
    change(schema);
}

fn move_first<'a>(map: &mut Map<String, Value>, keys: impl IntoIterator<Item = &'a str>) {
    let mut ordered: Map<_, _> =
        keys.into_iter().filter_map(|key| map.shift_remove_entry(key)).collect();
    ordered.append(map);
    *map = ordered;
}
