//! Entries as JSONL: the form in which they move from one memory to another.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{runtime::Handle, task::spawn_blocking};

use super::{Entries, Entry, Memory, MemoryError, MemoryErrorKind};

const VERSION: u32 = 1;
/// How many entries are on their way between the file and the memory at a time.
const BATCH: usize = 1000;
/// An export also writes a batch once its texts have so many bytes.
const BATCH_BYTES: usize = 4 << 20;

/// Only `text` is required, so that other programs can write lines easily.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a `text`")]
struct Line {
    version: Option<u32>,
    scope: Option<String>,
    id: Option<String>,
    unix_micros: Option<i64>,
    text: String,
    metadata: Option<BTreeMap<String, Value>>,
}

/// What every format has. A newer one is refused by this, whatever its other fields are.
#[derive(Deserialize)]
struct Head {
    version: u32,
}

impl Line {
    fn of(entry: &Entry) -> Self {
        Self {
            version: Some(VERSION),
            scope: Some(entry.scope().to_string()),
            id: Some(entry.id().to_owned()),
            unix_micros: Some(entry.unix_micros()),
            text: entry.text().to_owned(),
            metadata: Some(entry.metadata().clone()),
        }
    }

    fn parse(text: &str) -> Result<Entry, MemoryError> {
        let parsed = serde_json::from_str::<Self>(text);
        let version = match &parsed {
            Ok(line) => line.version,
            Err(_) => serde_json::from_str(text).ok().map(|Head { version }| version),
        };
        if let Some(version) = version.filter(|version| *version != VERSION) {
            let why = format!("its format is version {version}, and this reads {VERSION}");
            return Err(MemoryError::new(MemoryErrorKind::Incompatible, why));
        }
        let line = parsed.map_err(|error| {
            let why = error.to_string().replace("at line 1 column", "at column");
            MemoryError::new(MemoryErrorKind::Invalid, why)
        })?;
        let mut entry = Entry::new(line.text).with_scope(line.scope.unwrap_or_default());
        if let Some(id) = line.id {
            entry = entry.with_id(id);
        }
        if let Some(time) = line.unix_micros {
            entry = entry.with_unix_micros(time);
        }
        for (key, value) in line.metadata.unwrap_or_default() {
            entry = entry.with_metadata(key, value);
        }
        entry.check().map(|()| entry)
    }
}

/// Holds a thread only while it writes a batch, so an export that is not polled holds none.
pub(super) async fn export(entries: Entries<'_>, path: PathBuf) -> Result<u64, MemoryError> {
    let mut entries: Entries<'_> = Box::pin(entries.fuse());
    let mut file = DropOffRuntime(Some(blocking(|| ExportFile::create(path)).await?));
    let mut count = 0;
    loop {
        let batch = next_batch(&mut entries).await;
        let written = batch.as_ref().map_or(0, Vec::len);
        file = blocking(move || {
            // Taken out here, so that after an error the file is gone before the call returns.
            let open = file.0.take().map(|open| open.write(batch?)).transpose()?;
            Ok(DropOffRuntime(open.filter(|open| !open.is_whole)))
        })
        .await?;
        if written == 0 {
            return Ok(count);
        }
        count += written as u64;
    }
}

async fn next_batch(entries: &mut Entries<'_>) -> Result<Vec<Entry>, MemoryError> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH
        && bytes < BATCH_BYTES
        && let Some(entry) = entries.try_next().await?
    {
        bytes += entry.text().len();
        batch.push(entry);
    }
    Ok(batch)
}

/// A file that is removed unless it is finished, since half an export would pass for a whole one.
struct ExportFile {
    file: BufWriter<File>,
    path: PathBuf,
    is_whole: bool,
}

impl ExportFile {
    fn create(path: PathBuf) -> Result<Self, MemoryError> {
        let file = File::create_new(&path).map_err(|error| io_error("create", &path, error))?;
        Ok(Self { file: BufWriter::new(file), path, is_whole: false })
    }

    /// Writes `batch`. An empty one finishes the file.
    fn write(mut self, batch: Vec<Entry>) -> Result<Self, MemoryError> {
        let mut write = || {
            for entry in &batch {
                serde_json::to_writer(&mut self.file, &Line::of(entry))?;
                self.file.write_all(b"\n")?;
            }
            if batch.is_empty() {
                self.file.flush()?;
                self.file.get_ref().sync_all()?;
                self.is_whole = true;
            }
            Ok(())
        };
        write().map_err(|error| io_error("write", &self.path, error))?;
        Ok(self)
    }
}

impl Drop for ExportFile {
    fn drop(&mut self) {
        if !self.is_whole {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A value that may be slow to drop, in a future that may be cancelled.
struct DropOffRuntime<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Drop for DropOffRuntime<T> {
    fn drop(&mut self) {
        if let (Some(value), Ok(runtime)) = (self.0.take(), Handle::try_current()) {
            runtime.spawn_blocking(move || drop(value));
        }
    }
}

pub(super) async fn import(
    memory: &(impl Memory + ?Sized),
    path: PathBuf,
) -> Result<u64, MemoryError> {
    // Reading it all first lets a bad line refuse the whole file, even one that is a pipe.
    let mut entries = DropOffRuntime(Some(blocking(move || read(&path)).await?.into_iter()));
    let mut count = 0;
    while let Some(rest) = entries.0.as_mut().filter(|rest| rest.len() > 0) {
        let batch: Vec<Entry> = rest.take(BATCH).collect();
        count += batch.len() as u64;
        memory.insert_all(batch).await?;
        // A memory that never waits would block the runtime for the whole file.
        tokio::task::yield_now().await;
    }
    Ok(count)
}

fn read(path: &Path) -> Result<Vec<Entry>, MemoryError> {
    let file = File::open(path).map_err(|error| io_error("open", path, error))?;
    let mut entries = Vec::new();
    for (number, line) in (1_u64..).zip(BufReader::new(file).lines()) {
        let refuse = |kind, why: &str| {
            MemoryError::new(kind, format!("{}, line {number}: {why}", path.display()))
        };
        let line = line.map_err(|error| refuse(MemoryErrorKind::Invalid, &error.to_string()))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            entries.push(Line::parse(line).map_err(|error| refuse(error.kind(), error.message()))?);
        }
    }
    Ok(entries)
}

fn io_error(verb: &str, path: &Path, error: io::Error) -> MemoryError {
    let is_misnamed =
        matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists);
    let kind = match is_misnamed {
        true => MemoryErrorKind::Invalid,
        false => MemoryErrorKind::Unavailable,
    };
    MemoryError::new(kind, format!("cannot {verb} {}: {error}", path.display())).with_source(error)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, MemoryError> + Send + 'static,
) -> Result<T, MemoryError> {
    spawn_blocking(work).await.map_err(|error| {
        MemoryError::new(MemoryErrorKind::Unavailable, error.to_string()).with_source(error)
    })?
}
