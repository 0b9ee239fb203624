//! The form of a schema that every provider takes: an object at the root, objects for schemas,
//! standard formats, and references only where they cannot be inlined.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::{children, has_type, wire_name};
use crate::json::items;

/// Past these, references stay references: inlining can grow exponentially.
const MAX_INLINED_SCHEMAS: usize = 10_000;
const MAX_INLINED_DEPTH: usize = 32;

const DROPPED: [&str; 5] = ["$schema", "$id", "$comment", "$defs", "definitions"];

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

pub(super) fn clean(source: &Value) -> Result<Value, String> {
    let mut cleaner = Cleaner { source, open: vec![String::new()], kept: BTreeSet::new(), seen: 0 };
    let mut root = source.clone();
    cleaner.visit(&mut root)?;
    let mut root = object_root(root)?;

    let mut definitions = Map::new();
    while let Some(pointer) = cleaner.kept.pop_first() {
        let name = definition_name(&pointer);
        if !definitions.contains_key(&name) {
            let mut definition = cleaner.target(&pointer)?;
            cleaner.open = vec![String::new(), pointer];
            cleaner.visit(&mut definition)?;
            definitions.insert(name, definition);
        }
    }
    if !definitions.is_empty() {
        root.insert("$defs".into(), definitions.into());
    }
    Ok(root.into())
}

struct Cleaner<'a> {
    source: &'a Value,
    /// The pointers that are being inlined. Meeting one of them again is a cycle.
    open: Vec<String>,
    /// The pointers that were left as references, and so need a definition.
    kept: BTreeSet<String>,
    seen: usize,
}

impl Cleaner<'_> {
    fn visit(&mut self, schema: &mut Value) -> Result<(), String> {
        self.seen += 1;
        let Value::Object(object) = schema else {
            *schema = if *schema == false { json!({ "not": {} }) } else { json!({}) };
            return Ok(());
        };
        object.retain(|keyword, value| match keyword.as_str() {
            "format" => STANDARD_FORMATS.iter().any(|format| value == format),
            keyword => !DROPPED.contains(&keyword),
        });
        for child in children(object) {
            self.visit(child)?;
        }
        if let Some(Value::String(reference)) = object.remove("$ref") {
            for (keyword, value) in self.resolve(&reference)? {
                object.entry(keyword).or_insert(value);
            }
        }
        // OpenAI refuses an array with no `items`.
        if has_type(object, "array") {
            object.entry("items").or_insert_with(|| json!({}));
        }
        Ok(())
    }

    /// The keywords that stand for `reference`.
    fn resolve(&mut self, reference: &str) -> Result<Map<String, Value>, String> {
        let Some(fragment) = reference.strip_prefix('#') else {
            return Err(format!("its `$ref` to `{reference}` points outside it"));
        };
        let pointer = percent_decode_str(fragment).decode_utf8_lossy().into_owned();
        let is_spent = self.seen > MAX_INLINED_SCHEMAS || self.open.len() > MAX_INLINED_DEPTH;
        if is_spent || self.open.contains(&pointer) {
            let mut reference = "#".to_owned();
            if !pointer.is_empty() {
                reference = format!("#/$defs/{}", definition_name(&pointer));
                self.kept.insert(pointer);
            }
            return Ok(Map::from_iter([("$ref".into(), reference.into())]));
        }
        let mut target = self.target(&pointer)?;
        self.open.push(pointer);
        self.visit(&mut target)?;
        self.open.pop();
        Ok(into_object(target))
    }

    fn target(&self, pointer: &str) -> Result<Value, String> {
        let target = self.source.pointer(pointer).cloned();
        target.ok_or_else(|| format!("its `$ref` to `#{pointer}` points at nothing"))
    }
}

fn definition_name(pointer: &str) -> String {
    wire_name(pointer.strip_prefix("/$defs/").unwrap_or(pointer)).into_owned()
}

fn into_object(value: Value) -> Map<String, Value> {
    if let Value::Object(object) = value { object } else { Map::new() }
}

/// Folds the unions of a root into its own properties. That allows more than the union did, and
/// the skill's own check refuses the difference.
fn object_root(root: Value) -> Result<Map<String, Value>, String> {
    let mut root = into_object(root);
    if root.contains_key("type") && !has_type(&root, "object") {
        return Err("its root is not an object".into());
    }
    let mut properties = root.remove("properties").map(into_object).unwrap_or_default();
    let mut required = items(&root.remove("required").unwrap_or_default()).to_vec();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let Some(Value::Array(branches)) = root.remove(keyword) else { continue };
        let branches: Vec<_> =
            branches.into_iter().flat_map(object_root).map(Value::from).collect();
        if branches.is_empty() {
            return Err(format!("no branch of its `{keyword}` is an object"));
        }
        for branch in &branches {
            for name in items(&branch["required"]) {
                let needs = |other: &Value| items(&other["required"]).contains(name);
                if (keyword == "allOf" || branches.iter().all(needs)) && !required.contains(name) {
                    required.push(name.clone());
                }
            }
        }
        let combine = if keyword == "allOf" { "allOf" } else { "anyOf" };
        for mut branch in branches {
            for (name, schema) in into_object(branch["properties"].take()) {
                add_choice(properties.entry(name).or_insert(Value::Null), combine, schema);
            }
        }
    }
    root.remove("title");
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    Ok(root)
}

fn add_choice(property: &mut Value, combine: &str, schema: Value) {
    if property.is_null() {
        *property = schema;
    } else if *property == schema || items(&property[combine]).contains(&schema) {
        // Branches often share a property.
    } else if let Some(Value::Array(choices)) = property.get_mut(combine) {
        choices.push(schema);
    } else {
        *property = json!({ combine: [property.take(), schema] });
    }
}
