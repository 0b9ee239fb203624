//! The subsets of JSON Schema that providers enforce while they decode.

use cantus_core::property_order;
use serde_json::{Map, Value, json};

use super::children;
use crate::json::{items, text};

/// OpenAI's caps. No provider enforces a larger schema.
const MAX_PROPERTIES: usize = 5000;
const MAX_LEVELS: usize = 10;
const MAX_ENUM_VALUES: usize = 1000;

const STRUCTURE: [&str; 13] = [
    property_order::KEYWORD,
    "$defs",
    "$ref",
    "additionalProperties",
    "anyOf",
    "const",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "title",
    "type",
];
const INEXPRESSIBLE: [&str; 3] = ["not", "patternProperties", "prefixItems"];
const FORMATS: [&str; 9] =
    ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uuid"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// Every property is required, so an optional one becomes nullable.
    OpenAi,
    /// No recursion, and almost no constraints on values.
    Anthropic,
}

impl Dialect {
    fn enforces(self, keyword: &str, value: &Value) -> bool {
        match keyword {
            "format" => FORMATS.contains(&text(value)),
            "minItems" => self == Self::OpenAi || value.as_u64().is_some_and(|least| least <= 1),
            "exclusiveMaximum" | "exclusiveMinimum" | "maxItems" | "maximum" | "minimum"
            | "multipleOf" | "pattern" => self == Self::OpenAi,
            keyword => STRUCTURE.contains(&keyword),
        }
    }
}

/// The strict form of a published schema. Maps, tuples and values of any type have none.
pub(super) fn strict(schema: &Value, dialect: Dialect) -> Option<Value> {
    let mut schema = schema.clone();
    StrictRewriter { dialect, properties: 0, enum_values: 0 }.visit(&mut schema, 0)?;
    Some(schema)
}

struct StrictRewriter {
    dialect: Dialect,
    properties: usize,
    enum_values: usize,
}

impl StrictRewriter {
    fn visit(&mut self, schema: &mut Value, mut level: usize) -> Option<()> {
        self.enum_values += items(&schema["enum"]).len();
        let is_object = schema["type"] == "object";
        let object = schema.as_object_mut()?;
        let has_any = |keywords: &[&str]| keywords.iter().any(|key| object.contains_key(*key));
        if has_any(&INEXPRESSIBLE) || !has_any(&["type", "anyOf", "enum", "const", "$ref"]) {
            return None;
        }
        self.move_unsupported_to_description(object);

        level += usize::from(is_object);
        for child in children(object) {
            self.visit(child, level)?;
        }
        if is_object {
            self.close(object)?;
        }
        // Only recursion leaves a reference in a published schema. OpenAI allows no key beside one.
        if object.contains_key("$ref") {
            (self.dialect == Dialect::OpenAi).then_some(())?;
            object.retain(|keyword, _| keyword == "$ref");
        }
        let fits = self.properties <= MAX_PROPERTIES && self.enum_values <= MAX_ENUM_VALUES;
        (fits && level <= MAX_LEVELS).then_some(())
    }

    /// Moves what the provider would refuse into the description. Skills still check it.
    fn move_unsupported_to_description(&self, object: &mut Map<String, Value>) {
        let (kept, rest): (Map<_, _>, Map<_, _>) = std::mem::take(object)
            .into_iter()
            .partition(|(keyword, value)| self.dialect.enforces(keyword, value));
        *object = kept;
        if !rest.is_empty() {
            let description = object.entry("description").or_insert(Value::Null);
            let joined = format!("{} {}", text(description), property_order::to_text(&rest.into()));
            *description = joined.trim_start().into();
        }
    }

    fn close(&mut self, object: &mut Map<String, Value>) -> Option<()> {
        let others = object.insert("additionalProperties".into(), false.into());
        if others.is_some_and(|others| others != false) {
            return None;
        }
        let required = object.get("required").cloned().unwrap_or_default();
        let properties = object.get_mut("properties")?.as_object_mut()?;
        self.properties += properties.len();
        if self.dialect == Dialect::OpenAi {
            for (name, property) in properties.iter_mut() {
                if !items(&required).iter().any(|one| one == name) {
                    make_nullable(property);
                }
            }
            let mut names: Vec<_> = properties.keys().cloned().collect();
            names.sort();
            object.insert("required".into(), names.into());
        }
        Some(())
    }
}

fn make_nullable(schema: &mut Value) {
    let nothing = json!({ "type": "null" });
    match schema.get_mut("anyOf") {
        Some(Value::Array(forms)) if forms.iter().any(|form| form["type"] == "null") => {}
        Some(Value::Array(forms)) => forms.push(nothing),
        _ => *schema = json!({ "anyOf": [schema.take(), nothing] }),
    }
}

/// What is left of Anthropic's caps, which hold for all the strict schemas of a request together.
pub(crate) struct AnthropicCaps {
    pub(crate) tools: usize,
    optional_properties: usize,
    unions: usize,
}

impl Default for AnthropicCaps {
    fn default() -> Self {
        Self { tools: 20, optional_properties: 24, unions: 16 }
    }
}

impl AnthropicCaps {
    /// Counts a strict `schema` against the caps, unless it would pass one.
    pub(crate) fn admit(&mut self, mut schema: Value) -> Option<Value> {
        let (mut optional_properties, mut unions) = (self.optional_properties, self.unions);
        let mut pending = vec![&mut schema];
        while let Some(part) = pending.pop() {
            let properties = part["properties"].as_object().map_or(0, Map::len);
            let optional = properties.saturating_sub(items(&part["required"]).len());
            optional_properties = optional_properties.checked_sub(optional)?;
            unions = unions
                .checked_sub(usize::from(part["anyOf"].is_array() || part["type"].is_array()))?;
            pending.extend(part.as_object_mut().into_iter().flat_map(children));
        }
        (self.optional_properties, self.unions) = (optional_properties, unions);
        Some(schema)
    }
}
