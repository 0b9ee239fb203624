//! A schema compiled for checking.

mod compile;
mod describe;
mod limits;

use std::ops::Index;

use serde_json::Value;

pub use self::{
    describe::listed,
    limits::{Count, Integer, Number, Pattern, Text, Width},
};
use super::schema::{Origin, Unchecked};

/// A node's place in its [`Plan`]. Nodes refer to each other by it, so they can be recursive.
pub type NodeId = usize;

#[derive(Debug)]
pub struct Plan {
    nodes: Vec<Node>,
    pub root: NodeId,
    pub origin: Origin,
    /// The keywords of its schema that it does not fully enforce.
    pub unchecked: Unchecked,
}

impl Index<NodeId> for Plan {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

#[derive(Debug)]
#[repr(u8)] // A plain tag is quicker to branch on than one folded into a field.
pub enum Node {
    Any,
    Never,
    Null,
    Bool,
    Integer(Integer),
    Number(Number),
    Text(Text),
    /// One of these values, none of them null.
    Choice(Vec<Value>),
    List(List),
    Object(Object),
    /// Null, or that node.
    Optional(NodeId),
    Union(Union),
}

#[derive(Debug)]
pub struct List {
    /// The leading elements of a tuple.
    pub prefix: Vec<NodeId>,
    pub item: NodeId,
    pub count: Count,
    pub unique: bool,
}

impl List {
    #[inline]
    pub fn element(&self, index: usize) -> NodeId {
        self.prefix.get(index).copied().unwrap_or(self.item)
    }
}

#[derive(Debug)]
pub struct Object {
    /// A skill's parameters in order; elsewhere the required in order, then the rest by name.
    pub fields: Vec<Field>,
    /// A bit for each required field, among the first 64.
    pub required: u64,
    pub patterns: Vec<(Pattern, NodeId)>,
    pub others: Others,
    /// What every key must be.
    pub keys: Option<NodeId>,
    pub count: Count,
}

/// What becomes of a key that is no field and matches no pattern.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Others {
    Allowed(NodeId),
    Refused,
    /// Refused by us, though serde would pass over it.
    WouldBeLost,
}

impl Object {
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    /// The node for a key that is not a field.
    pub fn other(&self, key: &str) -> Option<NodeId> {
        match (self.patterns.iter().find(|(pattern, _)| pattern.matches(key)), self.others) {
            (Some((_, node)), _) => Some(*node),
            (None, Others::Allowed(node)) => Some(node),
            (None, _) => None,
        }
    }

    fn set_fields(&mut self, fields: Vec<Field>) {
        let required = fields.iter().take(64).enumerate().filter(|(_, field)| field.required);
        self.required = required.map(|(index, _)| 1 << index).sum();
        self.fields = fields;
    }
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    /// `"name":`, as clean JSON has it.
    pub label: String,
    pub node: NodeId,
    pub required: bool,
    /// The default as clean JSON, if the schema shows one.
    pub default: Option<String>,
    #[cfg(feature = "protobuf")]
    pub pinned_number: Option<Value>,
}

#[derive(Debug)]
pub struct Union {
    pub branches: Vec<NodeId>,
    /// The key that tells the branches apart, and a choice of its values in their order.
    pub tag: Option<(String, NodeId)>,
}

impl Plan {
    /// The arguments object of a skill with typed parameters.
    #[inline]
    pub fn parameters(&self) -> Option<&Object> {
        match &self[self.root] {
            Node::Object(object) => Some(object),
            _ => None,
        }
    }

    /// Puts the root's fields in the order of `names`.
    pub fn order_parameters(&mut self, names: &[&str]) {
        if let Node::Object(root) = &mut self.nodes[self.root] {
            let mut fields = std::mem::take(&mut root.fields);
            fields.sort_by_key(|field| names.iter().position(|name| *name == field.name));
            root.set_fields(fields);
        }
    }

    /// Whether `test` holds for the node, or for any branch of it.
    pub fn any_branch(&self, id: NodeId, test: &impl Fn(&Node) -> bool) -> bool {
        test(&self[id])
            || match &self[id] {
                Node::Optional(inner) => self.any_branch(*inner, test),
                Node::Union(union) => union.branches.iter().any(|id| self.any_branch(*id, test)),
                _ => false,
            }
    }

    pub fn is_nullable(&self, id: NodeId) -> bool {
        self.any_branch(id, &|node| matches!(node, Node::Any | Node::Null | Node::Optional(_)))
    }
}
