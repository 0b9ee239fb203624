//! The prefix cache: the KV caches of recent prompts in memory, and of fixed prefixes on disk.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    cache_file::{ByteRange, CacheFile, CacheWriter, checksum},
    error::Error,
    network::{KvCache, KvPage, PAGE_TOKENS},
    weights::Weights,
};

/// The memory budget. It does not evict the newest [`PROTECTED_ENTRIES`] entries, since one agent
/// step alternates between several prompts. Pages that entries share count once.
const MAX_BYTES: usize = 384 << 20;
const PROTECTED_ENTRIES: usize = 8;
const MAX_ENTRIES: usize = 32;
/// The budget of the protected entries. The newest two, which one step needs, are never evicted.
const MAX_PROTECTED_BYTES: usize = 2 << 30;
/// A shorter prefix is prefilled about as fast as its file is loaded.
const MIN_SAVED_TOKENS: usize = 4 * PAGE_TOKENS;
/// The most files that one loaded model saves. A program whose prompts all differ would otherwise
/// write one for each.
const MAX_SAVES: usize = 8;
/// What the saved prompts of all models may take on disk.
const MAX_SAVED_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct PrefixCache {
    /// The newest last.
    entries: Vec<KvCache>,
    saves: usize,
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

    /// Writes `kv_cache` for later processes, if that is worth it.
    pub(super) fn save(&mut self, kv_cache: &KvCache, weights: &Weights, folder: &Path) {
        let bytes = kv_cache.pages.iter().map(|page| size_of_val(&page[..]) as u64).sum::<u64>();
        if kv_cache.len() < MIN_SAVED_TOKENS || self.saves == MAX_SAVES || bytes > MAX_SAVED_BYTES {
            return;
        }
        self.saves += 1;
        let write = || -> Result<(), Error> {
            let mut options = fs::File::options();
            // Only the owner may read it, since it holds the prompt's tokens.
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut writer = CacheWriter::start(folder.join("prompt.partial"), &mut options)?;
            evict_saved(folder, MAX_SAVED_BYTES - bytes);
            let pages = kv_cache.pages.iter().map(|page| writer.push(bytemuck::cast_slice(page)));
            let pages: Vec<ByteRange> = pages.collect::<Result<_, _>>()?;
            writer.finish(&(&kv_cache.tokens, pages), &path(&kv_cache.tokens, weights, folder))
        };
        if let Err(error) = write() {
            tracing::warn!(%error, "the prompt was not saved, so the next process reads it again");
        }
    }
}

/// The KV cache of exactly `tokens`, if a process saved it.
pub(super) fn restore(tokens: &[u32], weights: &Weights, folder: &Path) -> Option<KvCache> {
    let file = CacheFile::open(&path(tokens, weights, folder))?;
    let (saved, pages): (Vec<u32>, Vec<ByteRange>) = file.index()?;
    let page = |span: ByteRange| KvPage::new(bytemuck::cast_slice(&file[span]).to_vec());
    (saved == tokens)
        .then(|| KvCache { tokens: saved, pages: pages.into_iter().map(page).collect() })
}

fn path(tokens: &[u32], weights: &Weights, folder: &Path) -> PathBuf {
    folder.join(format!(
        "{:016x}-{:016x}.prompt",
        weights.id(),
        checksum(bytemuck::cast_slice(tokens))
    ))
}

/// Removes the oldest saved prompts, until the rest take at most `limit` bytes.
fn evict_saved(folder: &Path, limit: u64) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let prompts = entries.filter(|entry| entry.path().extension().is_some_and(|e| e == "prompt"));
    let mut prompts: Vec<_> =
        prompts.filter_map(|e| Some((e.metadata().ok()?, e.path()))).collect();
    prompts.sort_by_key(|(file, _)| std::cmp::Reverse(file.modified().ok()));
    let mut total = 0;
    for (file, path) in prompts {
        total += file.len();
        if total > limit {
            // On Windows another process may hold it open; it goes the next time.
            let _ = fs::remove_file(path);
        }
    }
}
