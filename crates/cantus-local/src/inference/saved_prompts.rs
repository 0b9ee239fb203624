//! The KV caches of fixed prefixes, on disk for later processes.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use rayon::ThreadPool;

use crate::{
    cache_file::{ByteRange, CacheFile, CacheWriter, checksum},
    error::Error,
    network::{KvCache, KvPage, PAGE_TOKENS},
};

/// A shorter prefix is prefilled about as fast as its file is loaded.
const MIN_TOKENS: usize = 4 * PAGE_TOKENS;
/// The most files that one loaded model saves. A program whose prompts all differ would otherwise
/// write one for each.
const MAX_SAVES: usize = 24;
/// What the saved prompts of all models may take on disk.
const MAX_BYTES: u64 = 1 << 30;

pub(super) struct SavedPrompts {
    folder: PathBuf,
    weights_id: u64,
    saved: Mutex<HashSet<PathBuf>>,
}

impl SavedPrompts {
    pub(super) fn new(folder: PathBuf, weights_id: u64) -> Self {
        Self { folder, weights_id, saved: Mutex::default() }
    }

    /// Writes `kv_cache` on `pool`, if that is worth it.
    pub(super) fn save(&self, kv_cache: &KvCache, pool: &ThreadPool) {
        // Held throughout: a worker that waits with the file's lock could take up a second save.
        let mut saved = self.saved.lock().unwrap_or_else(PoisonError::into_inner);
        let bytes = kv_cache.pages.iter().map(|page| size_of_val(&page[..]) as u64).sum::<u64>();
        let path = self.path(&kv_cache.tokens);
        if kv_cache.len() < MIN_TOKENS
            || bytes > MAX_BYTES
            || saved.len() >= MAX_SAVES
            || !saved.insert(path.clone())
        {
            return;
        }
        let write = || -> Result<(), Error> {
            let mut options = fs::File::options();
            // Only the owner may read it, since it holds the prompt's tokens.
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut writer = CacheWriter::start(self.folder.join("prompt.partial"), &mut options)?;
            evict(&self.folder, MAX_BYTES - bytes);
            let pages = kv_cache.pages.iter().map(|page| writer.push(bytemuck::cast_slice(page)));
            let pages: Vec<ByteRange> = pages.collect::<Result<_, _>>()?;
            writer.finish(&(&kv_cache.tokens, pages), &path)
        };
        if let Err(error) = pool.install(write) {
            tracing::warn!(%error, "the prompt was not saved, so the next process reads it again");
        }
    }

    /// The KV cache of exactly `tokens`, if a process saved it.
    pub(super) fn restore(&self, tokens: &[u32]) -> Option<KvCache> {
        let file = CacheFile::open(&self.path(tokens))?;
        let (saved, pages): (Vec<u32>, Vec<ByteRange>) = file.index()?;
        let page = |span: ByteRange| KvPage::new(bytemuck::cast_slice(&file[span]).to_vec());
        (saved == tokens)
            .then(|| KvCache { tokens: saved, pages: pages.into_iter().map(page).collect() })
    }

    fn path(&self, tokens: &[u32]) -> PathBuf {
        let prompt_id = checksum(bytemuck::cast_slice(tokens));
        self.folder.join(format!("{:016x}-{prompt_id:016x}.prompt", self.weights_id))
    }
}

/// Removes the oldest saved prompts, until the rest take at most `limit` bytes.
fn evict(folder: &Path, limit: u64) {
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
