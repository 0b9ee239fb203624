//! Finds the files inside a skill's JSON result, such as a `Vec<Image>` or a struct that holds one.

use serde::Deserialize;
use serde_json::Value;

use crate::{Attachment, Image, Part, json::MAX_STORED_DEPTH};

/// `value` as the parts of a result. Each file becomes a part of its own, and leaves its number
/// behind unless there is nothing else to tell.
pub(super) fn split(mut value: Value) -> Vec<Part> {
    let is_only_files = match value.as_array() {
        Some(items) => !items.is_empty() && items.iter().all(|item| file(item).is_some()),
        None => file(&value).is_some(),
    };
    let mut parts = Vec::new();
    take_files(&mut value, MAX_STORED_DEPTH, &mut parts);
    if !is_only_files {
        parts.insert(0, Part::Json(value));
    }
    parts
}

/// The [`Image`] or [`Attachment`] that serialises to `value`, if one does.
fn file(value: &Value) -> Option<Part> {
    let is_image =
        value.get("media_type")?.as_str()?.starts_with("image/") && value.as_object()?.len() == 2;
    let image = is_image.then(|| Image::deserialize(value).ok()).flatten();
    image.map(Part::Image).or_else(|| Attachment::deserialize(value).ok().map(Part::Attachment))
}

fn take_files(value: &mut Value, levels: usize, files: &mut Vec<Part>) {
    if let Some(file) = file(value) {
        let noun = if matches!(file, Part::Image(_)) { "image" } else { "file" };
        files.push(file);
        *value = format!("[{noun} {}]", files.len()).into();
    } else if let Some(levels) = levels.checked_sub(1) {
        match value {
            Value::Array(items) => {
                items.iter_mut().for_each(|item| take_files(item, levels, files))
            }
            Value::Object(fields) => {
                // Or their order would depend on serde_json's `preserve_order`.
                fields.sort_keys();
                fields.values_mut().for_each(|field| take_files(field, levels, files));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
}
