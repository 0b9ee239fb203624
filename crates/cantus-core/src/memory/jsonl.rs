//! Entries as JSONL: the form in which they move from one memory to another.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::{sync::mpsc, task::spawn_blocking};

use super::{Entries, Entry, Memory, MemoryError, MemoryErrorKind};

const VERSION: u32 = 1;
/// How many entries are on their way between the file and the memory at a time.
const BATCH: usize = 1000;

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

pub(super) async fn export(mut entries: Entries<'_>, path: PathBuf) -> Result<u64, MemoryError> {
    let (sender, receiver) = mpsc::channel(BATCH);
    let writer = spawn_blocking(move || {
        let file = File::create_new(&path).map_err(|error| io_error("create", &path, error))?;
        let written = write(file, receiver);
        if written.is_err() {
            // Half an export would pass for a whole one. The write's error is the one to tell.
            let _ = fs::remove_file(&path);
        }
        written.map_err(|error| io_error("write", &path, error))
    });
    let listed = loop {
        let next = match entries.next().await.transpose() {
            Ok(next) => next,
            Err(error) => break Err(error),
        };
        let ended = next.is_none();
        if sender.send(next).await.is_err() || ended {
            break Ok(());
        }
    };
    drop(sender);
    listed.and(writer.await.map_err(stopped)?)
}

/// Writes entries until a `None` says that there are no more.
fn write(file: File, mut entries: mpsc::Receiver<Option<Entry>>) -> io::Result<u64> {
    let (mut file, mut count) = (BufWriter::new(file), 0);
    while let Some(entry) = entries.blocking_recv().ok_or(io::ErrorKind::Interrupted)? {
        serde_json::to_writer(&mut file, &Line::of(&entry))?;
        file.write_all(b"\n")?;
        count += 1;
    }
    file.into_inner()?.sync_all()?;
    Ok(count)
}

pub(super) async fn import(
    memory: &(impl Memory + ?Sized),
    path: PathBuf,
) -> Result<u64, MemoryError> {
    // Reading it all first lets a bad line refuse the whole file, even one that is a pipe.
    let entries = spawn_blocking(move || read(&path)).await.map_err(stopped)??;
    let count = entries.len() as u64;
    let mut entries = entries.into_iter();
    while entries.len() > 0 {
        memory.insert_all(entries.by_ref().take(BATCH).collect()).await?;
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

fn stopped(error: tokio::task::JoinError) -> MemoryError {
    MemoryError::new(MemoryErrorKind::Unavailable, error.to_string()).with_source(error)
}
