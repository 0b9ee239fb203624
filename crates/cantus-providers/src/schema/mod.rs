//! Skills' names and schemas in the forms that providers accept.

mod strict;

use std::borrow::Cow;

use cantus_core::{
    Spec,
    model::{ModelError, ModelErrorKind},
};
use serde_json::{Map, Value, json};

pub(crate) use self::strict::{AnthropicCaps, Dialect};
use crate::json::{items, patch, text};

const MAX_NAME_BYTES: usize = 64;

/// A skill, or the type of an answer, as it is sent.
pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) schema: Value,
}

impl Tool {
    pub(crate) fn new(spec: &Spec) -> Result<Self, ModelError> {
        let mut schema = spec.published_schema().map_err(|reason| {
            let message = format!("the schema of `{}` cannot be sent: {reason}", spec.name);
            ModelError::new(ModelErrorKind::InvalidRequest, message)
        })?;
        add_items(&mut schema);
        // A non-ASCII name is sent as underscores and a hash, so the description carries the real
        // one.
        let description = if spec.name.is_ascii() {
            spec.description.clone()
        } else {
            format!("{}: {}", spec.name, spec.description)
        };
        Ok(Self { name: wire_name(&spec.name).into_owned(), description, schema })
    }

    /// The schema with each union of single values as an `enum`, which is all that Gemini enforces.
    pub(crate) fn with_enums(&self) -> Value {
        let mut schema = self.schema.clone();
        join_single_values(&mut schema);
        schema
    }

    /// The strict form of the schema, if it is `wanted` and the schema has one.
    pub(crate) fn strict(&self, dialect: Dialect, wanted: bool) -> Option<Value> {
        wanted.then(|| strict::strict(&self.schema, dialect)).flatten()
    }
}

/// `name` if every provider accepts it. Otherwise a form that depends on nothing but `name`, and
/// ends in its hash so that `a.b` and `a_b` stay apart.
pub(crate) fn wire_name(name: &str) -> Cow<'_, str> {
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if starts_well && name.len() <= MAX_NAME_BYTES && name.chars().all(is_plain) {
        return name.into();
    }
    let suffix = format!("_{:08x}", hash(name));
    let lead = name.starts_with(|first: char| first.is_ascii_digit() || first == '-');
    let plain = name.chars().map(|char| if is_plain(char) { char } else { '_' });
    let stem = lead.then_some('_').into_iter().chain(plain).take(MAX_NAME_BYTES - suffix.len());
    stem.chain(suffix.chars()).collect()
}

/// FNV-1a. The standard hasher may change with the compiler, which would invalidate prompt caches.
pub(crate) fn hash(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

pub(crate) fn is_plain(char: char) -> bool {
    char.is_ascii_alphanumeric() || matches!(char, '_' | '-')
}

/// OpenAI refuses an array with no `items`.
fn add_items(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    if keywords.get("type").is_some_and(|name| name == "array") {
        keywords.entry("items").or_insert_with(|| json!({}));
    }
    children(keywords).into_iter().for_each(add_items);
}

fn join_single_values(schema: &mut Value) {
    let (mut values, mut description) = (Vec::new(), text(&schema["description"]).to_owned());
    let forms = items(&schema["anyOf"]);
    for form in forms {
        let listed = form.get("const").map_or(items(&form["enum"]), std::slice::from_ref);
        if listed.is_empty() || form["type"] != forms[0]["type"] {
            values.clear();
            break;
        }
        values.extend_from_slice(listed);
        if let Some(meaning) = form["description"].as_str() {
            description += &format!(
                "\n{}: {meaning}",
                Value::from(listed).to_string().trim_matches(['[', ']'])
            );
        }
    }
    if !values.is_empty() {
        let description = (!description.is_empty()).then_some(description.trim_start());
        let joined = json!({ "anyOf": null, "enum": values, "type": forms[0]["type"], "description": description });
        patch(schema, joined);
    }
    schema.as_object_mut().into_iter().flat_map(children).for_each(join_single_values);
}

/// The schemas directly inside a published schema. Going by keyword is what keeps a parameter named
/// `type`, or the contents of a `default`, from being taken for a schema.
fn children(schema: &mut Map<String, Value>) -> Vec<&mut Value> {
    let inside = schema.iter_mut().flat_map(|(keyword, value)| match (keyword.as_str(), value) {
        ("properties" | "patternProperties" | "$defs", Value::Object(named)) => {
            named.values_mut().collect()
        }
        ("anyOf" | "prefixItems", Value::Array(list)) => list.iter_mut().collect(),
        ("additionalProperties" | "items", one @ Value::Object(_)) => vec![one],
        _ => Vec::new(),
    });
    inside.collect()
}
