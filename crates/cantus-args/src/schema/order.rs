//! The order of an object's properties. A model writes them in the order that it reads them, so
//! a field for its reasoning must come before the one for its answer.
//!
//! A `Value` keeps no order unless some crate in the build turns on `preserve_order`. So each
//! object schema is marked with its order, and [`to_text`] writes it that way.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{Keywords, flat};

/// The keyword that lists an object's properties in order. It is never sent.
pub const KEYWORD: &str = "x-cantus-order";

/// The orders, among those that `serialized` shows, that [`mark`] could not work out from `schema`.
///
/// `serialized` describes the same types as they are written. Optional fields are required there,
/// and `required` is the one list that schemars keeps in declared order.
pub fn declared(schema: &Value, serialized: &Value) -> Vec<Vec<String>> {
    let mut known = Vec::new();
    let mut pending = vec![serialized];
    while let Some(value) = pending.pop() {
        match value {
            Value::Array(items) => pending.extend(items),
            Value::Object(keywords) => {
                known.push(required_first(keywords));
                pending.extend(keywords.values());
            }
            _ => {}
        }
    }
    known.sort();
    let mut needed = Vec::new();
    flat::visit(&mut schema.clone(), &mut |object| {
        let usual = required_first(object);
        let order = matching(&known, &usual).filter(|order| **order != usual);
        needed.extend(order.filter(|order| !needed.contains(*order)).cloned());
    });
    needed
}

/// Marks each object in `schema` with its order: one of `declared`, or else required first.
pub fn mark(schema: &mut Value, declared: &[Vec<String>]) {
    flat::visit(schema, &mut |object| {
        let usual = required_first(object);
        if usual.len() > 1 {
            let order = matching(declared, &usual).unwrap_or(&usual);
            object.insert(KEYWORD.into(), order.clone().into());
        }
    });
}

fn matching<'a>(orders: &'a [Vec<String>], names: &[String]) -> Option<&'a Vec<String>> {
    let has_names = |order: &&Vec<_>| names.iter().all(|name| order.contains(name));
    orders.iter().filter(|order| order.len() == names.len()).find(has_names)
}

fn required_first(object: &Keywords) -> Vec<String> {
    let properties = object.get("properties").and_then(Value::as_object);
    ranked(properties.into_iter().flatten(), object.get("required"))
        .into_iter()
        .map(|(name, _)| name.clone())
        .collect()
}

/// The `members` that `order` lists, in its order, and then the rest by name.
fn ranked<'a>(
    members: impl IntoIterator<Item = (&'a String, &'a Value)>,
    order: Option<&Value>,
) -> Vec<(&'a String, &'a Value)> {
    let order = order.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let place =
        |name: &String| order.iter().position(|listed| listed == name).unwrap_or(usize::MAX);
    let mut members = Vec::from_iter(members);
    members.sort_by_cached_key(|(name, _)| (place(name), *name));
    members
}

/// Compact JSON with sorted keys, but for the properties of marked schemas.
pub fn to_text(value: &Value) -> String {
    serde_json::to_string(&Ordered(value, None)).expect("every key is a string")
}

/// A value, and the order of its keys if it is the `properties` of a marked schema.
struct Ordered<'a>(&'a Value, Option<&'a Value>);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(|it| Ordered(it, None))),
            Value::Object(members) => {
                let order = |key: &str| members.get(KEYWORD).filter(|_| key == "properties");
                let sent = ranked(members, self.1).into_iter().filter(|(key, _)| *key != KEYWORD);
                serializer.collect_map(sent.map(|(key, value)| (key, Ordered(value, order(key)))))
            }
            scalar => scalar.serialize(serializer),
        }
    }
}
