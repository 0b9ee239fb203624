use std::collections::HashMap;

use cantus_core::memory::Entry;
use serde_json::Value;

/// Up to so many slots are searched for an id one by one, which spares a small scope its map.
const MAX_UNMAPPED: usize = 32;
/// What the allocator adds to a block, on average.
const ALLOCATION: usize = 16;

/// One scope's entries in the order that they came, each in a numbered slot.
///
/// Removing an entry leaves its slot empty, so that indexes can refer to entries by number.
#[derive(Debug, Default)]
pub(crate) struct Slots {
    entries: Vec<Option<Entry>>,
    /// Empty until there are more than [`MAX_UNMAPPED`] slots.
    by_id: HashMap<Box<str>, usize>,
    occupied: usize,
    entry_bytes: usize,
    largest_entry: usize,
}

impl Slots {
    pub(crate) fn reserve(&mut self, more: usize) {
        self.entries.reserve(more);
    }

    /// Puts `entry` in a new last slot, and gives the slot of the entry that it replaces.
    pub(crate) fn push(&mut self, entry: Entry) -> Option<usize> {
        let replaced = self.remove(entry.id());
        let bytes = heap_bytes(&entry);
        self.occupied += 1;
        self.entry_bytes += bytes;
        self.largest_entry = self.largest_entry.max(bytes);
        self.entries.push(Some(entry));
        if let Some(past_limit) = self.entries.len().checked_sub(MAX_UNMAPPED + 1) {
            let first_unmapped = if past_limit == 0 { 0 } else { self.entries.len() - 1 };
            let new = (first_unmapped..).zip(&self.entries[first_unmapped..]);
            let new = new.filter_map(|(slot, entry)| Some((entry.as_ref()?.id().into(), slot)));
            self.by_id.extend(new);
        }
        replaced
    }

    /// Empties the slot of the entry `id`, and says which it was.
    pub(crate) fn remove(&mut self, id: &str) -> Option<usize> {
        let slot = if self.entries.len() > MAX_UNMAPPED {
            self.by_id.remove(id)?
        } else {
            self.entries.iter().position(|slot| slot.as_ref().is_some_and(|it| it.id() == id))?
        };
        self.entry_bytes -= heap_bytes(&self.entries[slot].take()?);
        self.occupied -= 1;
        Some(slot)
    }

    pub(crate) fn all(&self) -> &[Option<Entry>] {
        &self.entries
    }

    pub(crate) fn occupied(&self) -> usize {
        self.occupied
    }

    /// An estimate of the RAM that it holds.
    pub(crate) fn bytes(&self) -> usize {
        let map = self.by_id.capacity() * 32 + self.by_id.len() * 48;
        self.entries.capacity() * size_of::<Entry>() + self.entry_bytes + map
    }

    /// No entry holds more bytes than this.
    pub(crate) fn largest_entry(&self) -> usize {
        self.largest_entry
    }

    /// Whether enough slots are empty that compacting now costs O(1) for each of them.
    pub(crate) fn is_sparse(&self) -> bool {
        self.entries.len() > 2 * self.occupied
    }

    /// Closes the gaps, which renumbers the slots.
    pub(crate) fn compact(&mut self) {
        for entry in std::mem::take(self).entries.into_iter().flatten() {
            self.push(entry);
        }
    }
}

/// An estimate of the RAM that `entry` points to.
pub(crate) fn heap_bytes(entry: &Entry) -> usize {
    /// The first node of a map, which has room for eleven items.
    const MAP: usize = 640;
    let string = |text: &str| text.len() + ALLOCATION;
    let mut bytes = string(entry.id()) + string(entry.text()) + string(entry.scope().as_str());
    if entry.metadata().is_empty() {
        return bytes;
    }
    bytes += MAP + entry.metadata().keys().map(|key| string(key)).sum::<usize>();
    // Not recursive, since the entry may not have been checked for depth yet.
    let mut values: Vec<&Value> = entry.metadata().values().collect();
    while let Some(value) = values.pop() {
        bytes += size_of::<Value>();
        match value {
            Value::String(text) => bytes += string(text),
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => {
                bytes += MAP + fields.keys().map(|key| string(key)).sum::<usize>();
                values.extend(fields.values());
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
    bytes
}
