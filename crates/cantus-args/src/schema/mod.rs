//! Brings any JSON Schema into one simple form, from which come both the plan that checks
//! arguments and the schema that a model sees.
//!
//! In that form a schema is a `$ref` to a recursive definition, a flat schema with at most one
//! `type`, or an `anyOf` of those.

mod flat;
pub mod format;
mod keyword;
pub mod order;
mod publish;
mod refs;
mod unchecked;

use std::collections::BTreeSet;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Map, Value, json};

pub use self::publish::{as_first_published, publish};
use self::refs::Refs;
use crate::value::{MAX_STORED_DEPTH, nests_within};

/// The keywords of one schema.
pub type Keywords = Map<String, Value>;

pub type Unchecked = BTreeSet<&'static str>;

/// Pins a field's number in protobuf. Models never see it.
pub const FIELD_NUMBER: &str = "x-protobuf-field";

/// Keywords that describe a value and put no limit on it.
const NOTES: [&str; 5] = ["description", "default", "examples", "deprecated", FIELD_NUMBER];

const MAX_DEPTH: usize = 128;
const MAX_SCHEMAS: usize = 100_000;

/// Where a schema came from, which settles what its silences mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Derived from Rust types, which serde will build from the arguments.
    Rust,
    /// Given at run time.
    Document,
}

impl Origin {
    /// Whether an object that says nothing about other keys refuses them. In a document,
    /// an object with no properties is the usual way to ask for any object.
    pub fn closes(self, object: &Keywords) -> bool {
        let properties = object.get("properties").and_then(Value::as_object);
        self == Self::Rust || properties.is_some_and(|properties| !properties.is_empty())
    }
}

pub fn of<T: JsonSchema>() -> Value {
    SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>().to_value()
}

/// `document` in the simple form, with recursive definitions under `$defs`.
pub fn simplify(document: &Value) -> Result<Value, String> {
    Ok(simplify_with_gaps(document)?.0)
}

/// Like [`simplify`], and gives the keywords that the simple form does not fully enforce.
pub fn simplify_with_gaps(document: &Value) -> Result<(Value, Unchecked), String> {
    let mut simplifier = Simplifier::new(document);
    let mut root = simplifier.simplify(document, false, 0)?;
    // A skill with no parameters takes none.
    if let Value::Object(root) = &mut root
        && root.get("properties") == Some(&json!({}))
    {
        root.entry("additionalProperties").or_insert(false.into());
    }
    let mut definitions = Map::new();
    while let Some((name, target)) = simplifier.refs.definition(definitions.len()) {
        definitions.insert(name, simplifier.simplify(target, false, 0)?);
    }
    if !definitions.is_empty() {
        root["$defs"] = definitions.into();
    }
    if !nests_within(&root, MAX_STORED_DEPTH) {
        return Err(format!("its schema nests over {MAX_STORED_DEPTH} levels of JSON"));
    }
    // Keys come in another order under serde_json's `preserve_order`, and nothing may show it.
    root.sort_all_objects();
    Ok((root, simplifier.unchecked))
}

/// Whether `schema`, a part of `document`, admits one of `types` other than as an enum.
pub fn admits(document: &Value, schema: &Value, types: &[&str]) -> Result<bool, String> {
    let forms = Simplifier::new(document).expand(schema, false, 0)?.forms;
    let mut open = forms.iter().filter(|form| !form.contains_key("enum"));
    Ok(open.any(|form| flat::type_of(form).is_some_and(|name| types.contains(&name))))
}

/// The forms that a value can take. Their own subschemas are not yet simplified.
#[derive(Default)]
struct Expansion {
    notes: Keywords,
    forms: Vec<Keywords>,
}

struct Simplifier<'a> {
    refs: Refs<'a>,
    schemas: usize,
    unchecked: Unchecked,
}

impl<'a> Simplifier<'a> {
    fn new(document: &'a Value) -> Self {
        Self { refs: Refs::new(document), schemas: 0, unchecked: Unchecked::new() }
    }

    fn spend(&mut self, schemas: usize, depth: usize) -> Result<(), String> {
        self.schemas = self.schemas.saturating_add(schemas);
        if depth > MAX_DEPTH {
            return Err(format!("its schema nests over {MAX_DEPTH} levels, or a `$ref` is itself"));
        }
        if self.schemas > MAX_SCHEMAS {
            return Err(format!("its schema has over {MAX_SCHEMAS} parts once inlined"));
        }
        Ok(())
    }

    fn simplify(&mut self, schema: &Value, keep_ref: bool, depth: usize) -> Result<Value, String> {
        let Expansion { notes, forms } = self.expand(schema, keep_ref, depth)?;
        let mut forms: Vec<_> = forms.into_iter().flat_map(flat::tidy).collect();
        for child in forms.iter_mut().flat_map(flat::children) {
            *child = self.simplify(child, true, depth + 1)?;
        }
        let mut simple = match forms.len() {
            0 => Map::from_iter([("not".to_owned(), json!({}))]),
            1 => forms.remove(0),
            _ => Map::from_iter([("anyOf".to_owned(), forms.into())]),
        };
        simple.extend(notes);
        Ok(simple.into())
    }

    /// With `keep_ref`, a recursive `$ref` that nothing is merged into stays a reference.
    fn expand(
        &mut self,
        schema: &Value,
        keep_ref: bool,
        depth: usize,
    ) -> Result<Expansion, String> {
        self.spend(1, depth)?;
        let keywords = match schema {
            Value::Object(keywords) if keywords.get("not") != Some(&json!({})) => keywords,
            Value::Object(_) | Value::Bool(false) => return Ok(Expansion::default()),
            Value::Bool(true) => &Map::new(),
            other => return Err(format!("{} is not a schema", super::cut(&other.to_string()))),
        };
        keyword::check_limits(keywords)?;
        let list = |keyword| keywords.get(keyword).and_then(Value::as_array);
        let reference = keywords.get("$ref").and_then(Value::as_str);
        let all = list("allOf").map_or(&[][..], Vec::as_slice);
        let union = |keyword| Some((keyword, list(keyword)?));
        let unions: Vec<_> = ["anyOf", "oneOf"].into_iter().filter_map(union).collect();
        self.unchecked.extend(unchecked::dropped(keywords));

        let forms = flat::own_forms(keywords)?;
        let keep_ref = keep_ref
            && forms.iter().all(Map::is_empty)
            && usize::from(reference.is_some()) + all.len() + unions.len() == 1;
        let mut parts = Vec::new();
        if let Some(reference) = reference {
            parts.push(self.reference(reference, keep_ref, depth)?);
        }
        for part in all {
            parts.push(self.expand(part, keep_ref, depth + 1)?);
        }
        for (keyword, branches) in unions {
            let union = self.union(branches, keep_ref, depth)?;
            if keyword == "oneOf" && unchecked::may_overlap(&union.forms) {
                self.unchecked.insert(keyword);
            }
            parts.push(union);
        }
        if !parts.is_empty() && keywords.get("unevaluatedProperties").is_some_and(|it| *it != true)
        {
            self.unchecked.insert("unevaluatedProperties");
        }

        let notes = keywords.iter().filter(|(keyword, value)| keyword::is_note(keyword, value));
        let mut whole = Expansion { notes: notes.map(flat::owned).collect(), forms };
        for mut part in parts {
            self.spend(whole.forms.len().saturating_mul(part.forms.len()), depth)?;
            let pairs = whole.forms.iter().flat_map(|a| part.forms.iter().map(move |b| (a, b)));
            let loosened = |(a, b)| unchecked::loosened(a, b).chain(unchecked::loosened(b, a));
            self.unchecked.extend(pairs.clone().flat_map(loosened));
            let merged = pairs.filter_map(|(a, b)| flat::merge(a, b).transpose());
            whole.forms = merged.collect::<Result<_, _>>()?;
            part.notes.extend(whole.notes);
            whole.notes = part.notes;
        }
        // OpenAPI's way to write a union with null.
        if keywords.get("nullable") == Some(&Value::Bool(true)) {
            whole.forms.push(Map::from_iter([("type".to_owned(), "null".into())]));
        }
        Ok(whole)
    }

    fn reference(&mut self, uri: &str, keep_ref: bool, depth: usize) -> Result<Expansion, String> {
        let target = self.refs.resolve(uri)?;
        if self.refs.has_inner_ids() {
            self.unchecked.insert("$id");
        }
        if !(keep_ref && self.refs.is_recursive(uri)) {
            return self.expand(target, keep_ref, depth + 1);
        }
        let form = Map::from_iter([("$ref".to_owned(), self.refs.keep(uri, target).into())]);
        Ok(Expansion { notes: Map::new(), forms: vec![form] })
    }

    fn union(&mut self, of: &[Value], keep_ref: bool, depth: usize) -> Result<Expansion, String> {
        let mut union = Expansion::default();
        for branch in of {
            let Expansion { notes, mut forms } = self.expand(branch, keep_ref, depth + 1)?;
            match forms.as_mut_slice() {
                [only] => only.extend(notes),
                _ => union.notes.extend(notes.into_iter().filter(|(key, _)| key == "description")),
            }
            union.forms.extend(forms);
        }
        Ok(union)
    }
}
