use std::{
    cmp::Ordering,
    ops::{Bound, RangeBounds},
    time::SystemTime,
};

use serde_json::Value;

use super::{Entry, entry::unix_micros};

/// Which entries to recall or forget: those that meet all of its conditions.
///
/// ```
/// use cantus_core::memory::{Entry, Filter};
///
/// let filter = Filter::contains_any("readers", ["mei", "staff"]).and(Filter::range("year", 2030..));
/// let entry = Entry::new("Leave policy").with_metadata("readers", ["staff"]);
/// assert!(filter.admits(&entry.with_metadata("year", 2031)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter(Vec<Condition>);

/// One part of a [`Filter`]. An entry with no value under the key does not meet it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// The value under the key is one of these.
    AnyOf(String, Vec<Value>),
    /// The value under the key is a list that holds one of these, or is itself one of them.
    ContainsAny(String, Vec<Value>),
    /// The value under the key is between these, and is a number or a string as they are.
    Range(String, Bound<Value>, Bound<Value>),
    /// The entry's time is in this span of microseconds since 1970.
    Time(std::ops::Range<i64>),
}

impl Filter {
    /// Admits every entry.
    pub fn all() -> Self {
        Self(Vec::new())
    }

    /// Admits entries whose metadata has one of `values` under `key`. With no values, it admits none.
    pub fn any_of(key: impl Into<String>, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        Self(vec![Condition::AnyOf(key.into(), values.into_iter().map(Into::into).collect())])
    }

    /// Admits entries whose list under `key` holds one of `values`. A value that is no list counts
    /// as a list of itself.
    pub fn contains_any(
        key: impl Into<String>,
        values: impl IntoIterator<Item: Into<Value>>,
    ) -> Self {
        Self(vec![Condition::ContainsAny(key.into(), values.into_iter().map(Into::into).collect())])
    }

    /// Admits entries whose number or string under `key` is in `range`. Strings are in the order of
    /// their bytes, which suits ISO dates.
    pub fn range<T: Clone + Into<Value>>(
        key: impl Into<String>,
        range: impl RangeBounds<T>,
    ) -> Self {
        let bound = |bound: Bound<&T>| bound.cloned().map(Into::into);
        let (start, end) = (bound(range.start_bound()), bound(range.end_bound()));
        Self(vec![Condition::Range(key.into(), start, end)])
    }

    /// Admits entries from `time` on.
    pub fn since(time: SystemTime) -> Self {
        Self(vec![Condition::Time(unix_micros(time)..i64::MAX)])
    }

    /// Admits entries from before `time`.
    pub fn until(time: SystemTime) -> Self {
        Self(vec![Condition::Time(i64::MIN..unix_micros(time))])
    }

    /// Admits what both admit.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    /// What an entry must meet.
    pub fn conditions(&self) -> &[Condition] {
        &self.0
    }

    /// Whether `entry` meets every condition.
    pub fn admits(&self, entry: &Entry) -> bool {
        self.0.iter().all(|condition| condition.admits(entry))
    }
}

impl Condition {
    fn admits(&self, entry: &Entry) -> bool {
        let under = |key| entry.metadata().get(key);
        match self {
            Self::AnyOf(key, values) => under(key).is_some_and(|value| values.contains(value)),
            Self::ContainsAny(key, values) => under(key).is_some_and(|value| {
                let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                items.iter().any(|item| values.contains(item))
            }),
            Self::Range(key, start, end) => under(key).is_some_and(|value| {
                is_within(value, start, Ordering::Greater) && is_within(value, end, Ordering::Less)
            }),
            Self::Time(span) => span.contains(&entry.unix_micros()),
        }
    }
}

/// Whether `value` is on the `side` of `bound`.
fn is_within(value: &Value, bound: &Bound<Value>, side: Ordering) -> bool {
    match bound {
        Bound::Included(bound) => compare(value, bound).is_some_and(|it| it != side.reverse()),
        Bound::Excluded(bound) => compare(value, bound) == Some(side),
        Bound::Unbounded => true,
    }
}

fn compare(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        // A float cannot tell large integers apart.
        (Value::Number(a), Value::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => a.as_f64()?.partial_cmp(&b.as_f64()?),
        },
        _ => None,
    }
}
