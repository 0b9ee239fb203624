//! The messages, field numbers and wire types of a plan.

use std::collections::{HashMap, HashSet};

use super::names::{Names, pascal};
use crate::{
    Plan,
    plan::{Count, Field, Node, NodeId, Object, Others, Width},
};

const NUMBERS: std::ops::RangeInclusive<u64> = 1..=536_870_911;
const RESERVED: std::ops::Range<u64> = 19_000..20_000;

#[derive(Debug, Default)]
pub struct Layout {
    /// The first is the arguments.
    pub(super) messages: Vec<Message>,
    /// The name of each enum, and its [`Node::Choice`].
    pub(super) enums: Vec<(String, NodeId)>,
}

#[derive(Debug)]
pub(super) struct Message {
    pub(super) name: String,
    /// An object with a slot for each field, in order; or else the node that one slot wraps.
    pub(super) node: NodeId,
    /// Protobuf cannot nest lists and maps, or tell an empty one from an absent one, without a
    /// message round it.
    pub(super) is_wrapper: bool,
    pub(super) slots: Vec<Slot>,
    /// `None` where the quick reader cannot read it.
    pub(super) masks: Option<Masks>,
}

/// A bit for each slot of a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Masks {
    pub(super) required: u64,
    /// Lists and maps, which are empty if they never come.
    pub(super) collections: u64,
}

impl Masks {
    fn of(node: &Node, slots: &[Slot]) -> Option<Self> {
        let Node::Object(object) = node else { return None };
        let collections = slots.iter().enumerate().filter(|(_, slot)| slot.label != Label::Single);
        (slots.len() <= 64 && object.count == Count::ANY && object.keys.is_none()).then(|| Self {
            required: object.required,
            collections: collections.map(|(index, _)| 1 << index).sum(),
        })
    }
}

#[derive(Debug)]
pub(super) struct Slot {
    pub(super) name: String,
    pub(super) number: u64,
    pub(super) label: Label,
    pub(super) ty: Type,
    /// The whole field, past any `Optional`.
    pub(super) node: NodeId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Label {
    Single,
    Repeated,
    Map,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Type {
    Bool,
    Integer(Width),
    Float,
    Double,
    Text,
    Enum(usize),
    Message(usize),
}

impl Layout {
    pub fn new(plan: &Plan) -> Result<Self, String> {
        let mut builder = Builder {
            plan,
            layout: Self::default(),
            types: HashMap::new(),
            names: Names::default(),
        };
        builder.layout_of_root().map(|()| builder.layout)
    }
}

struct Builder<'a> {
    plan: &'a Plan,
    layout: Layout,
    /// The named types so far, by node and by whether they wrap it. This ends recursion.
    types: HashMap<(NodeId, bool), Type>,
    names: Names,
}

fn no_form(path: &str, what: &str) -> String {
    let place =
        if path.is_empty() { "its arguments are".to_owned() } else { format!("`{path}` is") };
    format!("{place} {what}, which has no protobuf form")
}

/// The node of every value, if `object` is a map.
fn map_values(object: &Object) -> Option<NodeId> {
    match (object.fields.as_slice(), object.patterns.as_slice(), object.others) {
        ([], [], Others::Allowed(values)) => Some(values),
        ([], [(_, values)], Others::Refused | Others::WouldBeLost) => Some(*values),
        _ => None,
    }
}

impl<'a> Builder<'a> {
    fn layout_of_root(&mut self) -> Result<(), String> {
        match self.plan.parameters() {
            Some(object) => self.object(self.plan.root, object, "arguments", "").map(drop),
            None => Err(no_form("", "a union or any object")),
        }
    }

    /// The label and element of a list or map.
    fn collection(&self, id: NodeId) -> Option<(Label, NodeId)> {
        match &self.plan[id] {
            Node::List(list) if list.prefix.is_empty() => Some((Label::Repeated, list.item)),
            Node::Object(object) => map_values(object).map(|values| (Label::Map, values)),
            _ => None,
        }
    }

    fn required(&self, id: NodeId) -> NodeId {
        match self.plan[id] {
            Node::Optional(inner) => self.required(inner),
            _ => id,
        }
    }

    /// The type of one value: a single field, or an element of a list or map.
    fn single(&mut self, id: NodeId, name: &str, path: &str) -> Result<Type, String> {
        Ok(match &self.plan[id] {
            _ if self.collection(id).is_some() => self.wrapper(id, name, path)?,
            Node::Optional(_) => self.wrapper(id, name, path)?,
            Node::Bool => Type::Bool,
            Node::Integer(integer) if integer.width != Width::Wide => Type::Integer(integer.width),
            Node::Integer(_) => return Err(no_form(path, "a 128-bit integer")),
            Node::Number(number) if number.bits == Some(32) => Type::Float,
            Node::Number(_) => Type::Double,
            Node::Text(_) => Type::Text,
            Node::Choice(members) if members.iter().all(|member| member.is_i64()) => {
                Type::Integer(Width::I64)
            }
            Node::Choice(members) if members.iter().all(|member| member.is_string()) => {
                *self.types.entry((id, false)).or_insert_with(|| {
                    self.layout.enums.push((self.names.claim(&pascal(name)), id));
                    Type::Enum(self.layout.enums.len() - 1)
                })
            }
            Node::Object(object) => self.object(id, object, name, path)?,
            Node::List(_) => return Err(no_form(path, "a tuple")),
            Node::Choice(_) | Node::Union(_) => return Err(no_form(path, "a union")),
            Node::Any => return Err(no_form(path, "any JSON value")),
            Node::Null | Node::Never => return Err(no_form(path, "a unit")),
        })
    }

    fn message(
        &mut self,
        (node, is_wrapper): (NodeId, bool),
        name: &str,
        slots: impl FnOnce(&mut Self) -> Result<Vec<Slot>, String>,
    ) -> Result<Type, String> {
        if let Some(known) = self.types.get(&(node, is_wrapper)) {
            return Ok(*known);
        }
        let (index, name) = (self.layout.messages.len(), self.names.claim(&pascal(name)));
        self.types.insert((node, is_wrapper), Type::Message(index));
        self.layout.messages.push(Message {
            name,
            node,
            is_wrapper,
            slots: Vec::new(),
            masks: None,
        });
        let slots = slots(self)?;
        let message = &mut self.layout.messages[index];
        message.masks = Masks::of(&self.plan[node], &slots).filter(|_| !is_wrapper);
        message.slots = slots;
        Ok(Type::Message(index))
    }

    fn wrapper(&mut self, id: NodeId, name: &str, path: &str) -> Result<Type, String> {
        self.message((id, true), &format!("{name}_wrapper"), |builder| {
            let node = builder.required(id);
            let (label, ty) = builder.label_and_type(node, node == id, name, path)?;
            Ok(vec![Slot { name: "value".to_owned(), number: 1, label, ty, node }])
        })
    }

    fn label_and_type(
        &mut self,
        id: NodeId,
        absent_is_empty: bool,
        name: &str,
        path: &str,
    ) -> Result<(Label, Type), String> {
        let collection = self.collection(id).filter(|_| absent_is_empty);
        let (label, element) = collection.unwrap_or((Label::Single, id));
        Ok((label, self.single(element, name, path)?))
    }

    fn object(
        &mut self,
        id: NodeId,
        object: &'a Object,
        name: &str,
        path: &str,
    ) -> Result<Type, String> {
        if matches!(object.others, Others::Allowed(_)) || !object.patterns.is_empty() {
            return Err(no_form(path, "an object with other keys beside its fields"));
        }
        self.message((id, false), name, |builder| {
            let mut slots = Vec::new();
            for (field, number) in object.fields.iter().zip(numbers(&object.fields)?) {
                let path = [path, if path.is_empty() { "" } else { "." }, &field.name].concat();
                let node = builder.required(field.node);
                let absent_is_empty = node == field.node
                    && (field.required || matches!(field.default.as_deref(), Some("[]" | "{}")));
                let (label, ty) =
                    builder.label_and_type(node, absent_is_empty, &field.name, &path)?;
                slots.push(Slot { name: field.name.clone(), number, label, ty, node });
            }
            Ok(slots)
        })
    }
}

/// Each field's pinned number, or else the lowest that is free.
fn numbers(fields: &[Field]) -> Result<Vec<u64>, String> {
    let is_valid = |number: &u64| NUMBERS.contains(number) && !RESERVED.contains(number);
    let mut pinned = HashSet::new();
    for Field { name, pinned_number, .. } in fields {
        if let Some(pin) = pinned_number
            && !pin.as_u64().filter(is_valid).is_some_and(|number| pinned.insert(number))
        {
            return Err(format!("the field number {pin} of `{name}` is taken or out of range"));
        }
    }
    let mut free = NUMBERS.filter(|number| is_valid(number) && !pinned.contains(number));
    let number = |field: &Field| {
        field.pinned_number.as_ref().map_or_else(|| free.next(), |pin| pin.as_u64())
    };
    Ok(fields.iter().filter_map(number).collect())
}
