//! Reads a plainly valid message straight into typed values, and gives up at any doubt.

use serde::de::{self, DeserializeSeed, Deserializer, Visitor, value::StrDeserializer};

use super::{
    Layout,
    layout::{Label, Masks, Slot, Type},
    tree::member,
    wire::{BYTES, Wire},
};
use crate::args::{
    MAX_BYTES, MAX_DEPTH, Plan,
    plan::{List, Node},
    reader::{Doubt, sure, visit_integer},
};

/// The fields of one message.
pub(crate) struct Fields<'de> {
    plan: &'de Plan,
    layout: &'de Layout,
    slots: &'de [Slot],
    masks: Masks,
    wire: Wire<'de>,
    depth: usize,
    /// A bit for each slot that has come.
    seen: u64,
    /// The latest slot, and its wire type unless it is a list that never came.
    current: (usize, Option<u8>),
}

impl<'de> Fields<'de> {
    #[inline]
    pub(crate) fn root(
        plan: &'de Plan,
        layout: &'de Layout,
        bytes: &'de [u8],
    ) -> Result<Self, Doubt> {
        sure(bytes.len() <= MAX_BYTES)?;
        Self::new(plan, layout, 0, bytes, 0)
    }

    #[inline(always)]
    fn new(
        plan: &'de Plan,
        layout: &'de Layout,
        index: usize,
        bytes: &'de [u8],
        depth: usize,
    ) -> Result<Self, Doubt> {
        let message = &layout.messages[index];
        // A message in a list is two levels of JSON.
        let masks = message.masks.filter(|_| depth < MAX_DEPTH / 2).ok_or(Doubt)?;
        let (slots, wire) = (&message.slots, Wire(bytes));
        Ok(Self { plan, layout, slots, masks, wire, depth, seen: 0, current: (0, None) })
    }

    /// The index of the next field.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<usize>, Doubt> {
        let Masks { required, collections } = self.masks;
        self.current = if !self.wire.0.is_empty() {
            let (number, wire_type) = self.wire.tag().ok_or(Doubt)?;
            let index = self.slots.iter().position(|slot| slot.number == number);
            (index.filter(|index| self.seen & (1 << index) == 0).ok_or(Doubt)?, Some(wire_type))
        } else if collections & !self.seen != 0 {
            ((collections & !self.seen).trailing_zeros() as usize, None)
        } else {
            return sure(self.seen & required == required).map(|()| None);
        };
        self.seen |= 1 << self.current.0;
        Ok(Some(self.current.0))
    }

    #[inline]
    pub(crate) fn value(&mut self) -> Next<'_, 'de> {
        let slot = &self.slots[self.current.0];
        let (node, wire_type) = (&self.plan[slot.node], self.current.1);
        Next { fields: self, slot, node, wire_type }
    }
}

impl<'de> de::MapAccess<'de> for Fields<'de> {
    type Error = Doubt;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Doubt> {
        let name = self.next()?.map(|index| StrDeserializer::new(&self.slots[index].name));
        name.map(|name| seed.deserialize(name)).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Doubt> {
        seed.deserialize(self.value())
    }
}

/// The next value of a message, as serde sees it.
pub(crate) struct Next<'a, 'de> {
    fields: &'a mut Fields<'de>,
    slot: &'de Slot,
    node: &'de Node,
    wire_type: Option<u8>,
}

impl<'de> Next<'_, 'de> {
    #[inline]
    fn member(self) -> Result<&'de str, Doubt> {
        sure(self.wire_type == Some(self.slot.ty.wire_type()))?;
        sure(matches!(self.slot.ty, Type::Enum(_)))?;
        self.fields.wire.varint().and_then(|number| member(self.node, number)).ok_or(Doubt)
    }

    fn list<V: Visitor<'de>>(self, list: &'de List, visitor: V) -> Result<V::Value, Doubt> {
        let Self { fields, slot, wire_type, .. } = self;
        sure(slot.label == Label::Repeated && !list.unique)?;
        let packed = wire_type == Some(BYTES) && slot.ty.wire_type() != BYTES;
        let mut after = None;
        if packed {
            let elements = Wire(fields.wire.bytes().ok_or(Doubt)?);
            after = Some(std::mem::replace(&mut fields.wire, elements));
        }
        let mut items = Items { fields, slot, list, packed, wire_type, count: 0 };
        let value = visitor.visit_seq(&mut items)?;
        sure(!items.has_more() && list.count.admits(items.count))?;
        items.fields.wire = after.unwrap_or(items.fields.wire);
        Ok(value)
    }
}

impl<'de> Deserializer<'de> for Next<'_, 'de> {
    type Error = Doubt;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Doubt> {
        let (ty, wire) = (self.slot.ty, &mut self.fields.wire);
        match (self.node, ty) {
            (Node::List(list), _) => self.list(list, visitor),
            _ if self.wire_type != Some(ty.wire_type()) || self.slot.label == Label::Map => {
                Err(Doubt)
            }
            (Node::Text(limits), _) => match wire.text() {
                Some(text) if limits.admits(text) => visitor.visit_borrowed_str(text),
                _ => Err(Doubt),
            },
            (Node::Integer(limits), Type::Integer(width)) => {
                visit_integer(wire.integer(width).ok_or(Doubt)?, limits, visitor)
            }
            (Node::Bool, _) => {
                visitor.visit_bool(wire.varint().filter(|flag| *flag < 2).ok_or(Doubt)? == 1)
            }
            (Node::Number(limits), Type::Double) => {
                let value = wire.fixed().map(f64::from_le_bytes);
                visitor.visit_f64(value.filter(|value| limits.admits(*value)).ok_or(Doubt)?)
            }
            (Node::Number(limits), _) => {
                let value = wire.fixed().map(f32::from_le_bytes);
                visitor
                    .visit_f32(value.filter(|value| limits.admits((*value).into())).ok_or(Doubt)?)
            }
            (Node::Choice(_), _) => visitor.visit_str(self.member()?),
            (Node::Object(_), Type::Message(index)) => {
                let (bytes, Fields { plan, layout, depth, .. }) =
                    (wire.bytes().ok_or(Doubt)?, self.fields);
                let mut inner = Fields::new(plan, layout, index, bytes, *depth + 1)?;
                let value = visitor.visit_map(&mut inner)?;
                sure(inner.next()?.is_none()).map(|()| value)
            }
            _ => Err(Doubt),
        }
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Doubt> {
        visitor.visit_some(self)
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Doubt> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Doubt> {
        visitor.visit_enum(StrDeserializer::new(self.member()?))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

/// The elements of a list, packed or each behind its own tag. Encoders write them together.
struct Items<'a, 'de> {
    fields: &'a mut Fields<'de>,
    slot: &'de Slot,
    list: &'de List,
    packed: bool,
    /// Of the element whose tag has been read.
    wire_type: Option<u8>,
    count: usize,
}

impl Items<'_, '_> {
    fn has_more(&self) -> bool {
        if self.packed { !self.fields.wire.0.is_empty() } else { self.wire_type.is_some() }
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Doubt;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Doubt> {
        let (slot, node) = (self.slot, &self.fields.plan[self.list.item]);
        if !self.has_more() {
            return Ok(None);
        }
        // A list in a list is wrapped.
        sure(!matches!(node, Node::List(_)))?;
        let wire_type = if self.packed { Some(slot.ty.wire_type()) } else { self.wire_type.take() };
        let value = seed.deserialize(Next { fields: self.fields, slot, node, wire_type })?;
        self.count += 1;
        let mut ahead = self.fields.wire;
        if !self.packed
            && let Some((_, wire_type)) = ahead.tag().filter(|(number, _)| *number == slot.number)
        {
            (self.fields.wire, self.wire_type) = (ahead, Some(wire_type));
        }
        Ok(Some(value))
    }
}
