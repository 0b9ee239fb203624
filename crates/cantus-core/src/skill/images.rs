//! Finds the images inside a skill's JSON result, such as a `Vec<Image>` or a struct that holds one.

use serde_json::Value;

use crate::{Image, Part, json::MAX_STORED_DEPTH};

/// `value` as the parts of a result. Each image becomes a part of its own, and leaves its number
/// behind unless there is nothing else to tell.
pub(super) fn split(mut value: Value) -> Vec<Part> {
    let is_only_images = match value.as_array() {
        Some(items) => !items.is_empty() && items.iter().all(is_image),
        None => is_image(&value),
    };
    let mut parts = Vec::new();
    take_images(&mut value, MAX_STORED_DEPTH, &mut parts);
    if !is_only_images {
        parts.insert(0, Part::Json(value));
    }
    parts
}

/// Whether `value` is what an [`Image`] serialises to.
fn is_image(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| fields.len() == 2)
        && value["base64"].is_string()
        && value["media_type"].as_str().is_some_and(|kind| kind.starts_with("image/"))
}

fn take_images(value: &mut Value, levels: usize, images: &mut Vec<Part>) {
    if is_image(value) {
        let image = std::mem::replace(value, format!("[image {}]", images.len() + 1).into());
        images.extend(serde_json::from_value::<Image>(image).map(Part::Image));
    } else if let Some(levels) = levels.checked_sub(1) {
        match value {
            Value::Array(items) => {
                items.iter_mut().for_each(|item| take_images(item, levels, images));
            }
            Value::Object(fields) => {
                // Or their order would depend on serde_json's `preserve_order`.
                fields.sort_keys();
                fields.values_mut().for_each(|field| take_images(field, levels, images));
            }
            Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => {}
        }
    }
}
