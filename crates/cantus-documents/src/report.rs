//! What a sync tells its caller.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a sync did, by the documents' names. It displays as a summary, and a line for each skip.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyncReport {
    /// The documents that are new.
    pub added: Vec<String>,
    /// Those whose content or metadata has changed.
    pub changed: Vec<String>,
    /// Those that are gone from the folder, or are now ignored.
    pub removed: Vec<String>,
    /// How many are as they were.
    pub unchanged: usize,
    /// What was left out. Every sync lists it again.
    pub skipped: Vec<Skipped>,
}

impl fmt::Display for SyncReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { added, changed, removed, unchanged, skipped } = self;
        let [added, changed, removed] = [added, changed, removed].map(Vec::len);
        write!(f, "{added} added, {changed} changed, {removed} removed, {unchanged} unchanged")?;
        skipped.iter().try_for_each(|skipped| write!(f, "\n{skipped}"))
    }
}

/// A file that was left out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Skipped {
    /// The name that it would have as a document.
    pub name: String,
    /// Why.
    pub cause: SkipCause,
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A file's name or a parser's message must not steer a terminal.
        let line = format!("skipped {}: {}", self.name, self.cause);
        f.write_str(&line.replace(char::is_control, "\u{fffd}"))
    }
}

/// Why a file was left out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SkipCause {
    /// Its extension is none of those that are read.
    #[error("it is not Markdown, text, HTML, PDF or DOCX")]
    Unsupported,
    /// It is a symbolic link.
    #[error("it is a link, which could lead out of the folder")]
    Link,
    /// The file system gave this error. What an earlier sync read of it stays.
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    /// It is text in another encoding.
    #[error("it is not in UTF-8; save it as UTF-8")]
    NotUtf8,
    /// Its parser gave this error.
    #[error("it is damaged: {0}")]
    Damaged(String),
    /// It needs a password.
    #[error("it is encrypted; save a copy with no password")]
    Encrypted,
    /// It is a PDF that has only pictures of its text.
    #[error("it is scanned, or its fonts hide its text; run OCR on it")]
    Scanned,
    /// These pages of a PDF were left out, and the others went in.
    #[error("the pages {0:?} are scanned or unreadable; the others went in")]
    Pages(Vec<u32>),
    /// It is past this limit.
    #[error("it is too large: {0}")]
    TooLarge(String),
}

/// How far a sync has come in the files that it must read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyncProgress<'a> {
    /// The document that has just been read.
    pub name: &'a str,
    /// How many have been read.
    pub done: usize,
    /// How many there are to read.
    pub total: usize,
}
