//! Finds the values in a call's arguments that the model must have been given.

use serde_json::Value;

use crate::{
    Checked,
    args::{Node, NodeId, Plan, cut},
    json::json_value,
};

/// The most values that are traced in one call.
pub(crate) const MAX_CLAIMS: usize = 1_000;

pub(crate) struct Claim {
    pub(crate) path: String,
    pub(crate) value: Value,
}

/// The strings, numbers and maps' keys in a call's arguments, but for enums, defaults and free
/// parameters. It stops at one more than [`MAX_CLAIMS`].
pub(crate) fn claims(checked: &Checked<'_>) -> Vec<Claim> {
    let (skill, mut arguments) = (checked.skill(), checked.arguments());
    if let Some(arguments) = arguments.as_object_mut() {
        arguments.retain(|name, _| !skill.spec().free.contains(name));
    }
    let mut finder = Finder { plan: skill.plan(), claims: Vec::new() };
    finder.visit(&[finder.plan.root], "", &arguments);
    finder.claims
}

struct Finder<'a> {
    plan: &'a Plan,
    claims: Vec<Claim>,
}

impl<'a> Finder<'a> {
    /// `value` fits one of `schemas`.
    fn visit(&mut self, schemas: &[NodeId], path: &str, value: &Value) {
        if self.claims.len() > MAX_CLAIMS {
            return;
        }
        let nodes = self.branches(schemas);
        if nodes.iter().any(
            |node| matches!(node, Node::Choice(all) if all.iter().any(|it| is_same(it, value))),
        ) {
            return;
        }
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::String(text) if text.trim().is_empty() => {}
            Value::Number(_) | Value::String(_) => {
                self.claims.push(Claim { path: path.into(), value: value.clone() });
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    let element = |node: &&Node| {
                        if let Node::List(list) = node { Some(list.element(index)) } else { None }
                    };
                    self.visit(
                        &Vec::from_iter(nodes.iter().filter_map(element)),
                        &format!("{path}[{index}]"),
                        item,
                    );
                }
            }
            Value::Object(entries) => {
                for (key, entry) in entries {
                    let path =
                        if path.is_empty() { cut(key) } else { format!("{path}.{}", cut(key)) };
                    self.visit_entry(&nodes, &path, key, entry);
                }
            }
        }
    }

    fn visit_entry(&mut self, nodes: &[&Node], path: &str, key: &str, entry: &Value) {
        let objects = nodes
            .iter()
            .filter_map(|node| if let Node::Object(it) = node { Some(it) } else { None });
        let fields =
            Vec::from_iter(objects.clone().filter_map(|it| Some(&it.fields[it.position(key)?])));
        let mut defaults = fields.iter().filter_map(|field| field.default.as_deref());
        if fields.is_empty() {
            self.visit(
                &Vec::from_iter(objects.clone().filter_map(|it| it.keys)),
                path,
                &key.into(),
            );
            self.visit(&Vec::from_iter(objects.filter_map(|it| it.other(key))), path, entry);
        } else if !defaults.any(|default| is_same(&json_value(default), entry)) {
            self.visit(&Vec::from_iter(fields.iter().map(|field| field.node)), path, entry);
        }
    }

    /// `schemas`, with the branches of each union among them.
    fn branches(&self, schemas: &[NodeId]) -> Vec<&'a Node> {
        let (mut seen, mut waiting) = (Vec::new(), schemas.to_vec());
        while let Some(id) = waiting.pop() {
            if seen.contains(&id) {
                continue;
            }
            seen.push(id);
            if let Node::Optional(inner) = &self.plan[id] {
                waiting.push(*inner);
            } else if let Node::Union(union) = &self.plan[id] {
                waiting.extend(&union.branches);
            }
        }
        seen.into_iter().map(|id| &self.plan[id]).collect()
    }
}

/// 5 is the same as 5.0.
fn is_same(one: &Value, other: &Value) -> bool {
    one == other || (one.is_f64() || other.is_f64()) && one.as_f64() == other.as_f64()
}
