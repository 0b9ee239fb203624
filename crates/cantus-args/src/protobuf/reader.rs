//! Reads a plainly valid message straight into typed values, and gives up at any doubt.

use serde::de::{self, DeserializeSeed, Deserializer, Visitor, value::StrDeserializer};

use super::{
    Layout,
    layout::{Label, Masks, Slot, Type},
    tree::member,
    wire::{BYTES, FIXED32, FIXED64, VARINT, Wire},
};
use crate::{
    MAX_BYTES, MAX_DEPTH, Plan,
    plan::{List, Node},
    reader::{Doubt, sure, visit_integer},
};

/// Stands for a wire type where no value follows. An `Option` here slows every field.
const NO_VALUE: u8 = u8::MAX;

/// The fields of one message.
pub struct Fields<'de> {
    plan: &'de Plan,
    layout: &'de Layout,
    slots: &'de [Slot],
    masks: Masks,
    wire: Wire<'de>,
    depth: usize,
    /// A bit for each slot that has come.
    seen: u64,
    /// The latest slot.
    index: usize,
    /// Of the value whose tag has been read. A list that never came has none.
    wire_type: u8,
}

impl<'de> Fields<'de> {
    #[inline(always)]
    pub fn root(plan: &'de Plan, layout: &'de Layout, bytes: &'de [u8]) -> Result<Self, Doubt> {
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
        Ok(Self { plan, layout, slots, masks, wire, depth, seen: 0, index: 0, wire_type: NO_VALUE })
    }

    /// The index of the next field.
    #[inline(always)]
    pub fn next_field(&mut self) -> Result<Option<usize>, Doubt> {
        let Masks { required, collections } = self.masks;
        // Encoders write fields in order, so the first that is yet to come is tried first.
        let likely = self.seen.trailing_ones() as usize;
        (self.index, self.wire_type) = match (self.wire.0, self.slots.get(likely)) {
            ([tag, rest @ ..], Some(slot))
                if u64::from(*tag >> 3) == slot.number && *tag < 0x80 =>
            {
                self.wire.0 = rest;
                (likely, tag & 7)
            }
            ([], _) if collections & !self.seen == 0 => {
                return sure(self.seen & required == required).map(|()| None);
            }
            _ => self.unexpected()?,
        };
        self.seen |= 1 << self.index;
        Ok(Some(self.index))
    }

    /// A field that is out of order or has a long tag, or at the end a list that never came.
    fn unexpected(&mut self) -> Result<(usize, u8), Doubt> {
        if self.wire.0.is_empty() {
            return Ok(((self.masks.collections & !self.seen).trailing_zeros() as usize, NO_VALUE));
        }
        let (number, wire_type) = self.wire.tag().ok_or(Doubt)?;
        let index = self.slots.iter().position(|slot| slot.number == number);
        Ok((index.filter(|index| self.seen & (1 << index) == 0).ok_or(Doubt)?, wire_type))
    }

    #[inline(always)]
    fn slot(&self) -> &'de Slot {
        &self.slots[self.index]
    }

    #[inline(always)]
    pub fn value(&mut self) -> FieldDeserializer<'_, 'de> {
        FieldDeserializer { node: &self.plan[self.slot().node], fields: self }
    }
}

impl<'de> de::MapAccess<'de> for Fields<'de> {
    type Error = Doubt;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Doubt> {
        let name = self.next_field()?.map(|index| StrDeserializer::new(&self.slots[index].name));
        name.map(|name| seed.deserialize(name)).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Doubt> {
        seed.deserialize(self.value())
    }
}

/// The next value of a message, as serde sees it.
pub struct FieldDeserializer<'a, 'de> {
    fields: &'a mut Fields<'de>,
    node: &'de Node,
}

impl<'de> FieldDeserializer<'_, 'de> {
    /// The bytes of the value, which must have come as `wire_type`.
    #[inline(always)]
    fn wire(&mut self, wire_type: u8) -> Result<&mut Wire<'de>, Doubt> {
        sure(self.fields.wire_type == wire_type).map(|()| &mut self.fields.wire)
    }

    #[inline(always)]
    fn text(mut self) -> Result<&'de str, Doubt> {
        let Node::Text(limits) = self.node else { return Err(Doubt) };
        self.wire(BYTES)?.text().filter(|text| limits.admits(text)).ok_or(Doubt)
    }

    #[inline(always)]
    fn integer<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Doubt> {
        let Node::Integer(limits) = self.node else { return Err(Doubt) };
        visit_integer(self.wire(VARINT)?.integer(limits.width).ok_or(Doubt)?, limits, visitor)
    }

    #[inline(always)]
    fn float<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Doubt> {
        let Node::Number(limits) = self.node else { return Err(Doubt) };
        let value = match self.fields.slot().ty {
            Type::Float => self.wire(FIXED32)?.fixed().map(f32::from_le_bytes).map(f64::from),
            _ => self.wire(FIXED64)?.fixed().map(f64::from_le_bytes),
        };
        visitor.visit_f64(value.filter(|value| limits.admits(*value)).ok_or(Doubt)?)
    }

    #[inline(always)]
    fn member(mut self) -> Result<&'de str, Doubt> {
        sure(matches!(self.fields.slot().ty, Type::Enum(_)))?;
        self.wire(VARINT)?.varint().and_then(|number| member(self.node, number)).ok_or(Doubt)
    }

    #[inline(always)]
    fn message<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Doubt> {
        let Slot { ty, label, .. } = self.fields.slot();
        let (Node::Object(_), Type::Message(index)) = (self.node, ty) else { return Err(Doubt) };
        sure(*label != Label::Map)?;
        let bytes = self.wire(BYTES)?.bytes().ok_or(Doubt)?;
        let Fields { plan, layout, depth, .. } = *self.fields;
        let mut inner = Fields::new(plan, layout, *index, bytes, depth + 1)?;
        let value = visitor.visit_map(&mut inner)?;
        sure(inner.next_field()?.is_none()).map(|()| value)
    }

    fn list<V: Visitor<'de>>(self, list: &'de List, visitor: V) -> Result<V::Value, Doubt> {
        let (slot, fields) = (self.fields.slot(), self.fields);
        sure(slot.label == Label::Repeated && !list.unique)?;
        let packed = fields.wire_type == BYTES && slot.ty.wire_type() != BYTES;
        let mut after = None;
        if packed {
            let elements = Wire(fields.wire.bytes().ok_or(Doubt)?);
            after = Some(std::mem::replace(&mut fields.wire, elements));
            fields.wire_type = slot.ty.wire_type();
        }
        let mut items = Items { fields, list, packed, count: 0 };
        let value = visitor.visit_seq(&mut items)?;
        sure(!items.has_more() && list.count.admits(items.count))?;
        items.fields.wire = after.unwrap_or(items.fields.wire);
        Ok(value)
    }
}

/// Methods that go straight to the one kind of value that their type takes.
macro_rules! read_as {
    ($read:ident: $($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Doubt> {
            self.$read(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for FieldDeserializer<'_, 'de> {
    type Error = Doubt;

    fn deserialize_any<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Doubt> {
        match self.node {
            Node::Bool => {
                let flag = self.wire(VARINT)?.varint().filter(|flag| *flag < 2);
                visitor.visit_bool(flag.ok_or(Doubt)? == 1)
            }
            Node::Integer(_) => self.integer(visitor),
            // Widened for a loose value, an `f32` would gain digits.
            Node::Number(limits) if limits.bits != Some(32) => self.float(visitor),
            Node::Text(_) => visitor.visit_borrowed_str(self.text()?),
            Node::Choice(_) => visitor.visit_str(self.member()?),
            Node::List(list) => self.list(list, visitor),
            _ => self.message(visitor),
        }
    }

    read_as!(integer: deserialize_i32 deserialize_i64 deserialize_u32 deserialize_u64);
    read_as!(float: deserialize_f32 deserialize_f64);

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Doubt> {
        self.message(visitor)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Doubt> {
        visitor.visit_string(self.text()?.to_owned())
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
        bool i8 i16 i128 u8 u16 u128 char str bytes byte_buf unit unit_struct seq tuple tuple_struct
        map identifier ignored_any
    }
}

/// The elements of a list, packed or each behind its own tag. Encoders write them together.
struct Items<'a, 'de> {
    fields: &'a mut Fields<'de>,
    list: &'de List,
    packed: bool,
    count: usize,
}

impl Items<'_, '_> {
    fn has_more(&self) -> bool {
        if self.packed { !self.fields.wire.0.is_empty() } else { self.fields.wire_type != NO_VALUE }
    }
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Doubt;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Doubt> {
        if !self.has_more() {
            return Ok(None);
        }
        let (node, fields) = (&self.fields.plan[self.list.item], &mut *self.fields);
        // A list in a list is wrapped.
        sure(!matches!(node, Node::List(_)))?;
        let value = seed.deserialize(FieldDeserializer { fields, node })?;
        self.count += 1;
        if !self.packed {
            let mut ahead = fields.wire;
            let next = ahead.tag().filter(|(number, _)| *number == fields.slot().number);
            fields.wire_type = next.map_or(NO_VALUE, |(_, wire_type)| wire_type);
            fields.wire = next.map_or(fields.wire, |_| ahead);
        }
        Ok(Some(value))
    }
}
