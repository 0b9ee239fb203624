//! Takes the keyword index's place in a build without `bm25`, where nothing asks for one.

use std::ops::Range;

use cantus_core::memory::Entry;

use crate::Result;

#[derive(Default)]
pub(super) struct Index {}

impl Index {
    pub(super) fn slots(&self) -> usize {
        0
    }

    pub(super) fn bytes(&self) -> usize {
        0
    }

    pub(super) fn index_new(&mut self, _: &[Option<Entry>]) -> Result<()> {
        Ok(())
    }

    pub(super) fn remove(&mut self, _: usize) {}

    pub(super) fn has_unstored(&self) -> bool {
        false
    }

    pub(super) fn next_to_store(&mut self) -> Option<(Range<usize>, Vec<u8>)> {
        None
    }

    pub(super) fn attach(&mut self, _: &[Option<Entry>], _: usize, _: &[u8]) -> Result<bool> {
        Ok(false)
    }
}
