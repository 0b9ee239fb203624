//! Typed access to the key-value metadata of a GGUF file.

use std::collections::HashMap;

use candle_core::quantized::gguf_file::Value;

use crate::error::Error;

pub(super) struct Metadata(pub(super) HashMap<String, Value>);

impl Metadata {
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_string().ok().map(String::as_str)
    }

    pub(super) fn number(&self, key: &str) -> Option<f64> {
        number(self.0.get(key)?)
    }

    pub(super) fn texts(&self, key: &str) -> Result<Vec<&str>, Error> {
        self.list(key, |value| value.to_string().ok().map(String::as_str))
    }

    pub(super) fn numbers(&self, key: &str) -> Result<Vec<f64>, Error> {
        self.list(key, number)
    }

    fn list<'a, T>(&'a self, key: &str, read: fn(&'a Value) -> Option<T>) -> Result<Vec<T>, Error> {
        let list = self.0.get(key).and_then(|list| list.to_vec().ok()?.iter().map(read).collect());
        list.ok_or_else(|| missing(key))
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "candle converts the unsigned types")]
fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::F32(number) => Some(number.into()),
        Value::F64(number) => Some(number),
        Value::I32(number) => Some(number.into()),
        Value::I64(number) => Some(number as f64),
        Value::Bool(flag) => Some(u8::from(flag).into()),
        _ => value.to_u64().ok().map(|number| number as f64),
    }
}

pub(super) fn missing(key: &str) -> Error {
    Error::Invalid(format!("the GGUF has no {key}"))
}
