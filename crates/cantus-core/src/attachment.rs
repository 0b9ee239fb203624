//! Files in a message or a result.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A file for a model to read, such as a PDF, a text or audio, as its bytes or by URL.
///
/// ```
/// # use cantus_core::{Attachment, Message};
/// let report = Attachment::from_url("application/pdf", "https://example.com/report.pdf");
/// let notes = Attachment::new("text/markdown", "# 會議").with_name("notes.md");
/// let message = Message::user("Do these agree?").with(report).with(notes);
/// ```
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "A file for a model to read, as its bytes or by URL.")]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Attachment {
    /// Such as `application/pdf`, in lower case and without parameters.
    pub media_type: String,
    /// The file's name, which the model may be shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What it holds.
    pub(crate) source: FileSource,
}

/// Where a file's content is.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FileSource {
    /// Its bytes, in standard base64.
    Base64(String),
    /// An address for the provider to fetch.
    Url(String),
}

impl Attachment {
    /// A file from its bytes.
    pub fn new(media_type: impl AsRef<str>, bytes: impl AsRef<[u8]>) -> Self {
        Self::from_base64(media_type, BASE64_STANDARD.encode(bytes))
    }

    /// A file that is already in standard base64.
    pub fn from_base64(media_type: impl AsRef<str>, base64: impl Into<String>) -> Self {
        Self::of(media_type.as_ref(), FileSource::Base64(base64.into()))
    }

    /// A file, which may be an image, that the model's provider fetches. cantus never does.
    pub fn from_url(media_type: impl AsRef<str>, url: impl Into<String>) -> Self {
        Self::of(media_type.as_ref(), FileSource::Url(url.into()))
    }

    fn of(media_type: &str, source: FileSource) -> Self {
        let essence = media_type.split(';').next().unwrap_or_default();
        Self { media_type: essence.trim().to_ascii_lowercase(), name: None, source }
    }

    /// Names the file.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Its bytes in standard base64, unless it is at a URL.
    pub fn base64(&self) -> Option<&str> {
        let FileSource::Base64(base64) = &self.source else { return None };
        Some(base64)
    }

    /// Its URL, unless it is held as bytes.
    pub fn url(&self) -> Option<&str> {
        let FileSource::Url(url) = &self.source else { return None };
        Some(url)
    }

    /// Its text, if it has a type of text and is held as UTF-8.
    pub fn text(&self) -> Option<String> {
        let base64 = self.base64().filter(|_| self.is_text())?;
        let text = String::from_utf8(BASE64_STANDARD.decode(base64).ok()?).ok()?;
        Some(text.trim_start_matches('\u{feff}').to_owned())
    }

    pub(crate) fn is_text(&self) -> bool {
        let subtype = self.media_type.rsplit(['/', '+']).next().unwrap_or_default();
        let subtype = subtype.trim_start_matches("x-");
        self.media_type.starts_with("text/")
            || ["json", "jsonl", "ndjson", "sql", "toml", "xml", "yaml"].contains(&subtype)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.base64().map_or(0, decoded_len)
    }
}

pub(crate) fn decoded_len(base64: &str) -> usize {
    base64.trim_end_matches('=').len() * 3 / 4
}

/// Such as `report.pdf (application/pdf, 5120 bytes)`. It leaves out a URL, which may be signed.
impl fmt::Display for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}, ", self.name.as_deref().unwrap_or("a file"), self.media_type)?;
        match self.source {
            FileSource::Base64(_) => write!(f, "{} bytes)", self.bytes()),
            FileSource::Url(_) => f.write_str("by URL)"),
        }
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Attachment").field(&self.to_string()).finish()
    }
}
