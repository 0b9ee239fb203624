//! The forms that one parameter's value can come in, and how its type is read from each.

use serde::de::{DeserializeOwned, Deserializer};
use serde_json::Value;

use crate::args::{
    ArgsError, Fault, deserialize_clean,
    reader::{Doubt, ValueDeserializer},
};
#[cfg(feature = "protobuf")]
use crate::protobuf;

/// Reads a `T` from each form. Pointers stand in for a bound on `T`, so that a type which cannot be
/// a parameter draws one error, and not one for each use.
pub struct Readers<T> {
    json: fn(ValueDeserializer<'_, '_>, &mut Option<T>) -> Result<(), Doubt>,
    #[cfg(feature = "protobuf")]
    protobuf: fn(protobuf::reader::FieldDeserializer<'_, '_>, &mut Option<T>) -> Result<(), Doubt>,
    clean: fn(&str, &str) -> Result<T, ArgsError>,
    value: fn(&Value, &mut Option<T>) -> Result<(), Doubt>,
}

impl<T: DeserializeOwned> Readers<T> {
    pub(super) fn new() -> Self {
        Self {
            json: |next, cell| read_into(next, cell),
            #[cfg(feature = "protobuf")]
            protobuf: |next, cell| read_into(next, cell),
            clean: deserialize_clean,
            value: |value, cell| read_into(value, cell),
        }
    }
}

/// In place, since handing a value up through each caller costs as much as reading it.
#[inline(always)]
fn read_into<'de, T: DeserializeOwned>(
    source: impl Deserializer<'de>,
    cell: &mut Option<T>,
) -> Result<(), Doubt> {
    *cell = Some(T::deserialize(source).map_err(|_| Doubt)?);
    Ok(())
}

/// The value for one parameter, yet to be read.
pub trait Source {
    /// Puts it in `cell`.
    fn read<T>(self, readers: &Readers<T>, cell: &mut Option<T>) -> Result<(), Doubt>;
}

impl Source for ValueDeserializer<'_, '_> {
    #[inline(always)]
    fn read<T>(self, readers: &Readers<T>, cell: &mut Option<T>) -> Result<(), Doubt> {
        (readers.json)(self, cell)
    }
}

#[cfg(feature = "protobuf")]
impl Source for protobuf::reader::FieldDeserializer<'_, '_> {
    #[inline(always)]
    fn read<T>(self, readers: &Readers<T>, cell: &mut Option<T>) -> Result<(), Doubt> {
        (readers.protobuf)(self, cell)
    }
}

impl Source for &Value {
    fn read<T>(self, readers: &Readers<T>, cell: &mut Option<T>) -> Result<(), Doubt> {
        (readers.value)(self, cell)
    }
}

/// JSON that has passed the walk, so that only the type's own `Deserialize` can still object.
pub(super) struct Walked<'a> {
    pub(super) json: &'a str,
    pub(super) name: &'a str,
    pub(super) faults: &'a mut Vec<Fault>,
}

impl Source for Walked<'_> {
    fn read<T>(self, readers: &Readers<T>, cell: &mut Option<T>) -> Result<(), Doubt> {
        let read = (readers.clean)(self.json, self.name);
        let read = read.inspect_err(|error| self.faults.extend_from_slice(error.faults()));
        *cell = Some(read.map_err(|_| Doubt)?);
        Ok(())
    }
}
