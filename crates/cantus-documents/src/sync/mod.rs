//! Makes a folder's documents match its files.

mod plan;
mod walk;

use std::{fmt, path::PathBuf};

use cantus_core::BoxFuture;
use futures_util::future::try_join;
use serde_json::Value;

use self::{
    plan::{Change, Outcome, Plan},
    walk::Folder,
};
use crate::{Documents, Result, Skipped, SyncProgress, SyncReport, blocking, store::Batch};

/// Whole documents share a transaction until it has so many entries.
const BATCH: usize = 1_000;

type Describe = dyn Fn(&str) -> Value + Send;

/// A [sync](Documents::sync_folder), which runs when it is awaited. If it fails or is dropped, each
/// document is whole, as it was or as it is now, and the next sync does the rest.
#[must_use = "it runs only when it is awaited"]
pub struct FolderSync {
    documents: Documents,
    path: PathBuf,
    name: Option<String>,
    describe: Box<Describe>,
    progress: Box<dyn FnMut(SyncProgress<'_>) + Send>,
}

impl FolderSync {
    pub(crate) fn new(documents: Documents, path: PathBuf) -> Self {
        Self {
            documents,
            path,
            name: None,
            describe: Box::new(|_| Value::Null),
            progress: Box::new(|_| ()),
        }
    }

    /// Sets what the documents' names begin with. The default is the folder's path, such as `docs`,
    /// or its last part if the path is absolute or has a `..`.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Gives each document, by its name, the JSON object by which [`Documents::visible_to`]
    /// filters it.
    pub fn metadata(self, describe: impl Fn(&str) -> Value + Send + 'static) -> Self {
        Self { describe: Box::new(describe), ..self }
    }

    /// Calls `report` after each file that is read.
    pub fn progress(self, report: impl FnMut(SyncProgress<'_>) + Send + 'static) -> Self {
        Self { progress: Box::new(report), ..self }
    }

    async fn run(self) -> Result<SyncReport> {
        let Self {
            documents: Documents { store, writing, .. },
            path,
            name,
            describe,
            mut progress,
        } = self;
        let (_turn, is_named) = (writing.lock().await, name.is_some());
        let walk =
            blocking(move || Folder::open(&path, name).map(|folder| (folder.walk(), folder)));
        let ((listing, folder), records) = try_join(walk, store.records()).await?;
        let plan = blocking(move || {
            if !is_named {
                plan::check_name_is_free(&folder, &records)?;
            }
            Plan::new(&folder, listing, records, &*describe)
        });
        let Plan { to_read, to_remove, mut report } = plan.await?;

        let (mut waiting, mut tombstones, total) = (Batch::default(), Vec::new(), to_read.len());
        let mut add = async |Batch(entries), is_last: bool| {
            waiting.0.extend(entries);
            if is_last || waiting.0.len() >= BATCH {
                tombstones.extend(store.write(std::mem::take(&mut waiting)).await?);
            }
            Result::Ok(())
        };
        for (name, record) in to_remove {
            add(store.removal(&name, &record), false).await?;
        }
        for (done, reading) in (1..).zip(to_read) {
            let own = store.clone();
            let Outcome { name, batch, change, skipped } =
                blocking(move || reading.read(&own)).await?;
            add(batch, false).await?;
            progress(SyncProgress { name: &name, done, total });
            report.skipped.extend(skipped.map(|cause| Skipped { name: name.clone(), cause }));
            match change {
                Some(Change::Added) => report.added.push(name),
                Some(Change::Changed) => report.changed.push(name),
                Some(Change::Unchanged) => report.unchanged += 1,
                None => {}
            }
        }
        add(Batch::default(), true).await?;
        store.sweep(tombstones).await?;
        report.skipped.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(report)
    }
}

impl IntoFuture for FolderSync {
    type Output = Result<SyncReport>;
    type IntoFuture = BoxFuture<'static, Result<SyncReport>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl fmt::Debug for FolderSync {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FolderSync").field("path", &self.path).finish_non_exhaustive()
    }
}
