use std::any::Any;

use serde::{Serialize, Serializer, ser::Error};
use serde_json::Value;

use super::files;
use crate::{Attachment, Image, Part, json::exceeds};

/// What a skill gives: a JSON value, or a list of parts such as text and images.
#[derive(Clone, Debug, PartialEq)]
pub struct Output(Content);

#[derive(Clone, Debug, PartialEq)]
enum Content {
    Value(Value),
    Parts(Vec<Part>),
    Deferred(Deferral),
}

/// What a skill says as it gives no result yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Deferral {
    pub(crate) details: Value,
    /// Whether what comes from outside goes to the skill, and not to the model.
    pub(crate) is_question: bool,
}

impl Output {
    /// No result yet. The run pauses with this call [pending](crate::Run::pending), and is resumed
    /// [with its result](crate::RunBuilder::with_result). `details`, such as a job's id, are for
    /// whoever gives that.
    pub fn deferred(details: impl Into<Value>) -> Self {
        Self(Content::Deferred(Deferral { details: details.into(), is_question: false }))
    }

    /// Like [`deferred`](Self::deferred), for a skill that must ask something before it can finish.
    /// What the run is resumed with does not go to the model: the skill runs again, and finds it in
    /// [`Context::answer`](crate::Context::answer).
    pub fn question(details: impl Into<Value>) -> Self {
        Self(Content::Deferred(Deferral { details: details.into(), is_question: true }))
    }

    pub(crate) fn take_deferred(&mut self) -> Option<Deferral> {
        let Content::Deferred(deferral) = &mut self.0 else { return None };
        Some(std::mem::take(deferral))
    }

    /// The parts of the call's result. A JSON string is text, and each [`Image`] or
    /// [`Attachment`] within JSON is a part of its own.
    pub fn into_parts(self) -> Vec<Part> {
        match self.0 {
            Content::Value(Value::String(text)) => vec![Part::Text(text)],
            Content::Value(value) | Content::Deferred(Deferral { details: value, .. }) => {
                files::split(value)
            }
            Content::Parts(parts) => {
                let split = |part| {
                    if let Part::Json(value) = part { files::split(value) } else { vec![part] }
                };
                parts.into_iter().flat_map(split).collect()
            }
        }
    }

    /// Whether [`into_parts`](Self::into_parts) has more than about `bytes` of JSON to look through.
    pub(crate) fn has_more_json_than(&self, bytes: usize) -> bool {
        match &self.0 {
            Content::Value(value) | Content::Deferred(Deferral { details: value, .. }) => {
                exceeds(value, bytes)
            }
            Content::Parts(parts) => {
                parts.iter().any(|part| matches!(part, Part::Json(value) if exceeds(value, bytes)))
            }
        }
    }

    /// The result as JSON. Anything but a lone text or JSON part gives the list of its parts.
    pub fn into_value(self) -> Value {
        match self.0 {
            Content::Value(value) | Content::Deferred(Deferral { details: value, .. }) => value,
            Content::Parts(parts) => serde_json::json!(parts),
        }
    }

    pub(crate) fn serialized(value: &impl Serialize) -> Result<Self, String> {
        // A `Value` holds no integer of over 64 bits, and text keeps its digits.
        let text = |_| serde_json::to_string(value).map(Value::String);
        let value = serde_json::to_value(value).or_else(text);
        value.map(Self::from).map_err(|error| format!("the result is not valid as JSON: {error}"))
    }

    /// Serialises `value`, unless it is one of the types that have a form of their own.
    pub(super) fn of<T: Serialize + 'static>(value: T) -> Result<Self, String> {
        fn take<T: Into<Output> + 'static>(slot: &mut dyn Any) -> Option<Output> {
            slot.downcast_mut::<Option<T>>()?.take().map(Into::into)
        }
        let mut slot = Some(value);
        let own = [
            take::<String>,
            take::<Value>,
            take::<Self>,
            take::<Image>,
            take::<Attachment>,
            take::<Vec<Part>>,
        ];
        own.iter().find_map(|take| take(&mut slot)).map_or_else(|| Self::serialized(&slot), Ok)
    }
}

impl Serialize for Output {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Content::Value(value) => value.serialize(serializer),
            Content::Deferred(_) => {
                Err(S::Error::custom("a deferred output must be the whole result"))
            }
            Content::Parts(parts) => parts.serialize(serializer),
        }
    }
}

impl From<Value> for Output {
    fn from(value: Value) -> Self {
        Self(Content::Value(value))
    }
}

impl From<String> for Output {
    fn from(text: String) -> Self {
        Value::String(text).into()
    }
}

impl From<&str> for Output {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Image> for Output {
    fn from(image: Image) -> Self {
        vec![Part::Image(image)].into()
    }
}

impl From<Attachment> for Output {
    fn from(file: Attachment) -> Self {
        vec![Part::Attachment(file)].into()
    }
}

impl From<Vec<Part>> for Output {
    fn from(mut parts: Vec<Part>) -> Self {
        match parts.as_mut_slice() {
            [Part::Text(text)] => std::mem::take(text).into(),
            [Part::Json(value)] => value.take().into(),
            _ => Self(Content::Parts(parts)),
        }
    }
}
