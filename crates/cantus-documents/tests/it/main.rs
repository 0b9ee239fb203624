//! Documents, through their public API.

mod formats;
mod stores;
mod sync;
mod visibility;

use std::{
    fs,
    path::{Path, PathBuf},
};

use cantus_core::{Context, Knowledge, Passage};
use cantus_documents::{Documents, SkipCause, SyncReport};
use cantus_memory::Bm25Memory;

/// A temporary folder called `docs`.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        fs::create_dir(folder.path()).unwrap();
        folder
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("docs")
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    async fn sync(&self, documents: &Documents) -> SyncReport {
        documents.sync_folder(self.path()).await.unwrap()
    }
}

fn in_ram() -> Documents {
    Documents::new(Bm25Memory::new())
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

async fn find(documents: &Documents, query: &str) -> Vec<Passage> {
    documents.passages(query, 1_000, &Context::new()).await.unwrap()
}

/// The places of the passages that `query` finds, best first.
async fn places(documents: &Documents, query: &str) -> Vec<String> {
    find(documents, query).await.iter().map(Passage::to_string).collect()
}

fn skips(report: &SyncReport) -> Vec<(&str, &SkipCause)> {
    report.skipped.iter().map(|skipped| (skipped.name.as_str(), &skipped.cause)).collect()
}
