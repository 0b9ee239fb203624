//! Works out what a sync must read and remove, and reads it.

use std::{collections::HashMap, io::Read, path::Path};

use serde_json::{Map, Value};

use super::{
    Describe,
    walk::{File, Folder, unreadable},
};
use crate::{
    Result, SkipCause, Skipped, SyncReport, chunk, invalid,
    store::{self, Batch, Record, Store},
};

/// Raise this when files are read or cut in another way, and a sync reads them all again.
const READER: u32 = 1;

pub(super) struct Plan {
    pub(super) to_read: Vec<Reading>,
    pub(super) to_remove: Vec<(String, Record)>,
    /// It has what is known without reading.
    pub(super) report: SyncReport,
}

/// A file that may have changed.
pub(super) struct Reading {
    file: File,
    metadata: Map<String, Value>,
    old: Option<Record>,
    /// Its new record's folder and stamp.
    new: Record,
}

/// What reading a file showed.
pub(super) struct Outcome {
    pub(super) name: String,
    pub(super) batch: Batch,
    pub(super) change: Option<Change>,
    pub(super) skipped: Option<SkipCause>,
}

pub(super) enum Change {
    Added,
    Changed,
    Unchanged,
}

/// Two folders of one name would remove each other's documents.
pub(super) fn check_name_is_free(folder: &Folder, records: &HashMap<String, Record>) -> Result<()> {
    let (root, folders) =
        (folder.root.to_string_lossy(), records.values().flat_map(|it| &it.folder));
    match folders.into_iter().find(|(name, other)| *name == folder.name && *other != root) {
        Some((name, other)) if Path::new(other).exists() => Err(invalid(format!(
            "the documents under {name:?} came from {other}; call `named` to replace them with \
             those of {root}, or to give those another name"
        ))),
        _ => Ok(()),
    }
}

impl Plan {
    pub(super) fn new(
        folder: &Folder,
        (files, skipped): (Vec<File>, Vec<Skipped>),
        mut records: HashMap<String, Record>,
        describe: &Describe,
    ) -> Result<Self> {
        let (mut to_read, mut report) =
            (Vec::new(), SyncReport { skipped, ..SyncReport::default() });
        let origin = (folder.name.clone(), folder.root.to_string_lossy().into_owned());
        let shared = store::fingerprint(&[], &(READER, &origin));
        for file in files {
            let metadata = store::fields(&file.name, describe(&file.name))?;
            let stamp = file.state.map(|state| {
                let state = state.map(u64::to_le_bytes);
                store::fingerprint(state.as_flattened(), &(&shared, &metadata))
            });
            match records.remove(&file.name) {
                Some(old) if stamp.is_some() && old.stamp == stamp => {
                    report.unchanged += usize::from(old.went_in());
                    report
                        .skipped
                        .extend(old.skipped.map(|cause| Skipped { name: file.name, cause }));
                }
                old => {
                    let new = Record { folder: Some(origin.clone()), stamp, ..Record::default() };
                    to_read.push(Reading { file, metadata, old, new });
                }
            }
        }
        let is_gone = |(name, record): &(String, Record)| {
            record.folder.as_ref().is_some_and(|it| it.0 == folder.name) && !folder.may_hide(name)
        };
        let mut to_remove = Vec::from_iter(records.into_iter().filter(is_gone));
        to_remove.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        report.removed.extend(to_remove.iter().filter(|it| it.1.went_in()).map(|it| it.0.clone()));
        Ok(Self { to_read, to_remove, report })
    }
}

impl Record {
    fn went_in(&self) -> bool {
        matches!(self.skipped, None | Some(SkipCause::Pages(_)))
    }
}

impl Reading {
    pub(super) fn read(self, store: &Store) -> Result<Outcome> {
        let Self { file: File { name, path, format, .. }, metadata, old, mut new } = self;
        let mut bytes = Vec::new();
        // It may have grown since the walk.
        let limited = std::fs::File::open(path).map(|file| file.take(format.max_bytes() + 1));
        if let Err(error) = limited.and_then(|mut file| file.read_to_end(&mut bytes)) {
            let skipped = Some(unreadable(error));
            return Ok(Outcome { name, batch: Batch::default(), change: None, skipped });
        }
        new.content = store::fingerprint(&bytes, &(READER, &metadata));
        let was_in = old.as_ref().is_some_and(Record::went_in);
        let old = old.unwrap_or_default();
        (new.chunks, new.skipped) = (old.chunks, old.skipped);
        if new.content == old.content {
            let is_same = (&new.stamp, &new.folder) == (&old.stamp, &old.folder);
            let batch = if is_same { Batch::default() } else { store.update(&name, &new) };
            let change = was_in.then_some(Change::Unchanged);
            return Ok(Outcome { name, batch, change, skipped: new.skipped });
        }
        let read = format.read(&bytes).and_then(|(outline, left_out)| {
            Ok((chunk::chunks(&name, &outline.sections)?, left_out))
        });
        let (chunks, skipped) = read.unwrap_or_else(|cause| (Vec::new(), Some(cause)));
        new.skipped.clone_from(&skipped);
        let change = new.went_in().then_some(if was_in { Change::Changed } else { Change::Added });
        Ok(Outcome {
            batch: store.replacement(&name, new, chunks, &metadata)?,
            name,
            change,
            skipped,
        })
    }
}
