//! Decodes a message into the tree that the walk checks.

use std::{borrow::Cow, collections::HashMap};

use super::{
    Layout,
    layout::{Label, Slot, Type},
    wire::{BYTES, Wire},
};
use crate::{
    ArgsError, Fault, FaultKind, Json, MAX_DEPTH, Plan, check_size,
    json::{Member, repeated, too_deep},
    plan::Node,
    walk::{Clean, Rules},
};

impl Layout {
    /// Checks a whole call. The wire has its types, so there is nothing to coerce.
    pub fn clean(&self, plan: &Plan, bytes: &[u8], fill: bool) -> Result<Clean, ArgsError> {
        check_size(bytes.len())?;
        let tree = Decoder { layout: self, plan, path: Vec::new() }.message(0, bytes)?;
        plan.clean_tree(plan.root, &tree, bytes.len(), Rules { coerce: false, fill })
    }
}

fn intact<T>(read: Option<T>) -> Result<T, ArgsError> {
    read.ok_or_else(|| {
        ArgsError::syntax("a protobuf message", "bytes that are cut off or malformed")
    })
}

struct Decoder<'a> {
    layout: &'a Layout,
    plan: &'a Plan,
    /// The fields that are being read, outermost first. A wrapper's has no name.
    path: Vec<&'a str>,
}

impl<'a> Decoder<'a> {
    fn message(&mut self, index: usize, bytes: &'a [u8]) -> Result<Json<'a>, ArgsError> {
        if self.path.len() >= MAX_DEPTH {
            return Err(too_deep());
        }
        let message = &self.layout.messages[index];
        let mut values = vec![Vec::new(); message.slots.len()];
        let mut unknown = std::collections::BTreeSet::new();
        let mut wire = Wire(bytes);
        while !wire.0.is_empty() {
            let (number, wire_type) = intact(wire.tag())?;
            let Some(index) = message.slots.iter().position(|slot| slot.number == number) else {
                intact(wire.skip(wire_type).filter(|()| !message.is_wrapper))?;
                unknown.insert(number);
                continue;
            };
            let slot = &message.slots[index];
            self.path.push(if message.is_wrapper { "" } else { &slot.name });
            self.field(slot, wire_type, &mut wire, &mut values[index])?;
            self.path.pop();
        }

        let mut members = Vec::new();
        for (slot, values) in message.slots.iter().zip(values) {
            members.extend(gather(slot, values)?.map(|value| (Cow::from(&slot.name), value)));
        }
        if message.is_wrapper {
            return Ok(members.pop().map_or(Json::Null, |(_, value)| value));
        }
        members.extend(unknown.iter().map(|number| (format!("#{number}").into(), Json::Null)));
        Ok(Json::Object(members))
    }

    /// Adds what one occurrence of a field holds. A map's entry adds its key and then its value.
    fn field(
        &mut self,
        slot: &Slot,
        wire_type: u8,
        wire: &mut Wire<'a>,
        values: &mut Vec<Json<'a>>,
    ) -> Result<(), ArgsError> {
        match slot.label {
            Label::Map => {
                self.expect(BYTES, wire_type, "map")?;
                values.extend(self.entry(slot.ty, Wire(intact(wire.bytes())?))?);
            }
            Label::Repeated if wire_type == BYTES && slot.ty.wire_type() != BYTES => {
                let mut packed = Wire(intact(wire.bytes())?);
                while !packed.0.is_empty() {
                    values.push(self.value(slot.ty, slot.ty.wire_type(), &mut packed)?);
                }
            }
            _ => values.push(self.value(slot.ty, wire_type, wire)?),
        }
        Ok(())
    }

    /// An encoder may leave out an entry's key or value if it is zero.
    fn entry(&mut self, ty: Type, mut wire: Wire<'a>) -> Result<[Json<'a>; 2], ArgsError> {
        let mut parts = [None, None];
        while !wire.0.is_empty() {
            let (number, wire_type) = intact(wire.tag())?;
            let part = intact(parts.get_mut(number as usize - 1).filter(|part| part.is_none()))?;
            *part = Some(self.value(
                if number == 1 { Type::Text } else { ty },
                wire_type,
                &mut wire,
            )?);
        }
        let [key, value] = parts;
        let value = value.map_or_else(|| self.value(ty, ty.wire_type(), &mut Wire(&[0; 8])), Ok)?;
        Ok([key.unwrap_or(Json::Text("".into())), value])
    }

    fn expect(&self, expected: u8, found: u8, type_name: &str) -> Result<(), ArgsError> {
        if expected == found {
            return Ok(());
        }
        let names: Vec<_> = self.path.iter().copied().filter(|name| !name.is_empty()).collect();
        let (expected, found) = (format!("a protobuf {type_name}"), format!("wire type {found}"));
        Err(Fault::new(FaultKind::Type, names.join("."), expected, found).into())
    }

    fn value(
        &mut self,
        ty: Type,
        wire_type: u8,
        wire: &mut Wire<'a>,
    ) -> Result<Json<'a>, ArgsError> {
        self.expect(ty.wire_type(), wire_type, self.layout.type_name(ty))?;
        let float = |text: String, is_finite| match is_finite {
            true => Json::Number(text.into()),
            false => Json::Text(text.into()),
        };
        Ok(match ty {
            Type::Bool => match intact(wire.varint())? {
                flag @ (0 | 1) => Json::Bool(flag == 1),
                other => Json::Number(other.to_string().into()),
            },
            Type::Integer(width) => Json::Number(intact(wire.integer(width))?.to_string().into()),
            Type::Float => {
                let value = f32::from_le_bytes(intact(wire.fixed())?);
                float(format!("{value:?}"), value.is_finite())
            }
            Type::Double => {
                let value = f64::from_le_bytes(intact(wire.fixed())?);
                float(format!("{value:?}"), value.is_finite())
            }
            Type::Text => Json::Text(intact(wire.text())?.into()),
            Type::Enum(index) => match intact(wire.varint())? {
                0 => Json::Null,
                number => {
                    Json::Text(match member(&self.plan[self.layout.enums[index].1], number) {
                        Some(member) => member.into(),
                        None => format!("#{number}").into(),
                    })
                }
            },
            Type::Message(index) => self.message(index, intact(wire.bytes())?)?,
        })
    }
}

/// The member of an enum that has this number. Zero is for none.
#[inline]
pub(super) fn member(choice: &Node, number: u64) -> Option<&str> {
    let Node::Choice(members) = choice else { return None };
    members.get(usize::try_from(number).ok()?.checked_sub(1)?)?.as_str()
}

/// A field's value from all of its occurrences. As in JSON, copies that differ are refused.
fn gather<'a>(slot: &Slot, mut values: Vec<Json<'a>>) -> Result<Option<Json<'a>>, ArgsError> {
    match slot.label {
        Label::Repeated => Ok(Some(Json::List(values))),
        Label::Single => match values.iter().find(|value| **value != values[0]) {
            Some(other) => Err(repeated(&slot.name, &values[0], other)),
            None => Ok(values.pop().filter(|value| *value != Json::Null)),
        },
        Label::Map => {
            let (mut members, mut places) = (Vec::<Member<'a>>::new(), HashMap::new());
            let mut values = values.into_iter();
            while let (Some(Json::Text(key)), Some(value)) = (values.next(), values.next()) {
                match members.get(*places.entry(key.clone()).or_insert(members.len())) {
                    Some((_, first)) if *first != value => {
                        return Err(repeated(&key, first, &value));
                    }
                    Some(_) => {}
                    None => members.push((key, value)),
                }
            }
            Ok(Some(Json::Object(members)))
        }
    }
}
