//! What several parts ask of a JSON value.

use std::{fmt, io};

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

pub(crate) use crate::args::value::{MAX_STORED_DEPTH, json_text, nests_within};

/// A string as it is, and any other value as JSON.
pub(crate) fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| json_text(value), str::to_owned)
}

/// The bytes that `value` takes as compact JSON, or `usize::MAX` if it has no such form.
pub fn json_size(value: &impl Serialize) -> usize {
    struct Count(usize);

    impl io::Write for Count {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut count = Count(0);
    serde_json::to_writer(&mut count, value).map_or(usize::MAX, |()| count.0)
}

/// Whether `value` holds more than about `bytes`. It stops counting there.
pub(crate) fn exceeds(value: &Value, bytes: usize) -> bool {
    fn left_after(value: &Value, left: usize) -> Option<usize> {
        let left = left.checked_sub(size_of::<Value>())?;
        match value {
            Value::String(text) => left.checked_sub(text.len()),
            Value::Array(items) => items.iter().try_fold(left, |left, item| left_after(item, left)),
            Value::Object(fields) => fields.iter().try_fold(left, |left, (key, field)| {
                left_after(field, left.checked_sub(key.len())?)
            }),
            Value::Null | Value::Bool(_) | Value::Number(_) => Some(left),
        }
    }
    left_after(value, bytes).is_none()
}

/// For `skip_serializing_if`, so that a field which is not in use leaves a stored form as it was.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads what a [`Value`] would, and keeps nothing. Unlike `IgnoredAny`, it refuses a number that
/// is out of range.
pub(crate) struct Readable;

impl<'de> Deserialize<'de> for Readable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($Type:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $Type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Readable {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    accept!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while fields.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}

/// Reads back the text that a [`Value`] was written as.
pub(crate) fn json_value(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}
