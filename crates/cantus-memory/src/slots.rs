use std::collections::HashMap;

use cantus_core::memory::Entry;

/// One scope's entries in the order that they came, each in a numbered slot.
///
/// Removing an entry leaves its slot empty, so that indexes can refer to entries by number.
#[derive(Debug, Default)]
pub(crate) struct Slots {
    entries: Vec<Option<Entry>>,
    by_id: HashMap<Box<str>, usize>,
}

impl Slots {
    /// Puts `entry` in a new last slot, and gives the slot of the entry that it replaces.
    pub(crate) fn push(&mut self, entry: Entry) -> Option<usize> {
        let replaced = self.by_id.insert(entry.id().into(), self.entries.len());
        self.entries.push(Some(entry));
        replaced.inspect(|&slot| self.entries[slot] = None)
    }

    /// Empties the slot of the entry `id`, and says which it was.
    pub(crate) fn remove(&mut self, id: &str) -> Option<usize> {
        self.by_id.remove(id).inspect(|&slot| self.entries[slot] = None)
    }

    pub(crate) fn all(&self) -> &[Option<Entry>] {
        &self.entries
    }

    pub(crate) fn occupied(&self) -> usize {
        self.by_id.len()
    }

    /// Whether enough slots are empty that compacting now costs O(1) for each of them.
    pub(crate) fn is_sparse(&self) -> bool {
        self.entries.len() > 2 * self.occupied()
    }

    /// Closes the gaps, which renumbers the slots.
    pub(crate) fn compact(&mut self) {
        for entry in std::mem::take(self).entries.into_iter().flatten() {
            self.push(entry);
        }
    }
}
