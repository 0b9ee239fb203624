//! The prefix cache: the KV caches of recent prompts, in memory.

use std::{collections::HashSet, sync::Arc};

use crate::network::KvCache;

/// The memory budget. It does not evict the newest [`PROTECTED_ENTRIES`] entries, since one agent
/// step alternates between several prompts. Pages that entries share count once.
const MAX_BYTES: usize = 384 << 20;
const PROTECTED_ENTRIES: usize = 8;
const MAX_ENTRIES: usize = 32;
/// The budget of the protected entries. The newest two, which one step needs, are never evicted.
const MAX_PROTECTED_BYTES: usize = 2 << 30;

#[derive(Default)]
pub(super) struct PrefixCache {
    /// The newest last.
    entries: Vec<KvCache>,
}

impl PrefixCache {
    /// The KV cache of the longest prefix of `tokens` that is in memory.
    pub(super) fn longest_prefix(&self, tokens: &[u32]) -> KvCache {
        let best = self.entries.iter().max_by_key(|kv_cache| kv_cache.common_prefix_len(tokens));
        let mut kv_cache = best.cloned().unwrap_or_default();
        kv_cache.truncate(kv_cache.common_prefix_len(tokens));
        kv_cache
    }

    pub(super) fn insert(&mut self, kv_cache: KvCache) {
        if kv_cache.tokens.is_empty() {
            return;
        }
        self.entries.retain(|older| !kv_cache.tokens.starts_with(&older.tokens));
        self.entries.push(kv_cache);
        while self.needs_eviction() {
            self.entries.remove(0);
        }
    }

    fn needs_eviction(&self) -> bool {
        match self.entries.len() {
            ..=2 => false,
            3..=PROTECTED_ENTRIES => self.bytes() > MAX_PROTECTED_BYTES,
            count => count > MAX_ENTRIES || self.bytes() > MAX_BYTES,
        }
    }

    fn bytes(&self) -> usize {
        let mut seen = HashSet::new();
        let pages = self.entries.iter().flat_map(|kv_cache| &kv_cache.pages);
        pages.filter(|page| seen.insert(Arc::as_ptr(page))).map(|page| size_of_val(&page[..])).sum()
    }
}
