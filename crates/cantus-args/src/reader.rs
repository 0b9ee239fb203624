//! Reads clean JSON straight into typed values, checking it against the plan on the way.
//!
//! It never explains and never coerces: at anything but a plainly valid value it gives up with a
//! [`Doubt`], and the walk takes over. Whatever it accepts, the walk accepts with the same result.

use std::{borrow::Cow, collections::BTreeSet, fmt};

use serde::de::{
    self, DeserializeSeed, Deserializer, Visitor,
    value::{BorrowedStrDeserializer, MapAccessDeserializer, StrDeserializer},
};

use super::{
    MAX_BYTES, MAX_DEPTH, Plan,
    plan::{Integer, List, Node, NodeId, Number, Object, Union},
    scalar,
    scan::Scanner,
};

/// A quick path gave up.
#[derive(Debug, thiserror::Error)]
#[error("the arguments need a closer look")]
pub struct Doubt;

impl de::Error for Doubt {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self
    }
}

#[inline]
pub fn sure(condition: bool) -> Result<(), Doubt> {
    if condition { Ok(()) } else { Err(Doubt) }
}

/// Gives an integer to a visitor as serde_json would.
#[inline(always)]
pub fn visit_integer<'de, V: Visitor<'de>>(
    value: i128,
    limits: &Integer,
    visitor: V,
) -> Result<V::Value, Doubt> {
    sure(limits.admits(value))?;
    match u64::try_from(value) {
        Ok(unsigned) => visitor.visit_u64(unsigned),
        Err(_) => visitor.visit_i64(i64::try_from(value).map_err(|_| Doubt)?),
    }
}

pub struct Reader<'de> {
    plan: &'de Plan,
    scanner: Scanner<'de>,
    depth: usize,
}

impl<'de> Reader<'de> {
    #[inline]
    pub fn new(plan: &'de Plan, text: &'de str) -> Result<Self, Doubt> {
        sure(text.len() <= MAX_BYTES)?;
        Ok(Self { plan, scanner: Scanner::new(text), depth: 0 })
    }

    /// The value that is next, which must be a `node`.
    #[inline]
    pub fn value(&mut self, node: NodeId) -> ValueDeserializer<'_, 'de> {
        ValueDeserializer { node: &self.plan[node], reader: self }
    }

    /// Checks that the whole text was read, and was standard JSON.
    #[inline]
    pub fn finish(&mut self) -> Result<(), Doubt> {
        sure(self.scanner.peek().is_none() && !self.scanner.repaired)
    }

    #[inline]
    pub fn members(&mut self, object: &'de Object) -> Result<Members<'_, 'de>, Doubt> {
        sure(object.fields.len() <= 64 && object.keys.is_none())?;
        self.open(b'{')?;
        Ok(Members { reader: self, object, seen: 0, count: 0, others: None, node: 0, done: false })
    }

    #[inline]
    fn open(&mut self, bracket: u8) -> Result<(), Doubt> {
        self.depth += 1;
        sure(self.depth <= MAX_DEPTH && self.scanner.eat(bracket))
    }

    /// Whether another element follows the `count` so far. Takes its comma, or the `bracket`.
    #[inline(always)]
    fn has_more(&mut self, count: usize, bracket: u8) -> Result<bool, Doubt> {
        if self.scanner.eat(bracket) {
            self.depth -= 1;
            return Ok(false);
        }
        sure(count == 0 || self.scanner.eat(b',')).map(|()| true)
    }

    #[inline(always)]
    fn word(&mut self, word: &str) -> bool {
        self.scanner.peek();
        self.scanner.eat_word(word)
    }

    #[inline(always)]
    fn string(&mut self) -> Result<Cow<'de, str>, Doubt> {
        sure(self.scanner.eat(b'"'))?;
        self.scanner.string(b'"').map_err(|_| Doubt)
    }

    #[inline]
    fn number(&mut self) -> Result<&'de str, Doubt> {
        self.scanner.peek();
        self.scanner.number().map_err(|_| Doubt)
    }

    #[inline]
    fn integer(&mut self) -> Result<i128, Doubt> {
        let text = self.number()?;
        match text.parse::<u64>() {
            Ok(unsigned) => Ok(unsigned.into()),
            Err(_) => text.parse::<i64>().ok().filter(|n| *n < 0).map(i128::from).ok_or(Doubt),
        }
    }

    /// A float, and its text.
    #[inline]
    fn float(&mut self, limits: &Number) -> Result<(f64, &'de str), Doubt> {
        let text = self.number()?;
        let value = text.parse().map_err(|_| Doubt)?;
        sure(limits.bits.is_some() && limits.admits(value))?;
        sure(text.len() < 8 || !scalar::is_plain_integer(text)).map(|()| (value, text))
    }

    #[inline]
    fn choice(&mut self, members: &'de [serde_json::Value]) -> Result<&'de str, Doubt> {
        let text = self.string()?;
        members.iter().filter_map(|member| member.as_str()).find(|m| *m == text).ok_or(Doubt)
    }

    /// The branch of `union` that the next value must be, if its start settles that. Objects with
    /// no tag are told apart only `by_key`, as an enum's variants are: serde would try each in turn.
    fn branch(&self, union: &'de Union, by_key: bool) -> Result<&'de Node, Doubt> {
        let (plan, mut ahead) = (self.plan, self.scanner.clone());
        let start = ahead.peek().ok_or(Doubt)?;
        let mut string_after =
            |mark| (ahead.eat(mark) && ahead.eat(b'"')).then(|| ahead.string(b'"').ok())?;
        let key = string_after(b'{');
        if let Some((name, tags)) = &union.tag {
            let tag = string_after(b':').filter(|_| key.as_deref() == Some(name)).ok_or(Doubt)?;
            let Node::Choice(tags) = &plan[*tags] else { return Err(Doubt) };
            let index = tags.iter().position(|known| *known == *tag).ok_or(Doubt)?;
            return Ok(&plan[union.branches[index]]);
        }
        let mut fitting = union.branches.iter().map(|id| &plan[*id]).filter(|node| match node {
            Node::Bool => matches!(start, b't' | b'f'),
            Node::Integer(_) | Node::Number(_) => matches!(start, b'-' | b'0'..=b'9'),
            Node::Text(_) => start == b'"',
            Node::Choice(members) => start == b'"' || !members.iter().all(|it| it.is_string()),
            Node::List(_) => start == b'[',
            Node::Object(object) => match key.as_deref().filter(|_| by_key) {
                Some(key) => object.position(key).or_else(|| object.other(key)).is_some(),
                None => start == b'{',
            },
            _ => true,
        });
        fitting.next().filter(|_| fitting.next().is_none()).ok_or(Doubt)
    }
}

/// The next value of a [`Reader`], as serde sees it.
pub struct ValueDeserializer<'a, 'de> {
    reader: &'a mut Reader<'de>,
    node: &'de Node,
}

impl<'de> Deserializer<'de> for ValueDeserializer<'_, 'de> {
    type Error = Doubt;

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Doubt> {
        let Self { reader, mut node } = self;
        if let Node::Optional(inner) = node {
            if reader.word("null") {
                return visitor.visit_unit();
            }
            node = &reader.plan[*inner];
        }
        if let Node::Union(union) = node {
            node = reader.branch(union, false)?;
        }
        match node {
            Node::Bool if reader.word("true") => visitor.visit_bool(true),
            Node::Bool if reader.word("false") => visitor.visit_bool(false),
            Node::Integer(limits) => visit_integer(reader.integer()?, limits, visitor),
            Node::Number(limits) => visitor.visit_f64(reader.float(limits)?.0),
            Node::Text(limits) => match reader.string()? {
                text if !limits.admits(&text) => Err(Doubt),
                Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
                Cow::Owned(text) => visitor.visit_string(text),
            },
            Node::Choice(members) => visitor.visit_str(reader.choice(members)?),
            Node::List(list) if !list.unique => {
                reader.open(b'[')?;
                let mut items = Items { reader, list, count: 0, done: false };
                let value = visitor.visit_seq(&mut items)?;
                // A tuple's visitor stops without asking for the end.
                sure(items.done || !items.reader.has_more(items.count, b']')?)?;
                sure(list.count.admits(items.count)).map(|()| value)
            }
            Node::Object(object) => {
                let mut members = reader.members(object)?;
                let value = visitor.visit_map(&mut members)?;
                sure(members.done).map(|()| value)
            }
            _ => Err(Doubt),
        }
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Doubt> {
        let Node::Text(limits) = self.node else { return self.deserialize_any(visitor) };
        let text = self.reader.string()?;
        sure(limits.admits(&text))?;
        visitor.visit_string(text.into_owned())
    }

    /// Rounding by way of an `f64` could land on the other neighbour.
    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Doubt> {
        let Node::Number(limits) = self.node else { return Err(Doubt) };
        visitor.visit_f32(self.reader.float(limits)?.1.parse().map_err(|_| Doubt)?)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Doubt> {
        match self.node {
            Node::Optional(_) if self.reader.word("null") => visitor.visit_none(),
            Node::Optional(inner) => visitor.visit_some(self.reader.value(*inner)),
            _ => visitor.visit_some(self),
        }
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
        let Self { reader, mut node } = self;
        if let Node::Union(union) = node {
            node = reader.branch(union, true)?;
        }
        match node {
            Node::Choice(members) => {
                visitor.visit_enum(StrDeserializer::new(reader.choice(members)?))
            }
            Node::Object(object) => {
                let mut members = reader.members(object)?;
                let value = visitor.visit_enum(MapAccessDeserializer::new(&mut members))?;
                sure(members.key()?.is_none()).map(|()| value)
            }
            _ => Err(Doubt),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f64 char str bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}

struct Items<'a, 'de> {
    reader: &'a mut Reader<'de>,
    list: &'de List,
    count: usize,
    done: bool,
}

impl<'de> de::SeqAccess<'de> for Items<'_, 'de> {
    type Error = Doubt;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Doubt> {
        self.done = self.done || !self.reader.has_more(self.count, b']')?;
        if self.done {
            return Ok(None);
        }
        self.count += 1;
        seed.deserialize(self.reader.value(self.list.element(self.count - 1))).map(Some)
    }
}

pub enum Key<'de> {
    Field(usize),
    Other(Cow<'de, str>),
}

/// The members of an object that a [`Reader`] is in.
pub struct Members<'a, 'de> {
    reader: &'a mut Reader<'de>,
    object: &'de Object,
    /// A bit for each field that has come.
    seen: u64,
    count: usize,
    others: Option<BTreeSet<Cow<'de, str>>>,
    /// What the value of the latest key must be.
    node: NodeId,
    done: bool,
}

impl<'de> Members<'_, 'de> {
    #[inline(always)]
    pub fn key(&mut self) -> Result<Option<Key<'de>>, Doubt> {
        let Object { fields, required, count, .. } = self.object;
        self.done = self.done || !self.reader.has_more(self.count, b'}')?;
        if self.done {
            return sure(self.seen & required == *required && count.admits(self.count))
                .map(|()| None);
        }
        self.count += 1;
        // Models mostly keep the declared order, so the first field yet to come is tried first.
        let index = self.seen.trailing_ones() as usize;
        match fields.get(index) {
            Some(field) if self.reader.word(&field.label) => {
                (self.seen, self.node) = (self.seen | 1 << index, field.node);
                Ok(Some(Key::Field(index)))
            }
            _ => self.unexpected_key().map(Some),
        }
    }

    fn unexpected_key(&mut self) -> Result<Key<'de>, Doubt> {
        let key = self.reader.string()?;
        sure(self.reader.scanner.eat(b':'))?;
        if let Some(index) = self.object.position(&key) {
            sure(self.seen & (1 << index) == 0)?;
            (self.seen, self.node) = (self.seen | 1 << index, self.object.fields[index].node);
            return Ok(Key::Field(index));
        }
        self.node = self.object.other(&key).ok_or(Doubt)?;
        sure(self.others.get_or_insert_default().insert(key.clone()))?;
        Ok(Key::Other(key))
    }

    #[inline]
    pub fn value(&mut self) -> ValueDeserializer<'_, 'de> {
        self.reader.value(self.node)
    }
}

impl<'de> de::MapAccess<'de> for Members<'_, 'de> {
    type Error = Doubt;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Doubt> {
        let name = match self.key()? {
            None => return Ok(None),
            Some(Key::Field(index)) => &self.object.fields[index].name,
            Some(Key::Other(key)) => return seed.deserialize(StrDeserializer::new(&key)).map(Some),
        };
        seed.deserialize(BorrowedStrDeserializer::new(name)).map(Some)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Doubt> {
        seed.deserialize(self.value())
    }
}
