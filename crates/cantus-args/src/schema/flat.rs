//! Flat schemas: those with no `$ref`, `allOf` or union, and at most one type.

use serde_json::{Value, json};

use super::{Keywords, NOTES};

const NUMBER: &[&str] =
    &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];

/// Each type with the keywords that are checked for it.
const TYPES: [(&str, &[&str]); 7] = [
    (
        "object",
        &[
            "properties",
            "required",
            "additionalProperties",
            "patternProperties",
            "propertyNames",
            "minProperties",
            "maxProperties",
        ],
    ),
    ("array", &["items", "prefixItems", "minItems", "maxItems", "uniqueItems"]),
    ("string", &["minLength", "maxLength", "pattern"]),
    ("number", NUMBER),
    ("integer", NUMBER),
    ("boolean", &[]),
    ("null", &[]),
];

pub(super) fn owned((keyword, value): (&String, &Value)) -> (String, Value) {
    (keyword.clone(), value.clone())
}

pub(super) fn type_of(form: &Keywords) -> Option<&str> {
    form.get("type")?.as_str()
}

/// The limits that a schema sets by itself, in the words of draft 2020-12: one form for each type.
pub(super) fn own_forms(schema: &Keywords) -> Result<Vec<Keywords>, String> {
    let limits = |keyword: &str| {
        matches!(keyword, "enum" | "format") || TYPES.iter().any(|(_, of)| of.contains(&keyword))
    };
    let mut form: Keywords =
        schema.iter().filter(|(key, value)| limits(key) && !value.is_null()).map(owned).collect();
    modernise(schema, &mut form);

    let types = match schema.get("type") {
        None | Some(Value::Null) => return Ok(vec![form]),
        Some(Value::Array(types)) => types.as_slice(),
        Some(one) => std::slice::from_ref(one),
    };
    let typed = |name: &Value| {
        if !TYPES.iter().any(|(known, _)| name == known) {
            return Err(format!("its schema has the unknown type {name}"));
        }
        let mut form = form.clone();
        form.insert("type".into(), name.clone());
        Ok(form)
    };
    types.iter().map(typed).collect()
}

fn modernise(schema: &Keywords, form: &mut Keywords) {
    let given = |keyword| schema.get(keyword).filter(|value| !value.is_null());
    if let Some(only) = schema.get("const") {
        form.insert("enum".into(), json!([only]));
    }
    if let Some(prefix) = schema.get("items").filter(|items| items.is_array()) {
        form.insert("prefixItems".into(), prefix.clone());
        form.remove("items");
        form.extend(given("additionalItems").map(|rest| ("items".into(), rest.clone())));
    }
    if let Some(rest) = given("unevaluatedProperties") {
        form.entry("additionalProperties").or_insert_with(|| rest.clone());
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(Value::Bool(applies)) = schema.get(exclusive) {
            form.remove(exclusive);
            let bound = applies.then(|| form.remove(bound)).flatten();
            form.extend(bound.map(|bound| (exclusive.into(), bound)));
        }
    }
    if form.get("prefixItems") == Some(&json!([])) {
        form.remove("prefixItems");
    }
    for keyword in ["properties", "patternProperties"] {
        if let Some(empty @ Value::Array(_)) = form.get_mut(keyword) {
            *empty = json!({});
        }
    }
    if form.get("required").is_some_and(|required| !required.is_array()) {
        form.remove("required");
    }
    // schemars leaves these to the format, which a model never sees.
    let (minimum, maximum) = match form.get("format").and_then(Value::as_str) {
        Some("int32") => (json!(i32::MIN), json!(i32::MAX)),
        Some("uint32") => (json!(0), json!(u32::MAX)),
        _ => return,
    };
    form.entry("minimum").or_insert(minimum);
    form.entry("maximum").or_insert(maximum);
}

/// The form that meets both `a` and `b`, if they do not contradict each other. Objects pool their
/// properties, which is what `#[serde(flatten)]` means.
pub(super) fn merge(a: &Keywords, b: &Keywords) -> Result<Option<Keywords>, String> {
    let mut merged = a.clone();
    for (keyword, theirs) in b {
        let ours = merged.entry(keyword).or_insert_with(|| theirs.clone());
        if ours == theirs {
            continue;
        }
        match (keyword.as_str(), ours, theirs) {
            ("type", ours, _) => match (ours.as_str(), theirs.as_str()) {
                (Some("number"), Some("integer")) | (Some("integer"), Some("number")) => {
                    *ours = "integer".into();
                }
                _ => return Ok(None),
            },
            ("enum", Value::Array(ours), Value::Array(theirs)) => {
                ours.retain(|member| theirs.contains(member));
            }
            ("required", Value::Array(ours), Value::Array(theirs)) => ours.extend(theirs.clone()),
            ("properties" | "patternProperties", Value::Object(ours), Value::Object(theirs)) => {
                for (name, schema) in theirs {
                    both(ours.entry(name).or_insert_with(|| schema.clone()), schema);
                }
            }
            ("items" | "additionalProperties" | "propertyNames", ours, _) => both(ours, theirs),
            ("uniqueItems", ours, _) => *ours = true.into(),
            ("pattern" | "multipleOf" | "prefixItems", ..) => {
                return Err(format!("its schema gives one value two different `{keyword}`s"));
            }
            (_, ours @ Value::Number(_), Value::Number(_)) => {
                let is_floor = keyword.starts_with("min") || keyword == "exclusiveMinimum";
                if (theirs.as_f64() > ours.as_f64()) == is_floor {
                    *ours = theirs.clone();
                }
            }
            _ => {}
        }
    }
    Ok(Some(merged))
}

fn both(ours: &mut Value, theirs: &Value) {
    if ours != theirs {
        *ours = json!({ "allOf": [ours, theirs] });
    }
}

/// Gives a form its type, and drops what says nothing about that type. An enum of several types
/// becomes one form for each, and an empty one becomes none.
pub(super) fn tidy(mut form: Keywords) -> Vec<Keywords> {
    let declared = TYPES.iter().find(|(name, _)| type_of(&form) == Some(name));
    if let Some(Value::Array(members)) = form.remove("enum") {
        form.retain(|keyword, _| NOTES.contains(&keyword.as_str()));
        return enums(&form, &members, declared.map(|(name, _)| *name));
    }
    let implied = || TYPES.iter().find(|(_, own)| own.iter().any(|key| form.contains_key(*key)));
    let Some((name, own)) = declared.or_else(implied) else { return vec![form] };
    form.retain(|keyword, _| match keyword.as_str() {
        "format" => matches!(*name, "string" | "number" | "integer"),
        keyword => own.contains(&keyword) || NOTES.contains(&keyword),
    });
    form.insert("type".into(), (*name).into());
    declare_required(&mut form);
    vec![form]
}

fn enums(notes: &Keywords, members: &[Value], declared: Option<&str>) -> Vec<Keywords> {
    let member_type = |member: &Value| match member {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() || declared == Some("number") => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let types = TYPES.iter().map(|(name, _)| *name);
    let types = types.filter(|name| declared.is_none_or(|declared| declared == *name));
    let form = |name: &str| {
        let members: Vec<_> = members.iter().filter(|m| member_type(m) == name).cloned().collect();
        members.first()?;
        let mut form = notes.clone();
        form.insert("type".into(), name.into());
        form.extend((name != "null").then(|| ("enum".into(), members.into())));
        Some(form)
    };
    types.filter_map(form).collect()
}

/// Lists each required key once, and makes it a property so that closing the object admits it.
fn declare_required(form: &mut Keywords) {
    let Some(Value::Array(mut required)) = form.remove("required") else { return };
    let mut seen = std::collections::HashSet::new();
    required.retain(|name| seen.insert(name.clone()));
    if required.is_empty() {
        return;
    }
    if !form.contains_key("properties") {
        form.entry("additionalProperties").or_insert(true.into());
    }
    let other = form.get("additionalProperties").filter(|other| other.is_object());
    let other = other.cloned().unwrap_or(true.into());
    if let Value::Object(properties) = form.entry("properties").or_insert(json!({})) {
        for name in required.iter().filter_map(Value::as_str) {
            properties.entry(name).or_insert_with(|| other.clone());
        }
    }
    form.insert("required".into(), required.into());
}

/// The schemas directly inside `form`, in an order that `preserve_order` does not change.
pub(super) fn children(form: &mut Keywords) -> Vec<&mut Value> {
    form.sort_keys();
    let mut children = Vec::new();
    for (keyword, value) in form {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs", Value::Object(schemas)) => {
                schemas.sort_keys();
                children.extend(schemas.values_mut());
            }
            ("prefixItems" | "anyOf", Value::Array(schemas)) => children.extend(schemas),
            ("additionalProperties", Value::Bool(_)) => {}
            ("items" | "additionalProperties" | "propertyNames", schema) => children.push(schema),
            _ => {}
        }
    }
    children
}

/// Applies `change` to `schema`, and then to each schema within it.
pub(super) fn visit(schema: &mut Value, change: &mut impl FnMut(&mut Keywords)) {
    if let Value::Object(form) = schema {
        change(form);
        children(form).into_iter().for_each(|child| visit(child, change));
    }
}
