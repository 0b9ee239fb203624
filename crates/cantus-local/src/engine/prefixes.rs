//! Prompts that were read before: the recent ones in memory, and the fixed ones on disk too.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    error::Error,
    network::{PAGE, Page, Sequence},
    store::{Span, Stored, Writer, checksum},
    weights::Weights,
};

/// What recent sequences may hold. The newest few may hold more, since a step
/// moves between prompts, and those that share pages cost little.
const MAX_BYTES: usize = 384 << 20;
const MIN_SEQUENCES: usize = 8;
const MAX_SEQUENCES: usize = 32;
/// What those few may hold, but for the two prompts of one step.
const CEILING_BYTES: usize = 2 << 30;
/// A shorter prefix is read about as fast as its file.
const MIN_SAVED_TOKENS: usize = 4 * PAGE;
/// A program whose prompts all differ would otherwise write a file for each.
const MAX_SAVES: usize = 8;
/// What the saved prompts of all models may take on disk.
const MAX_SAVED_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Prefixes {
    /// The newest last.
    recent: Vec<Sequence>,
    saves: usize,
}

impl Prefixes {
    /// The longest start of `tokens` that is in memory.
    pub(super) fn longest(&self, tokens: &[u32]) -> Sequence {
        let best = self.recent.iter().max_by_key(|sequence| sequence.shared_with(tokens));
        let mut sequence = best.cloned().unwrap_or_default();
        sequence.truncate(sequence.shared_with(tokens));
        sequence
    }

    pub(super) fn keep(&mut self, sequence: Sequence) {
        if sequence.tokens.is_empty() {
            return;
        }
        self.recent.retain(|older| !sequence.tokens.starts_with(&older.tokens));
        self.recent.push(sequence);
        while self.is_too_full() {
            self.recent.remove(0);
        }
    }

    fn is_too_full(&self) -> bool {
        match self.recent.len() {
            ..=2 => false,
            3..=MIN_SEQUENCES => self.bytes() > CEILING_BYTES,
            count => count > MAX_SEQUENCES || self.bytes() > MAX_BYTES,
        }
    }

    fn bytes(&self) -> usize {
        let mut seen = HashSet::new();
        let pages = self.recent.iter().flat_map(|sequence| &sequence.pages);
        pages.filter(|page| seen.insert(Arc::as_ptr(page))).map(|page| size_of_val(&page[..])).sum()
    }

    /// Writes `sequence` for later processes, if that is worth it.
    pub(super) fn save(&mut self, sequence: &Sequence, weights: &Weights, folder: &Path) {
        let bytes = sequence.pages.iter().map(|page| size_of_val(&page[..]) as u64).sum::<u64>();
        if sequence.len() < MIN_SAVED_TOKENS || self.saves == MAX_SAVES || bytes > MAX_SAVED_BYTES {
            return;
        }
        self.saves += 1;
        let write = || -> Result<(), Error> {
            let mut options = fs::File::options();
            // A saved prompt can be turned back into its text.
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut writer = Writer::start(folder.join("prompt.partial"), &mut options)?;
            make_room(folder, MAX_SAVED_BYTES - bytes);
            let pages = sequence.pages.iter().map(|page| writer.push(bytemuck::cast_slice(page)));
            let pages: Vec<Span> = pages.collect::<Result<_, _>>()?;
            writer.finish(&(&sequence.tokens, pages), &path(&sequence.tokens, weights, folder))
        };
        if let Err(error) = write() {
            tracing::warn!(%error, "the prompt was not saved, so the next process reads it again");
        }
    }
}

/// The sequence of exactly `tokens`, if a process saved it.
pub(super) fn restore(tokens: &[u32], weights: &Weights, folder: &Path) -> Option<Sequence> {
    let file = Stored::open(&path(tokens, weights, folder))?;
    let (saved, pages): (Vec<u32>, Vec<Span>) = file.index()?;
    let page = |span: Span| Page::new(bytemuck::cast_slice(&file[span]).to_vec());
    (saved == tokens)
        .then(|| Sequence { tokens: saved, pages: pages.into_iter().map(page).collect() })
}

fn path(tokens: &[u32], weights: &Weights, folder: &Path) -> PathBuf {
    folder.join(format!(
        "{:016x}-{:016x}.prompt",
        weights.id(),
        checksum(bytemuck::cast_slice(tokens))
    ))
}

/// Removes the oldest saved prompts, until the rest take at most `limit` bytes.
fn make_room(folder: &Path, limit: u64) {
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
