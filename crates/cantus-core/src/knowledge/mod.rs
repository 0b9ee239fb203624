//! What an agent reads and cites, and never writes to.

pub(crate) mod block;
pub(crate) mod marks;
pub(crate) mod retrieval;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{BoxFuture, Context, json::is_default, memory::MemoryError};

/// The skill with which a model searches its agent's knowledge.
pub(crate) const SEARCH: &str = "search_documents";

/// Finds passages for an agent to answer from. `Documents` is one, and a search service of your
/// own can be another.
pub trait Knowledge: Send + Sync + 'static {
    /// Up to `limit` passages that answer `query`, best first, from what the user of the run's
    /// `context` may see.
    fn passages<'a>(
        &'a self,
        query: &'a str,
        limit: usize,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Passage>, MemoryError>>;
}

impl<K: Knowledge + ?Sized> Knowledge for Arc<K> {
    fn passages<'a>(
        &'a self,
        query: &'a str,
        limit: usize,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Passage>, MemoryError>> {
        (**self).passages(query, limit, context)
    }
}

/// A piece of a document, and where it stands. It displays as its place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Passage {
    /// What the model cites it by, from 1. The run gives it, and numbers go on from run to run of
    /// a conversation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub number: u32,
    /// The document's name, such as `docs/memory.md`.
    pub document: String,
    /// The headings above it, outermost first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headings: Vec<String>,
    /// Its first and last line, from 1, in a document that is text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lines: Option<[u32; 2]>,
    /// Its page, from 1, in a document that has pages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub page: Option<u32>,
    /// Whether others can write its text, as with an [untrusted](crate::Skill::untrusted) skill.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untrusted: bool,
    /// What it says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub text: String,
}

impl Passage {
    /// A passage of `document`, with no place in it.
    pub fn new(document: impl Into<String>, text: impl Into<String>) -> Self {
        Self { document: document.into(), text: text.into(), ..Self::default() }
    }
}

impl fmt::Display for Passage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.document)?;
        self.headings.iter().try_for_each(|heading| write!(f, " > {heading}"))?;
        if let Some(page) = self.page {
            write!(f, ", page {page}")?;
        }
        match self.lines {
            Some([first, last]) if first == last => write!(f, ", line {first}"),
            Some([first, last]) => write!(f, ", lines {first}-{last}"),
            None => Ok(()),
        }
    }
}
