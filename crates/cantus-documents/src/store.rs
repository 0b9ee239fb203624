//! How documents lie in a memory: their chunks in one scope, and a record of each in another.
//!
//! A memory cannot insert and delete in one transaction. So an insert overwrites what is to go with
//! blank tombstones, and those are swept away afterwards.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
};

use cantus_core::{
    Passage,
    memory::{
        Entry, Filter, Forget, Memory, MemoryError, MemoryErrorKind, MemoryExt, Query, Scope,
    },
};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json};
use twox_hash::XxHash3_64;

use crate::{Result, SkipCause, invalid};

/// The format of chunks and records.
const VERSION: u64 = 1;
/// The key of an entry's metadata that has a chunk's place or a record, with the version.
const OWN: &str = "cantus";
const TOMBSTONE: &str = "cantus.gone";
/// A name and a hash make a chunk's id, which a memory limits.
const MAX_NAME: usize = 1_000;
/// The digits of a chunk's hash.
const HASH: usize = 16;

/// What is known about a document.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The name and the path of the folder that it was synced from.
    pub(crate) folder: Option<(String, String)>,
    /// A hash of what can be known without reading the file, if a change would show in it.
    pub(crate) stamp: Option<String>,
    /// A hash of its bytes and its metadata.
    pub(crate) content: String,
    /// The hashes of its chunks, end to end.
    pub(crate) chunks: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skipped: Option<SkipCause>,
}

#[derive(Serialize, Deserialize)]
struct Place {
    document: String,
    headings: Vec<String>,
    lines: Option<[u32; 2]>,
    page: Option<u32>,
}

#[derive(Clone)]
pub(crate) struct Store {
    memory: Arc<dyn Memory>,
    chunks: Scope,
    records: Scope,
}

/// Entries that are written together. Each record follows its chunks, so that a memory with no
/// transactions is mended by the next sync.
#[derive(Default)]
pub(crate) struct Batch(pub(crate) Vec<Entry>);

impl Store {
    pub(crate) fn new(memory: Arc<dyn Memory>, name: &str) -> Self {
        let [chunks, records] =
            ["chunks", "records"].map(|it| Scope::new(format!("cantus.{it}:{name}")));
        Self { memory, chunks, records }
    }

    pub(crate) fn renamed(self, name: &str) -> Self {
        Self::new(self.memory, name)
    }

    pub(crate) async fn search(
        &self,
        text: &str,
        limit: usize,
        filter: Filter,
    ) -> Result<Vec<Passage>> {
        let query = Query::new(text).with_scope(&self.chunks).with_limit(limit).with_filter(filter);
        let passage = |entry: &Entry| {
            let Some(Place { document, headings, lines, page }) = read(entry)? else {
                return Ok(None);
            };
            let mut passage =
                Passage::new(document, entry.text().split_once('\n').unwrap_or_default().1);
            (passage.headings, passage.lines, passage.page) = (headings, lines, page);
            Ok(Some(passage))
        };
        let hits = self.memory.recall(query).await?;
        hits.iter().filter_map(|hit| passage(hit.entry()).transpose()).collect()
    }

    /// By the documents' names.
    pub(crate) async fn records(&self) -> Result<HashMap<String, Record>> {
        let mut entries = self.memory.entries_in_scope(self.records.clone());
        let mut records = HashMap::new();
        while let Some(entry) = entries.try_next().await? {
            records.extend(read(&entry)?.map(|record| (entry.id().to_owned(), record)));
            tokio::task::consume_budget().await;
        }
        Ok(records)
    }

    pub(crate) async fn record(&self, name: &str) -> Result<Option<Record>> {
        self.memory.recall_by_id(&self.records, name).await?.as_ref().map_or(Ok(None), read)
    }

    /// The entries that give the document `name` these `chunks`, in place of those that its
    /// `record` lists.
    pub(crate) fn replacement(
        &self,
        name: &str,
        mut record: Record,
        chunks: Vec<Passage>,
        metadata: &Map<String, Value>,
    ) -> Result<Batch> {
        let (old, mut taken) = (std::mem::take(&mut record.chunks), HashSet::new());
        let (title, mut entries) = (Path::new(name).file_stem().unwrap_or_default(), Vec::new());
        for Passage { document, headings, lines, page, text, .. } in chunks {
            // A chunk is found by its file's name and its headings too.
            let context = format!("{} {}", title.display(), headings.join(" ")).replace('\n', " ");
            let text = format!("{context}\n{text}");
            // Its id follows from its text, so that it keeps its vectors when it moves.
            let mut hash = hex(XxHash3_64::oneshot(text.as_bytes()));
            if taken.contains(&hash) {
                hash = hex(XxHash3_64::oneshot_with_seed(entries.len() as u64, text.as_bytes()));
            }
            record.chunks += &hash;
            let entry = Entry::new(text).with_id(chunk_id(name, &hash));
            taken.insert(hash);
            let entry = metadata
                .iter()
                .fold(entry, |it, (key, value)| it.with_metadata(key, value.clone()));
            let entry = versioned(entry, &Place { document, headings, lines, page });
            entries.push(entry.with_scope(&self.chunks));
        }
        entries.extend(
            hashes(&old).filter(|&it| !taken.contains(it)).map(|it| self.gone_chunk(name, it)),
        );
        entries.extend(self.update(name, &record).0);
        entries
            .iter()
            .try_for_each(Entry::check)
            .map_err(|it| invalid(format!("{name}: {}", it.message())))?;
        Ok(Batch(entries))
    }

    /// Writes a record alone.
    pub(crate) fn update(&self, name: &str, record: &Record) -> Batch {
        Batch(vec![versioned(Entry::new("").with_id(name).with_scope(&self.records), record)])
    }

    pub(crate) fn removal(&self, name: &str, record: &Record) -> Batch {
        let chunks = hashes(&record.chunks).map(|hash| self.gone_chunk(name, hash));
        Batch(chunks.chain([tombstone(&self.records, name.to_owned())]).collect())
    }

    fn gone_chunk(&self, name: &str, hash: &str) -> Entry {
        tombstone(&self.chunks, chunk_id(name, hash))
    }

    /// Gives the tombstones, to [sweep](Self::sweep).
    pub(crate) async fn write(&self, Batch(entries): Batch) -> Result<Vec<Forget>> {
        let tombstones = entries.iter().filter(|entry| entry.metadata().contains_key(TOMBSTONE));
        let tombstones = tombstones.map(Forget::from).collect();
        if !entries.is_empty() {
            self.memory.insert_all(entries).await?;
        }
        Ok(tombstones)
    }

    /// Forgets `tombstones`, and with them any that a crash left.
    pub(crate) async fn sweep(&self, tombstones: Vec<Forget>) -> Result<()> {
        for scope in [&self.chunks, &self.records] {
            let own = Vec::from_iter(tombstones.iter().filter(|it| it.scope() == scope));
            if own.is_empty() {
                continue;
            }
            match self.memory.forget_matching(scope, Filter::any_of(TOMBSTONE, [true])).await {
                Err(error) if error.kind() == MemoryErrorKind::Unsupported => {
                    for tombstone in own {
                        self.memory.forget(tombstone.clone()).await?;
                    }
                }
                swept => _ = swept?,
            }
        }
        Ok(())
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), SkipCause> {
    match name.len() {
        ..=MAX_NAME => Ok(()),
        _ => Err(SkipCause::TooLarge(format!("its name has over {MAX_NAME} bytes"))),
    }
}

/// The fields of a user's `metadata` for the document `name`.
pub(crate) fn fields(name: &str, metadata: Value) -> Result<Map<String, Value>> {
    match metadata {
        Value::Null => Ok(Map::new()),
        Value::Object(fields) if !fields.contains_key(OWN) && !fields.contains_key(TOMBSTONE) => {
            Ok(fields)
        }
        Value::Object(_)
        | Value::Bool(_)
        | Value::Number(_)
        | Value::String(_)
        | Value::Array(_) => Err(invalid(format!(
            "{name}: the metadata must be an object with no key `{OWN}` or `{TOMBSTONE}`"
        ))),
    }
}

/// A hash of `bytes` and `more`.
pub(crate) fn fingerprint(bytes: &[u8], more: &impl Serialize) -> String {
    let more = serde_json::to_vec(more).unwrap_or_default();
    hex(XxHash3_64::oneshot_with_seed(XxHash3_64::oneshot(&more), bytes))
}

fn chunk_id(name: &str, hash: &str) -> String {
    format!("{name}#{hash}")
}

fn hex(hash: u64) -> String {
    format!("{hash:0HASH$x}")
}

fn hashes(list: &str) -> impl Iterator<Item = &str> {
    (0..list.len()).step_by(HASH).filter_map(|start| list.get(start..start + HASH))
}

fn tombstone(scope: &Scope, id: String) -> Entry {
    Entry::new("").with_id(id).with_scope(scope).with_metadata(TOMBSTONE, true)
}

fn versioned(entry: Entry, value: &impl Serialize) -> Entry {
    let mut value = json!(value);
    value["version"] = VERSION.into();
    entry.with_metadata(OWN, value)
}

/// `None` for a tombstone.
fn read<T: DeserializeOwned>(entry: &Entry) -> Result<Option<T>> {
    let Some(value) = entry.metadata().get(OWN) else { return Ok(None) };
    let value = match &value["version"] {
        version if *version == VERSION => T::deserialize(value).map_err(|error| error.to_string()),
        version => Err(format!("its format is version {version}, and this reads {VERSION}")),
    };
    value.map(Some).map_err(|why| {
        MemoryError::new(
            MemoryErrorKind::Incompatible,
            format!("the document {:?}: {why}", entry.id()),
        )
    })
}
