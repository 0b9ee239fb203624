//! The kind of value that each keyword takes. One with another kind would go unchecked, and a
//! provider would refuse every request that shows it.

use serde_json::Value;

use super::{Keywords, NOTES};
use crate::cut;

/// Refuses a limit that cannot be read. `null` is how some languages leave a keyword out.
pub(super) fn check_limits(schema: &Keywords) -> Result<(), String> {
    for (keyword, value) in schema {
        if let Some(kind) = wanted(keyword, value)
            && !value.is_null()
            && !NOTES.contains(&keyword.as_str())
        {
            let value = cut(&value.to_string());
            return Err(format!("its schema's `{keyword}` must be {kind}, not {value}"));
        }
    }
    Ok(())
}

/// Whether this is a note that can be shown. Any other is dropped, since it limits nothing.
pub(super) fn is_note(keyword: &str, value: &Value) -> bool {
    NOTES.contains(&keyword) && wanted(keyword, value).is_none()
}

/// What `keyword` takes, if `value` is not that.
fn wanted(keyword: &str, value: &Value) -> Option<&'static str> {
    let number = |holds: fn(f64) -> bool| value.as_f64().is_some_and(holds);
    let (fits, kind) = match keyword {
        // PHP writes an empty object as `[]`.
        "properties" | "patternProperties" => {
            (value.is_object() || value.as_array().is_some_and(Vec::is_empty), "an object")
        }
        "enum" | "prefixItems" | "allOf" | "anyOf" | "oneOf" | "examples" => {
            (value.is_array(), "an array")
        }
        // Older drafts have a boolean for these three.
        "required" => {
            let are_names = |names: &Vec<Value>| names.iter().all(Value::is_string);
            (value.as_array().is_some_and(are_names) || value.is_boolean(), "an array of names")
        }
        "exclusiveMinimum" | "exclusiveMaximum" => {
            (value.is_number() || value.is_boolean(), "a number")
        }
        "minimum" | "maximum" => (value.is_number(), "a number"),
        "multipleOf" => (number(|step| step > 0.0), "a number above 0"),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            (number(|count| count >= 0.0 && count.fract() == 0.0), "a whole number")
        }
        "pattern" | "$ref" | "description" => (value.is_string(), "a string"),
        "uniqueItems" | "nullable" | "deprecated" => (value.is_boolean(), "a boolean"),
        _ => return None,
    };
    (!fits).then_some(kind)
}
