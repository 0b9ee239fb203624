use std::{
    collections::{BTreeMap, HashSet},
    ops::Range,
    time::SystemTime,
};

use serde_json::Value;

use super::{Entry, Filter, Scope, entry::unix_micros};

/// What to recall.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    text: String,
    scope: Scope,
    limit: usize,
    unix_micros: Range<i64>,
    metadata: BTreeMap<String, Value>,
    filter: Filter,
    is_distinct: bool,
}

impl Query {
    /// A query for the ten best entries of the default scope. The text has no syntax.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            scope: Scope::default(),
            limit: 10,
            unix_micros: i64::MIN..i64::MAX,
            metadata: BTreeMap::new(),
            filter: Filter::all(),
            is_distinct: false,
        }
    }

    /// Sets the scope to search.
    #[must_use]
    pub fn with_scope(self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Sets the most hits to give.
    #[must_use]
    pub fn with_limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Admits only entries from `time` on.
    #[must_use]
    pub fn with_since(mut self, time: SystemTime) -> Self {
        self.unix_micros.start = unix_micros(time);
        self
    }

    /// Admits only entries from before `time`.
    #[must_use]
    pub fn with_until(mut self, time: SystemTime) -> Self {
        self.unix_micros.end = unix_micros(time);
        self
    }

    /// Admits only entries whose metadata has exactly this value under `key`.
    #[must_use]
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Admits only entries that `filter` admits too.
    #[must_use]
    pub fn with_filter(self, filter: Filter) -> Self {
        Self { filter: self.filter.and(filter), ..self }
    }

    /// Gives only the best of the entries that say the same, so that repeats leave room for others.
    #[must_use]
    pub fn distinct(self) -> Self {
        Self { is_distinct: true, ..self }
    }

    /// The text to search for.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The scope to search.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The most hits to give.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The times that it admits, in microseconds since 1970.
    pub fn unix_micros(&self) -> Range<i64> {
        self.unix_micros.clone()
    }

    /// The metadata that an entry must have.
    pub fn metadata(&self) -> &BTreeMap<String, Value> {
        &self.metadata
    }

    /// What an entry must meet besides. It has only conditions that the memory
    /// [supports](super::Memory::supports_condition).
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// Whether repeats will be [dropped](Hit::distinct) from the hits. A memory that drops them
    /// itself can fill their places.
    pub fn is_distinct(&self) -> bool {
        self.is_distinct
    }

    /// Whether `entry` is in the query's scope and passes its filters.
    pub fn admits(&self, entry: &Entry) -> bool {
        *entry.scope() == self.scope
            && self.unix_micros.contains(&entry.unix_micros())
            && self.metadata.iter().all(|(key, value)| entry.metadata().get(key) == Some(value))
            && self.filter.admits(entry)
    }
}

impl From<&str> for Query {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Query {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Query {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

/// An entry that was recalled.
#[derive(Clone, Debug, PartialEq)]
pub struct Hit {
    entry: Entry,
    score: f32,
}

impl Hit {
    /// A hit on `entry`. A score that is not finite counts as 0, since JSON could not hold it.
    pub fn new(entry: Entry, score: f32) -> Self {
        Self { entry, score: if score.is_finite() { score } else { 0.0 } }
    }

    /// The entry's id.
    pub fn id(&self) -> &str {
        self.entry.id()
    }

    /// The entry's text.
    pub fn text(&self) -> &str {
        self.entry.text()
    }

    /// Higher is better. Scores compare only within one recall.
    pub fn score(&self) -> f32 {
        self.score
    }

    /// The whole entry, with its scope, time and metadata.
    pub fn entry(&self) -> &Entry {
        &self.entry
    }

    /// Takes the entry.
    pub fn into_entry(self) -> Entry {
        self.entry
    }

    /// The first of each set of `hits` whose texts differ only in letter case, spacing and closing
    /// punctuation.
    pub fn distinct(mut hits: Vec<Self>) -> Vec<Self> {
        // A longer text is no fact that someone repeats, and would be slow to compare.
        const MAX_BYTES: usize = 16 << 10;
        let mut seen = HashSet::new();
        hits.retain(|hit| {
            let text = hit.text().trim_end().trim_end_matches(['.', '!', '。', '！']);
            text.len() > MAX_BYTES
                || seen.insert(Vec::from_iter(text.split_whitespace()).join(" ").to_lowercase())
        });
        hits
    }
}

/// What to forget: one entry, or a whole scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Forget {
    scope: Scope,
    id: Option<String>,
}

impl Forget {
    /// The entry with this id, in the default scope unless [`with_scope`](Self::with_scope)
    /// names another.
    pub fn entry(id: impl Into<String>) -> Self {
        Self { scope: Scope::default(), id: Some(id.into()) }
    }

    /// Sets the scope.
    #[must_use]
    pub fn with_scope(self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// The scope to forget in.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The entry's id, or `None` for the whole scope.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }
}

impl From<Scope> for Forget {
    fn from(scope: Scope) -> Self {
        Self { scope, id: None }
    }
}

impl From<&Entry> for Forget {
    fn from(entry: &Entry) -> Self {
        Self::entry(entry.id()).with_scope(entry.scope())
    }
}

impl From<&Hit> for Forget {
    fn from(hit: &Hit) -> Self {
        hit.entry().into()
    }
}
