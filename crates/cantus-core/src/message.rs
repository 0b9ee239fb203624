//! What users, models and skills say to each other.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    attachment::{Attachment, decoded_len},
    json::{MAX_STORED_DEPTH, json_text, nests_within},
};

/// Who a [`Message`] is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The user, or cantus on the user's side: text, images and files.
    User,
    /// The model: text, calls and opaque data, in the order that it sent them.
    Assistant,
    /// The skills: one [`Part::Result`] for each call of the message before, in call order.
    Skill,
}

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// What it holds, in order.
    pub parts: Vec<Part>,
}

impl Message {
    /// A message of the given parts.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        Self { role, parts: parts.into_iter().collect() }
    }

    /// A user's text.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::Text(text.into())])
    }

    /// Adds a part, such as an [`Image`] or an [`Attachment`].
    #[must_use]
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// The text and JSON parts, as [`Part::text_of`] joins them.
    pub fn text(&self) -> String {
        Part::text_of(&self.parts)
    }

    /// The calls in this message.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.parts.iter().filter_map(Part::as_call)
    }

    /// The results in this message.
    pub fn results(&self) -> impl Iterator<Item = &CallResult> {
        self.parts.iter().filter_map(Part::as_result)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::user(text)
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

/// A piece of a [`Message`] or of a [`CallResult`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text(String),
    /// A skill's structured result. Models see it as compact JSON text.
    Json(Value),
    /// A picture.
    Image(Image),
    /// The model asks for a skill.
    Call(Call),
    /// What a call gave.
    Result(CallResult),
    /// Data that only the provider which made it understands.
    Opaque(Opaque),
    /// What memory recalled for this turn, already marked as data. Models see it as text; it
    /// comes before the user's own words and is left out of [`Part::text_of`].
    Recalled(String),
    /// A file.
    Attachment(Attachment),
}

impl Part {
    /// Joins the text and JSON among `parts`. Adjacent texts run on; JSON gets a line of its own.
    pub fn text_of(parts: &[Part]) -> String {
        let mut joined = String::new();
        let mut after_json = false;
        for part in parts {
            let is_json = matches!(part, Part::Json(_));
            let text = match part {
                Part::Text(text) => text,
                Part::Json(value) => &json_text(value),
                Part::Image(_)
                | Part::Attachment(_)
                | Part::Call(_)
                | Part::Result(_)
                | Part::Opaque(_)
                | Part::Recalled(_) => continue,
            };
            if (is_json || after_json) && !joined.is_empty() {
                joined.push('\n');
            }
            joined.push_str(text);
            after_json = is_json;
        }
        joined
    }

    pub(crate) fn as_call(&self) -> Option<&Call> {
        if let Part::Call(call) = self { Some(call) } else { None }
    }

    /// JSON that is nested too deep to be read back from a store becomes text.
    pub(crate) fn storable(self) -> Self {
        match &self {
            Part::Json(value) if !nests_within(value, MAX_STORED_DEPTH) => {
                Part::Text(json_text(value))
            }
            Part::Text(_)
            | Part::Json(_)
            | Part::Image(_)
            | Part::Attachment(_)
            | Part::Call(_)
            | Part::Result(_)
            | Part::Opaque(_)
            | Part::Recalled(_) => self,
        }
    }

    fn as_result(&self) -> Option<&CallResult> {
        if let Part::Result(result) = self { Some(result) } else { None }
    }

    /// Whether this is an image or an attachment.
    pub(crate) fn is_file(&self) -> bool {
        matches!(self, Part::Image(_) | Part::Attachment(_))
    }

    /// What to call the images and attachments among `parts`.
    pub(crate) fn files_noun(parts: &[Part]) -> &'static str {
        if parts.iter().any(|part| matches!(part, Part::Attachment(_))) {
            "files"
        } else {
            "images"
        }
    }

    /// The bytes of the images and attachments among `parts`.
    pub(crate) fn file_bytes(parts: &[Part]) -> usize {
        let bytes = |part: &Part| match part {
            Part::Image(image) => decoded_len(&image.base64),
            Part::Attachment(file) => file.bytes(),
            Part::Result(result) => Self::file_bytes(&result.parts),
            Part::Text(_) | Part::Json(_) | Part::Call(_) | Part::Opaque(_) | Part::Recalled(_) => {
                0
            }
        };
        parts.iter().map(bytes).sum()
    }
}

impl From<Image> for Part {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}

impl From<Attachment> for Part {
    fn from(file: Attachment) -> Self {
        Self::Attachment(file)
    }
}

/// A picture, held as its bytes.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file's bytes in standard base64.
    pub base64: String,
}

impl Image {
    /// An image from the bytes of its file.
    pub fn new(media_type: impl Into<String>, bytes: impl AsRef<[u8]>) -> Self {
        Self::from_base64(media_type, BASE64_STANDARD.encode(bytes))
    }

    /// An image that is already in standard base64.
    pub fn from_base64(media_type: impl Into<String>, base64: impl Into<String>) -> Self {
        Self { media_type: media_type.into(), base64: base64.into() }
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({}, {} base64 bytes)", self.media_type, self.base64.len())
    }
}

/// A model's request to run a skill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Call {
    /// Unique in the conversation. A model may leave it empty or repeat one: the loop then mints
    /// an id of nine letters and digits.
    pub id: String,
    /// The skill's name.
    pub name: String,
    /// The arguments exactly as the model wrote them, which need not be valid JSON.
    pub arguments: String,
}

impl Call {
    /// A call to the skill `name`.
    pub fn new(
        id: impl Into<String>,
        name: impl Into<String>,
        arguments: impl Into<String>,
    ) -> Self {
        Self { id: id.into(), name: name.into(), arguments: arguments.into() }
    }
}

/// What one [`Call`] gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CallResult {
    /// The call's id.
    pub id: String,
    /// The skill's name.
    pub name: String,
    /// Text, JSON, images and files. For a failure, text that says what to do about it.
    pub parts: Vec<Part>,
    /// Set when the call failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// Whether its text is [untrusted](crate::Skill::untrusted).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untrusted: bool,
}

impl CallResult {
    /// The result of a call that succeeded.
    pub fn ok(call: &Call, parts: impl IntoIterator<Item = Part>) -> Self {
        let parts = parts.into_iter().collect();
        Self {
            id: call.id.clone(),
            name: call.name.clone(),
            parts,
            failure: None,
            untrusted: false,
        }
    }

    /// Whether its text is the skill's, and not only the loop's word on why there is none.
    pub(crate) fn is_from_skill(&self) -> bool {
        self.failure.is_none_or(|failure| [Failure::Error, Failure::Panic].contains(&failure))
    }

    /// The result of a call that failed.
    pub fn failed(call: &Call, failure: Failure, message: impl Into<String>) -> Self {
        Self { failure: Some(failure), ..Self::ok(call, [Part::Text(message.into())]) }
    }

    /// The text and JSON parts, as [`Part::text_of`] joins them.
    pub fn text(&self) -> String {
        Part::text_of(&self.parts)
    }
}

/// Why a call gave no value.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Failure {
    /// No skill has that name.
    UnknownSkill,
    /// The arguments were refused.
    Arguments,
    /// The skill returned an error.
    Error,
    /// The skill panicked.
    Panic,
    /// The skill ran past its timeout.
    Timeout,
    /// A hook or a person refused the call.
    Denied,
    /// The run ended before the call started.
    NotRun,
    /// The call started and its end was never seen, so it may or may not have had its effect.
    Interrupted,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::UnknownSkill => "unknown skill",
            Self::Arguments => "bad arguments",
            Self::Error => "error",
            Self::Panic => "panic",
            Self::Timeout => "timeout",
            Self::Denied => "denied",
            Self::NotRun => "not run",
            Self::Interrupted => "interrupted",
        })
    }
}

/// Reasoning, a signature or the like, which goes back unchanged to the provider that made it and
/// to no other. It may be tied to the history before it, so the loop drops it after a trim.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Opaque {
    /// Names the provider and server that made it.
    pub origin: String,
    /// The provider's own data.
    pub data: Value,
}

impl Opaque {
    /// Data that belongs to `origin`.
    pub fn new(origin: impl Into<String>, data: Value) -> Self {
        Self { origin: origin.into(), data }
    }
}
