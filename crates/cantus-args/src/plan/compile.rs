//! From a simplified schema to a [`Plan`].

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{
    Count, Field, Integer, List, Node, NodeId, Number, Object, Others, Pattern, Plan, Text, Union,
    Width,
};
use crate::{
    json::write_key,
    schema::{self, Origin, Unchecked, format},
    walk::Rules,
};

impl Plan {
    /// The plan for an arguments object, and the schema that a model is shown for it.
    pub fn with_schema(document: &Value, origin: Origin) -> Result<(Self, Value), String> {
        let (simple, mut unchecked) = schema::simplify_with_gaps(document)?;
        // schemars writes these for enums and flattened structs, which serde holds to them.
        let by_serde = ["additionalProperties", "oneOf", "unevaluatedProperties"];
        unchecked.retain(|keyword| origin == Origin::Document || !by_serde.contains(keyword));
        let mut plan = Self::compile(&simple, origin)?;
        plan.unchecked.extend(unchecked);
        Ok((plan, schema::publish(simple, origin)?))
    }

    pub fn compile(simple: &Value, origin: Origin) -> Result<Self, String> {
        let definitions = || simple["$defs"].as_object().into_iter().flatten();
        let ids = definitions().enumerate().map(|(id, (name, _))| (format!("#/$defs/{name}"), id));
        let nodes = definitions().map(|_| Node::Never).collect();
        let plan = Self { nodes, root: 0, origin, unchecked: Unchecked::new() };
        let mut compiler = Compiler { plan, definitions: ids.collect() };
        for (id, (_, definition)) in definitions().enumerate() {
            compiler.plan.nodes[id] = compiler.node(definition)?;
        }
        let root = compiler.add(simple)?;
        let mut plan = Self { root, ..compiler.plan };
        for id in 0..plan.nodes.len() {
            plan.find_tag(id);
            plan.clean_defaults(id);
        }
        Ok(plan)
    }

    /// A plan that nothing passes.
    pub fn never() -> Self {
        Self {
            nodes: vec![Node::Never],
            root: 0,
            origin: Origin::Document,
            unchecked: Unchecked::new(),
        }
    }

    fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Finds a required key that has one value in each branch of a union, and another in the next.
    fn find_tag(&mut self, id: NodeId) {
        let Node::Union(Union { branches, .. }) = &self[id] else { return };
        let Node::Object(first) = &self[branches[0]] else { return };
        let constant = |branch: NodeId, key: &str| {
            let Node::Object(object) = &self[branch] else { return None };
            let field = &object.fields[object.position(key)?];
            match &self[field.node] {
                Node::Choice(only) if only.len() == 1 && field.required => Some(only[0].clone()),
                _ => None,
            }
        };
        let tag = first.fields.iter().find_map(|Field { name, .. }| {
            let values = branches.iter().map(|branch| constant(*branch, name));
            let values = values.collect::<Option<Vec<_>>>()?;
            let distinct = values.iter().enumerate().all(|(i, value)| !values[..i].contains(value));
            distinct.then(|| (name.clone(), values))
        });
        let tag = tag.map(|(name, values)| (name, self.push(Node::Choice(values))));
        if let Node::Union(union) = &mut self.nodes[id] {
            union.tag = tag;
        }
    }

    /// Passes each default through its own field's rules, and forgets one that fails them.
    fn clean_defaults(&mut self, id: NodeId) {
        let Node::Object(object) = &self[id] else { return };
        let clean = |field: &Field| {
            let clean = self.clean_value(field.node, field.default.as_ref()?, Rules::FILLED);
            clean.ok().map(|clean| clean.json)
        };
        let defaults: Vec<_> = object.fields.iter().map(clean).collect();
        if let Node::Object(object) = &mut self.nodes[id] {
            object.fields.iter_mut().zip(defaults).for_each(|(field, clean)| field.default = clean);
        }
    }
}

struct Compiler {
    plan: Plan,
    definitions: HashMap<String, NodeId>,
}

impl Compiler {
    fn add(&mut self, schema: &Value) -> Result<NodeId, String> {
        if let Some(id) = schema["$ref"].as_str().and_then(|uri| self.definitions.get(uri)) {
            return Ok(*id);
        }
        let node = self.node(schema)?;
        Ok(self.plan.push(node))
    }

    fn node(&mut self, schema: &Value) -> Result<Node, String> {
        if let Some(forms) = schema["anyOf"].as_array() {
            return self.union(forms);
        }
        if let Some(members) = schema["enum"].as_array() {
            return Ok(Node::Choice(members.clone()));
        }
        Ok(match schema["type"].as_str() {
            Some("null") => Node::Null,
            Some("boolean") => Node::Bool,
            Some("integer") => Node::Integer(integer(schema)),
            Some("number") => Node::Number(number(schema)),
            Some("string") => Node::Text(self.text(schema)?),
            Some("array") => Node::List(self.list(schema)?),
            Some("object") => Node::Object(self.object(schema)?),
            _ if schema.get("not").is_some() => Node::Never,
            _ => Node::Any,
        })
    }

    fn union(&mut self, forms: &[Value]) -> Result<Node, String> {
        let (mut branches, mut choice) = (Vec::new(), None);
        for form in forms.iter().filter(|form| form["type"] != "null") {
            // An enum whose variants have doc comments comes as one form for each.
            match (form["enum"].as_array(), choice.map(|id: NodeId| &mut self.plan.nodes[id])) {
                (Some(more), Some(Node::Choice(members))) => members.extend(more.iter().cloned()),
                (members, _) => {
                    let id = self.add(form)?;
                    choice = choice.or(members.map(|_| id));
                    branches.push(id);
                }
            }
        }
        let nullable = forms.iter().any(|form| form["type"] == "null");
        Ok(match (branches.as_slice(), nullable) {
            ([], _) => Node::Null,
            ([only], true) => Node::Optional(*only),
            ([only], false) => std::mem::replace(&mut self.plan.nodes[*only], Node::Never),
            (_, true) => Node::Optional(self.plan.push(Node::Union(Union { branches, tag: None }))),
            (_, false) => Node::Union(Union { branches, tag: None }),
        })
    }

    fn text(&mut self, schema: &Value) -> Result<Text, String> {
        let pattern = schema["pattern"].as_str().map(|source| self.pattern(source)).transpose()?;
        let is_typed = self.plan.origin == Origin::Rust;
        let format = schema["format"].as_str().and_then(format::named).filter(|_| is_typed);
        Ok(Text {
            length: count(schema, "minLength", "maxLength"),
            pattern: pattern.flatten(),
            format,
        })
    }

    /// Servers often publish look-around or long repetitions, which no linear-time engine holds.
    /// Their tools stay usable, and such a pattern is left for them to check.
    fn pattern(&mut self, source: &str) -> Result<Option<Pattern>, String> {
        let is_beyond_us = |error: &regex::Error| match error {
            regex::Error::Syntax(why) => why.contains("not supported") || source.contains(r"\k<"),
            _ => true,
        };
        match Pattern::new(source) {
            Ok(pattern) => Ok(Some(pattern)),
            Err(error) if self.plan.origin == Origin::Document && is_beyond_us(&error) => {
                self.plan.unchecked.insert("pattern");
                Ok(None)
            }
            Err(error) => Err(format!("the pattern {source:?} is not valid: {error}")),
        }
    }

    fn list(&mut self, schema: &Value) -> Result<List, String> {
        let prefix = schema["prefixItems"].as_array().into_iter().flatten();
        Ok(List {
            prefix: prefix.map(|item| self.add(item)).collect::<Result<_, _>>()?,
            item: self.add(&schema["items"])?,
            count: count(schema, "minItems", "maxItems"),
            unique: schema["uniqueItems"] == true,
        })
    }

    fn object(&mut self, schema: &Value) -> Result<Object, String> {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let place = |name: &str| required.iter().position(|required| required == name);
        let mut fields = Vec::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let mut label = String::from("{");
            write_key(name, &mut label);
            fields.push(Field {
                name: name.clone(),
                label: label.split_off(1),
                node: self.add(property)?,
                required: place(name).is_some(),
                default: property.get("default").map(Value::to_string),
                #[cfg(feature = "protobuf")]
                pinned_number: property.get(schema::FIELD_NUMBER).cloned(),
            });
        }
        fields.sort_by_cached_key(|field| place(&field.name).unwrap_or(usize::MAX));

        let closed = schema.as_object().is_some_and(|object| self.plan.origin.closes(object));
        let mut others = match &schema["additionalProperties"] {
            Value::Null if self.plan.origin == Origin::Rust => Others::WouldBeLost,
            Value::Null if closed => Others::Refused,
            Value::Bool(false) => Others::Refused,
            other => Others::Allowed(self.add(other)?),
        };
        let mut patterns = Vec::new();
        for (source, value) in schema["patternProperties"].as_object().into_iter().flatten() {
            match self.pattern(source)? {
                Some(pattern) => patterns.push((pattern, self.add(value)?)),
                None => others = Others::Allowed(self.add(&json!({}))?),
            }
        }
        // A key is held to its own schema, or else to that of the first pattern that it matches.
        let is_named = |pattern: &Pattern| fields.iter().any(|field| pattern.matches(&field.name));
        if patterns.len() > 1 || patterns.iter().any(|(pattern, _)| is_named(pattern)) {
            self.plan.unchecked.insert("patternProperties");
        }
        let keys = schema.get("propertyNames").map(|keys| self.add(keys)).transpose()?;
        let count = count(schema, "minProperties", "maxProperties");
        let mut object = Object { fields: Vec::new(), required: 0, patterns, others, keys, count };
        object.set_fields(fields);
        Ok(object)
    }
}

fn count(schema: &Value, min: &str, max: &str) -> Count {
    let limit = |keyword: &str| schema[keyword].as_f64().map(|limit| limit as usize);
    Count { min: limit(min).unwrap_or(0), max: limit(max).unwrap_or(usize::MAX) }
}

fn integer(schema: &Value) -> Integer {
    let bound = |keyword: &str, round: fn(f64) -> f64| {
        let number = schema[keyword].as_number()?;
        number.as_i128().or_else(|| Some(round(number.as_f64()?) as i128))
    };
    let width = match schema["format"].as_str() {
        Some("int8" | "int16" | "int32") => Some(Width::I32),
        Some("uint8" | "uint16" | "uint32") => Some(Width::U32),
        Some("int" | "int64") => Some(Width::I64),
        Some("uint" | "uint64") => Some(Width::U64),
        Some("int128" | "uint128") => Some(Width::Wide),
        _ => None,
    };
    let (floor, ceiling) = match width {
        Some(Width::Wide) => (i128::MIN, i128::MAX),
        Some(Width::I64) => (i64::MIN.into(), i64::MAX.into()),
        // What a `serde_json::Value` holds exactly.
        _ => (i64::MIN.into(), u64::MAX.into()),
    };
    let format = schema["format"].as_str().and_then(|format| format.split_once("int"));
    let of_type =
        match format.map(|(sign, bits)| (sign, bits.parse().unwrap_or(64u32).clamp(8, 64))) {
            Some(("u", bits)) => 0..=(1 << bits) - 1,
            Some((_, bits)) => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
            None => floor..=ceiling,
        };
    let above = bound("exclusiveMinimum", f64::floor).map(|above| above.saturating_add(1));
    let below = bound("exclusiveMaximum", f64::ceil).map(|below| below.saturating_sub(1));
    Integer {
        min: [bound("minimum", f64::ceil), above].into_iter().flatten().fold(floor, i128::max),
        max: [bound("maximum", f64::floor), below].into_iter().flatten().fold(ceiling, i128::min),
        multiple_of: schema["multipleOf"].as_f64(),
        of_type,
        #[cfg(feature = "protobuf")]
        width: width.unwrap_or(Width::I64),
    }
}

fn number(schema: &Value) -> Number {
    Number {
        min: schema["minimum"].as_f64(),
        max: schema["maximum"].as_f64(),
        above: schema["exclusiveMinimum"].as_f64(),
        below: schema["exclusiveMaximum"].as_f64(),
        multiple_of: schema["multipleOf"].as_f64(),
        bits: match schema["format"].as_str() {
            Some("float") => Some(32),
            Some("double") => Some(64),
            _ => None,
        },
    }
}
