use std::{
    collections::BTreeMap,
    fmt,
    fmt::Write,
    hash::{BuildHasher, RandomState},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::Value;

use super::{MemoryError, MemoryErrorKind};
use crate::json::{json_size, nests_within};

/// The longest id or scope, in bytes. Both fit in one key of a database index.
const MAX_NAME: usize = 1024;
/// The longest text, in bytes.
pub(crate) const MAX_TEXT: usize = 16 << 20;
/// The most metadata, in bytes of JSON.
const MAX_METADATA: usize = 1 << 20;

/// Whose memories these are: a user, a conversation, a tenant. Recall never crosses scopes.
///
/// The default scope is the empty string.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scope(String);

impl Scope {
    /// The scope of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Scope {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl From<String> for Scope {
    fn from(name: String) -> Self {
        Self(name)
    }
}

impl From<&String> for Scope {
    fn from(name: &String) -> Self {
        Self::new(name)
    }
}

impl From<&Scope> for Scope {
    fn from(scope: &Scope) -> Self {
        scope.clone()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// One thing remembered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    id: String,
    text: String,
    scope: Scope,
    unix_micros: i64,
    metadata: BTreeMap<String, Value>,
}

impl Entry {
    /// An entry in the default scope, with a random id and the present time.
    pub fn new(text: impl Into<String>) -> Self {
        // Seeded by the system, so processes that share a store do not collide.
        let random = RandomState::new();
        Self {
            id: format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1)),
            text: text.into(),
            scope: Scope::default(),
            unix_micros: unix_micros(SystemTime::now()),
            metadata: BTreeMap::new(),
        }
    }

    /// Sets the id. Remembering an id again in the same scope replaces the entry.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// Sets the scope.
    #[must_use]
    pub fn with_scope(self, scope: impl Into<Scope>) -> Self {
        Self { scope: scope.into(), ..self }
    }

    /// Sets the time, which is kept to the microsecond.
    #[must_use]
    pub fn with_time(self, time: SystemTime) -> Self {
        self.with_unix_micros(unix_micros(time))
    }

    /// Sets the time as stores keep it: microseconds since 1970.
    #[must_use]
    pub fn with_unix_micros(self, unix_micros: i64) -> Self {
        Self { unix_micros, ..self }
    }

    /// Adds a value that a [`Query`](super::Query) can filter by. It is not searched as text.
    #[must_use]
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Its id, unique within its scope.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Its scope.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Its time.
    pub fn time(&self) -> SystemTime {
        let offset = Duration::from_micros(self.unix_micros.unsigned_abs());
        let time = match self.unix_micros {
            0.. => UNIX_EPOCH.checked_add(offset),
            _ => UNIX_EPOCH.checked_sub(offset),
        };
        time.unwrap_or(UNIX_EPOCH)
    }

    /// Its time as stores keep it: microseconds since 1970.
    pub fn unix_micros(&self) -> i64 {
        self.unix_micros
    }

    /// Its metadata.
    pub fn metadata(&self) -> &BTreeMap<String, Value> {
        &self.metadata
    }

    /// Checks the limits that let an entry move between any two memories.
    ///
    /// # Errors
    /// If the id or scope is over 1 KiB, the text over 16 MiB, or the metadata over 1 MiB or
    /// nested over 64 deep.
    pub fn check(&self) -> Result<(), MemoryError> {
        let invalid = |message| Err(MemoryError::new(MemoryErrorKind::Invalid, message));
        if !self.metadata.values().all(|value| nests_within(value, 64)) {
            return invalid("the metadata is nested over 64 deep".to_owned());
        }
        let metadata = self.metadata.iter().map(|(key, value)| key.len() + json_size(value));
        for (part, size, limit) in [
            ("id", self.id.len(), MAX_NAME),
            ("scope", self.scope.0.len(), MAX_NAME),
            ("text", self.text.len(), MAX_TEXT),
            ("metadata", metadata.sum(), MAX_METADATA),
        ] {
            if size > limit {
                return invalid(format!("the {part} is {size} bytes, and the limit is {limit}"));
            }
        }
        Ok(())
    }
}

impl From<&str> for Entry {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Entry {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Entry {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

pub(super) fn unix_micros(time: SystemTime) -> i64 {
    let micros = |span: Duration| i64::try_from(span.as_micros()).unwrap_or(i64::MAX);
    time.duration_since(UNIX_EPOCH).map_or_else(|before| -micros(before.duration()), micros)
}

/// An entry's time as a model reads it: RFC 3339, to the second. None outside 1970 to 9999.
pub fn utc_text(unix_micros: i64) -> Option<String> {
    let time = UNIX_EPOCH.checked_add(Duration::from_micros(unix_micros.try_into().ok()?))?;
    let mut text = String::new();
    write!(text, "{}", humantime::format_rfc3339_seconds(time)).ok().map(|()| text)
}

#[cfg(test)]
mod tests {
    use super::utc_text;

    #[test]
    fn a_time_is_shown_to_the_second_and_a_far_one_not_at_all() {
        assert_eq!(utc_text(1_000_000_000_999_999).as_deref(), Some("2001-09-09T01:46:40Z"));
        assert_eq!([-1, i64::MIN, i64::MAX].map(utc_text), [None, None, None]);
    }
}
