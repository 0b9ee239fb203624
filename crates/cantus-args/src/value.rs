//! What the checker and the loop both ask of a JSON value.

use serde_json::Value;

/// The deepest value that an event may hold. serde_json reads 128 levels, and the event and what
/// carries it take some.
pub const MAX_STORED_DEPTH: usize = 100;

/// Compact JSON with sorted keys. Any crate in a build can turn on serde_json's `preserve_order`,
/// and prompts must not change with it.
pub fn json_text(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    value.to_string()
}

pub fn nests_within(value: &Value, levels: usize) -> bool {
    let fits = |inner| levels > 0 && nests_within(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().all(fits),
        Value::Object(fields) => fields.values().all(fits),
        Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => true,
    }
}
