use std::{fs, path::PathBuf};

use cantus_core::memory::{Forget, MemoryErrorKind, MemoryExt, Query, Scope};
use cantus_memory::{Bm25Memory, EmbeddingMemory, HybridMemory};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::support::{Fake, all, assert_passes, best, child, entry, fixture, id_set, role};

fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("記憶 #1?.db");
    (folder, path)
}

/// A closed store of three entries, all encoded.
async fn encoded_store() -> (TempDir, PathBuf) {
    let (folder, path) = scratch();
    let memory = HybridMemory::open(&path, Fake::words()).unwrap();
    let entries = [entry("a", "green tea"), entry("b", "black coffee"), entry("c", "warm milk")];
    memory.remember_all(entries).await.unwrap();
    memory.recall("tea").await.unwrap();
    (folder, path)
}

#[tokio::test]
async fn reopening_encodes_only_what_changed() {
    let (_folder, path) = encoded_store().await;
    let words = Bm25Memory::open(&path).unwrap();
    words.remember(entry("b", "cold water")).await.unwrap();
    words.forget(Forget::entry("c")).await.unwrap();
    drop(words);

    for expected in [&["cold water"][..], &[]] {
        let embedder = Fake::words();
        let memory = EmbeddingMemory::open(&path, embedder.clone()).unwrap();
        assert_eq!(best(&memory, "tea").await.id(), "a");
        assert_eq!(id_set(&memory, "water").await, ["a", "b"]);
        assert_eq!(embedder.take_passages(), expected);
    }
}

#[tokio::test]
async fn missing_and_damaged_vectors_are_encoded_again() {
    let (_folder, path) = encoded_store().await;
    let harm = "DELETE FROM vectors WHERE key = 1; UPDATE vectors SET chunks = x'ff' WHERE key = 2";
    Connection::open(&path).unwrap().execute_batch(harm).unwrap();
    let embedder = Fake::words();
    let memory = EmbeddingMemory::open(&path, embedder.clone()).unwrap();
    assert_eq!(best(&memory, "coffee").await.id(), "b");
    assert_eq!(embedder.take_passages(), ["green tea", "black coffee"]);
}

#[tokio::test]
async fn another_model_is_refused_by_name_and_by_size() {
    let (_folder, path) = encoded_store().await;
    let renamed = EmbeddingMemory::open(&path, Fake::words().named("other")).unwrap_err();
    let resized = EmbeddingMemory::open(&path, Fake::new(|_| Ok(vec![1.0; 5]))).unwrap();
    let resized = resized.recall("tea").await.unwrap_err();
    for (error, theirs) in [(renamed, "`other`"), (resized, "`fake` (5 dimensions)")] {
        assert_eq!(error.kind(), MemoryErrorKind::Incompatible);
        let message = error.message();
        assert!(message.contains("`fake` (61 dimensions)") && message.contains(theirs), "{error}");
    }
}

#[tokio::test]
async fn a_store_in_use_says_so() {
    let (_folder, path) = encoded_store().await;
    let first = Bm25Memory::open(&path).unwrap();
    let error = Bm25Memory::open(&path).unwrap_err();
    assert_eq!(error.kind(), MemoryErrorKind::InUse);
    assert!(error.message().contains("in use") && error.message().contains("記憶"), "{error}");
    first.remember("still works").await.unwrap();
    drop(first);
    assert_eq!(all(&Bm25Memory::open(&path).unwrap()).await.len(), 4);
}

#[cfg(unix)]
#[tokio::test]
async fn the_lock_survives_a_copy_by_the_process_that_holds_it() {
    if let Some(path) = role() {
        assert_eq!(Bm25Memory::open(&path).unwrap_err().kind(), MemoryErrorKind::InUse);
        // Other programs, and the first release, take only SQLite's own locks.
        let plain = Connection::open(&path).unwrap();
        plain.busy_timeout(std::time::Duration::ZERO).unwrap();
        let error = plain.execute_batch("SELECT * FROM entries").unwrap_err();
        return assert_eq!(error.sqlite_error_code(), Some(rusqlite::ErrorCode::DatabaseBusy));
    }
    let (folder, path) = encoded_store().await;
    let _memory = Bm25Memory::open(&path).unwrap();
    fs::copy(&path, folder.path().join("copy")).unwrap();
    let (symbolic, hard) = (folder.path().join("symbolic"), folder.path().join("hard"));
    std::os::unix::fs::symlink(&path, &symbolic).unwrap();
    fs::hard_link(&path, &hard).unwrap();
    for path in [path, symbolic, hard] {
        let name = "sqlite::the_lock_survives_a_copy_by_the_process_that_holds_it";
        assert_passes(&mut child(name, path.to_str().unwrap()));
    }
}

#[tokio::test]
async fn the_one_file_holds_every_write_that_has_returned() {
    let (folder, path) = scratch();
    // This file is in WAL mode.
    fs::copy(fixture("memory-1.db"), &path).unwrap();
    let memory = Bm25Memory::open(&path).unwrap();
    for n in 0..5 {
        memory.remember("tea").await.unwrap();
        let copy = folder.path().join(n.to_string());
        fs::copy(&path, &copy).unwrap();
        assert_eq!(all(&Bm25Memory::open(copy).unwrap()).await, all(&memory).await);
    }
}

#[tokio::test]
async fn a_file_that_is_not_ours_is_refused_and_left_alone() {
    let (folder, path) = encoded_store().await;
    let ours = fs::read(&path).unwrap();
    let changed = |start: &[u8], sql| {
        fs::write(&path, start).unwrap();
        Connection::open(&path).unwrap().execute_batch(sql).unwrap();
        fs::read(&path).unwrap()
    };
    for (bytes, cause) in [
        (b"x".to_vec(), "not a cantus memory"),
        (b"Dear diary,\n".repeat(100), "not a cantus memory"),
        (changed(b"", "CREATE TABLE entries (key)"), "not a cantus memory"),
        (changed(&ours, "PRAGMA user_version = 3"), "version 3"),
        (ours[..5000].to_vec(), "damaged"),
    ] {
        fs::write(&path, &bytes).unwrap();
        let error = Bm25Memory::open(&path).unwrap_err();
        assert_eq!(error.kind(), MemoryErrorKind::Incompatible, "{error}");
        assert!(error.message().contains(cause) && error.message().contains("記憶"), "{error}");
        assert!(fs::read(&path).unwrap() == bytes, "the file changed after: {error}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
    for path in [folder.path().to_owned(), folder.path().join("no/such/folder")] {
        assert!(Bm25Memory::open(path).unwrap_err().message().contains("cannot open it as a file"));
    }
}

#[tokio::test]
async fn forgotten_text_leaves_the_disk() {
    let (folder, path) = scratch();
    let on_disk = || {
        let files = fs::read_dir(folder.path()).unwrap();
        let mut files = files.map(|file| fs::read(file.unwrap().path()).unwrap());
        files.any(|bytes| bytes.windows(8).any(|window| window == b"4111-111"))
    };
    let memory = Bm25Memory::open(&path).unwrap();
    memory.remember("another scope").await.unwrap();
    memory.remember(entry("card", "My card is 4111-1111").with_scope("u")).await.unwrap();
    assert!(on_disk());
    memory.forget(Scope::new("u")).await.unwrap();
    assert!(!on_disk());
}

#[tokio::test]
async fn format_1_opens_and_holds_what_its_export_does() {
    let (_folder, path) = scratch();
    fs::copy(fixture("memory-1.db"), &path).unwrap();
    let embedder = Fake::words();
    let memory = EmbeddingMemory::open(&path, embedder.clone()).unwrap();
    assert_eq!(best(&memory, Query::new("flight").with_scope("user-1")).await.id(), "a");
    assert!(embedder.take_passages().is_empty());

    let imported = Bm25Memory::new();
    imported.import(fixture("memory-1.jsonl")).await.unwrap();
    assert_eq!(all(&memory).await, all(&imported).await);
}
