//! Cache files, which are written atomically and used only if their checksum matches.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, BufWriter, Write},
    ops::Deref,
    path::{Path, PathBuf},
};

use memmap2::Mmap;
use rayon::prelude::*;
use twox_hash::XxHash3_64;

use crate::error::Error;

/// Starts each file. A file of another version counts as damaged, and so is made again.
const VERSION: &[u8] = b"cantus cache 4\n";
/// Each section of a file starts on a CPU cache line.
const ALIGNMENT: usize = 64;

/// A memory-mapped file whose version and checksum have been verified.
pub(crate) struct CacheFile(Mmap);

impl CacheFile {
    pub(crate) fn open(path: &Path) -> Option<Self> {
        let stored = Self(map(&File::open(path).ok()?).ok()?);
        let (body, sum) = stored.0.split_last_chunk()?;
        (body.starts_with(VERSION) && checksum(body) == u64::from_le_bytes(*sum)).then_some(stored)
    }

    /// The value given to [`CacheWriter::finish`].
    pub(crate) fn index<T: serde::de::DeserializeOwned>(&self) -> Option<T> {
        let (body, start) = self.split_last_chunk()?;
        serde_json::from_slice(body.get(usize::try_from(u64::from_le_bytes(*start)).ok()?..)?).ok()
    }

    /// The checksum, which identifies the content.
    pub(crate) fn id(&self) -> u64 {
        self.0.last_chunk().map_or(0, |sum| u64::from_le_bytes(*sum))
    }
}

impl Deref for CacheFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0[..self.0.len() - size_of::<u64>()]
    }
}

/// Where a section lies in its file.
pub(crate) type ByteRange = std::ops::Range<usize>;

/// Writes a cache file. One process at a time holds a writer for a given `partial` path.
pub(crate) struct CacheWriter {
    file: BufWriter<File>,
    partial: PathBuf,
    written: usize,
    _lock: File,
}

impl CacheWriter {
    /// Takes the lock, waiting if need be, and starts a file at `partial` with the permissions of
    /// `options`.
    pub(crate) fn start(partial: PathBuf, options: &mut OpenOptions) -> Result<Self, Error> {
        let mut start = || {
            fs::create_dir_all(partial.parent().unwrap_or(&partial))?;
            let lock = File::create(partial.with_extension("lock"))?;
            lock.lock()?;
            Ok((options.read(true).write(true).create(true).truncate(true).open(&partial)?, lock))
        };
        let (file, _lock) = start().map_err(|error| Error::Write(partial.clone(), error))?;
        // Large writes let the system cache the file in large pages.
        let file = BufWriter::with_capacity(1 << 22, file);
        let mut writer = Self { file, partial, written: 0, _lock };
        writer.push(VERSION)?;
        Ok(writer)
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<ByteRange, Error> {
        let span = self.written..self.written + bytes.len();
        self.written = span.end.next_multiple_of(ALIGNMENT);
        let padding = &[0; ALIGNMENT][..self.written - span.end];
        let written = self.file.write_all(bytes).and_then(|()| self.file.write_all(padding));
        written.map(|()| span).map_err(|error| Error::Write(self.partial.clone(), error))
    }

    /// Ends the file with `index`, which describes its sections, and renames it to `path`.
    pub(crate) fn finish(
        mut self,
        index: &impl serde::Serialize,
        path: &Path,
    ) -> Result<(), Error> {
        let mut finish = || {
            serde_json::to_writer(&mut self.file, index)?;
            self.file.write_all(&(self.written as u64).to_le_bytes())?;
            self.file.flush()?;
            let sum = checksum(&map(self.file.get_ref())?);
            self.file.get_mut().write_all(&sum.to_le_bytes())?;
            fs::rename(&self.partial, path)
        };
        finish().map_err(|error| Error::Write(path.to_owned(), error))
    }
}

impl Drop for CacheWriter {
    fn drop(&mut self) {
        // After `finish` there is nothing to remove.
        let _ = fs::remove_file(&self.partial);
    }
}

#[expect(unsafe_code, reason = "processes share mapped weights, and start without a copy")]
fn map(file: &File) -> io::Result<Mmap> {
    // SAFETY: a cache file is replaced by a rename, and never changed while it is mapped.
    let map = unsafe { Mmap::map(file) }?;
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Ok(map)
}

/// A non-cryptographic hash, computed in parallel, that is the same in every build.
pub(crate) fn checksum(bytes: &[u8]) -> u64 {
    let pieces: Vec<u64> = bytes.par_chunks(1 << 21).map(XxHash3_64::oneshot).collect();
    XxHash3_64::oneshot(bytemuck::cast_slice(&pieces))
}
