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

    /// Puts `entry` in a new last slot, and gives the entry that it replaces, with its slot.
    pub(crate) fn push(&mut self, entry: Entry) -> Option<(usize, Entry)> {
        let replaced = self.remove(entry.id());
        self.add_empty(1);
        self.fill(self.entries.len() - 1, entry);
        replaced
    }

    pub(crate) fn add_empty(&mut self, count: usize) {
        let was_mapped = self.is_mapped();
        self.entries.resize_with(self.entries.len() + count, || None);
        if self.is_mapped() && !was_mapped {
            let slots = self.entries.iter().enumerate();
            self.by_id
                .extend(slots.filter_map(|(slot, it)| Some((it.as_ref()?.id().into(), slot))));
        }
    }

    /// Puts `entry`, whose id no other has, in the empty `slot`.
    pub(crate) fn fill(&mut self, slot: usize, entry: Entry) {
        let bytes = heap_bytes(&entry);
        self.occupied += 1;
        self.entry_bytes += bytes;
        self.largest_entry = self.largest_entry.max(bytes);
        if self.is_mapped() {
            self.by_id.insert(entry.id().into(), slot);
        }
        self.entries[slot] = Some(entry);
    }

    fn is_mapped(&self) -> bool {
        self.entries.len() > MAX_UNMAPPED
    }

    pub(crate) fn slot_of(&self, id: &str) -> Option<usize> {
        match self.is_mapped() {
            true => self.by_id.get(id).copied(),
            false => self.entries.iter().position(|it| it.as_ref().is_some_and(|it| it.id() == id)),
        }
    }

    /// Takes out the entry `id`, and says which slot it had.
    pub(crate) fn remove(&mut self, id: &str) -> Option<(usize, Entry)> {
        let slot = self.slot_of(id)?;
        Some((slot, self.take(slot)?))
    }

    pub(crate) fn take(&mut self, slot: usize) -> Option<Entry> {
        let entry = self.entries[slot].take()?;
        self.by_id.remove(entry.id());
        self.entry_bytes -= heap_bytes(&entry);
        self.occupied -= 1;
        Some(entry)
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
