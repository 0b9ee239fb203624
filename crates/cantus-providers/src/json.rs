//! Reading and writing loosely typed JSON. Servers that share a format differ in what they leave
//! out or set to `null`, so replies are read field by field.

use serde_json::Value;

/// A string field, or `""` where there is none.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list field, or no items where there is none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A token count, or 0 where there is none.
pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Compact JSON with sorted keys, which stays the same with serde_json's `preserve_order`.
pub(crate) fn canonical(mut value: Value) -> String {
    value.sort_all_objects();
    value.to_string()
}

/// A call's arguments as text, whether they came as text, as an object or not at all.
pub(crate) fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => "{}".to_owned(),
        Value::String(text) if matches!(text.trim(), "" | "null") => "{}".to_owned(),
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) | Value::Array(_) | Value::Object(_) => {
            canonical(arguments.clone())
        }
    }
}

/// Adds `more` to a string field, which need not be there yet.
pub(crate) fn append(field: &mut Value, more: &str) {
    if let Value::String(text) = field {
        text.push_str(more);
    } else {
        *field = more.into();
    }
}

/// Those of the `fields` of `object` that have a value.
pub(crate) fn pick(object: &Value, fields: &[&str]) -> Value {
    let present = fields.iter().filter(|field| !object[**field].is_null());
    Value::Object(present.map(|field| ((*field).to_owned(), object[*field].clone())).collect())
}

/// Applies a JSON merge patch (RFC 7396): objects merge, and `null` removes a field. Patching with
/// `json!({ "field": option })` thus sets a field only if it has a value.
pub(crate) fn patch(target: &mut Value, changes: Value) {
    let Value::Object(changes) = changes else {
        *target = changes;
        return;
    };
    if !target.is_object() {
        *target = Value::Object(serde_json::Map::new());
    }
    let Value::Object(fields) = target else { return };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(&name);
        } else {
            patch(fields.entry(name).or_insert(Value::Null), change);
        }
    }
}

/// The first `limit` characters of `text`, with a mark where it was cut.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
