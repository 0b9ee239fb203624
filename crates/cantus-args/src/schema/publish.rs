//! Makes a simplified schema fit to show: what every provider and MCP client accepts.

use serde_json::{Map, Value, json};

use super::{FIELD_NUMBER, Keywords, Origin, flat, format};

/// The formats that JSON Schema defines.
const STANDARD_FORMATS: [&str; 19] = [
    "date",
    "date-time",
    "duration",
    "email",
    "hostname",
    "idn-email",
    "idn-hostname",
    "ipv4",
    "ipv6",
    "iri",
    "iri-reference",
    "json-pointer",
    "regex",
    "relative-json-pointer",
    "time",
    "uri",
    "uri-reference",
    "uri-template",
    "uuid",
];

/// The schema that a model sees. Its root is an object with `properties`.
pub fn publish(mut schema: Value, origin: Origin) -> Result<Value, String> {
    clean(&mut schema, origin);
    let Value::Object(mut root) = schema else { unreachable!("a simple schema is an object") };
    let forms = match root.remove("anyOf") {
        Some(Value::Array(forms)) => forms,
        _ => vec![root.clone().into()],
    };
    let is_object = |form: &Value| match form.get("type") {
        Some(name) => name == "object" && form.get("enum").is_none(),
        None => form.get("not").is_none(),
    };
    let forms: Vec<_> = forms.iter().filter(|form| form["type"] != "null").collect();
    if forms.is_empty() || !forms.iter().all(|form| is_object(form)) {
        return Err("its schema must describe an object".to_owned());
    }
    if !root.contains_key("type") {
        root.extend(fold(&forms));
    }
    root.entry("properties").or_insert(json!({}));
    let mut root = Value::Object(root);
    root.sort_all_objects();
    Ok(root)
}

fn clean(schema: &mut Value, origin: Origin) {
    let Value::Object(form) = schema else { return };
    form.remove(FIELD_NUMBER);
    if form.get("format").is_some_and(|format| !STANDARD_FORMATS.iter().any(|name| format == name))
    {
        let removed = form.remove("format");
        if let Some((_, example)) = removed.as_ref().and_then(Value::as_str).and_then(format::named)
        {
            form.entry("examples").or_insert(json!([example]));
        }
    }
    if flat::type_of(form) == Some("object") && !form.contains_key("enum") {
        let closed = origin.closes(form);
        form.entry("additionalProperties").or_insert((!closed).into());
    }
    for child in flat::children(form) {
        clean(child, origin);
    }
}

/// Takes out of a published schema what release 0.1 did not put there, so that its records replay.
pub fn as_first_published(schema: &mut Value) {
    flat::visit(schema, &mut |form| {
        if form.get("examples").is_some_and(|all| all[0].as_str().is_some_and(format::is_example)) {
            form.remove("examples");
        }
        if form.get("properties") == Some(&json!({})) {
            form.retain(|keyword, value| keyword != "additionalProperties" || !value.is_boolean());
        }
    });
}

/// One object that admits whatever any of `forms` does, as providers refuse a union at the root.
/// The plan still holds a call to one of the forms.
fn fold(forms: &[&Value]) -> Keywords {
    let mut choices = std::collections::BTreeMap::<&String, Vec<&Value>>::new();
    for (name, schema) in forms.iter().filter_map(|form| form["properties"].as_object()).flatten() {
        let choices = choices.entry(name).or_default();
        if !choices.contains(&schema) {
            choices.push(schema);
        }
    }
    let properties = choices.into_iter().map(|(name, choices)| match choices.as_slice() {
        [only] => (name.clone(), (*only).clone()),
        _ => (name.clone(), json!({ "anyOf": choices })),
    });
    let required = |form: &Value| form["required"].as_array().cloned().unwrap_or_default();
    let mut always = required(forms[0]);
    always.retain(|name| forms.iter().all(|form| required(form).contains(name)));
    let open = forms.iter().any(|form| {
        form["additionalProperties"] != false || form.get("patternProperties").is_some()
    });

    let mut root = Map::new();
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.collect());
    root.insert("additionalProperties".into(), open.into());
    root.extend((!always.is_empty()).then(|| ("required".into(), always.into())));
    root
}
