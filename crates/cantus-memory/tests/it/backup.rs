use std::fs;

use cantus_core::memory::{Entry, MemoryErrorKind, MemoryExt};
use cantus_memory::{Bm25Memory, HybridMemory};

use crate::support::{Fake, all, best, entry};

#[tokio::test]
async fn a_backup_opens_with_its_entries_and_vectors() {
    let folder = tempfile::tempdir().unwrap();
    let memory = HybridMemory::open(folder.path().join("db"), Fake::words()).unwrap();
    memory.remember_all([entry("a", "green tea"), entry("b", "milk")]).await.unwrap();
    memory.recall("tea").await.unwrap();
    memory.backup(folder.path().join("copy")).await.unwrap();

    let embedder = Fake::words();
    let restored = HybridMemory::open(folder.path().join("copy"), embedder.clone()).unwrap();
    assert_eq!(all(&restored).await, all(&memory).await);
    assert_eq!(best(&restored, "tea").await.id(), "a");
    assert!(embedder.take_passages().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_among_writes_has_each_of_them_whole_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let memory = Bm25Memory::open(folder.path().join("db")).unwrap();
    let (writer, (sender, mut written)) = (memory.clone(), tokio::sync::watch::channel(0));
    let writer = tokio::spawn(async move {
        while !sender.is_closed() {
            writer.remember_all([(); 7].map(|()| Entry::new("tea ".repeat(500)))).await.unwrap();
            sender.send_modify(|count| *count += 7);
        }
    });
    for copy in (0..10).map(|n| folder.path().join(n.to_string())) {
        written.changed().await.unwrap();
        let before = *written.borrow_and_update();
        memory.backup(&copy).await.unwrap();
        let count = all(&Bm25Memory::open(copy).unwrap()).await.len();
        assert!(count >= before && count.is_multiple_of(7), "{count} entries after {before}");
    }
    drop(written);
    writer.await.unwrap();
}

#[tokio::test]
async fn a_backup_that_fails_says_why_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [db, precious, lost] = ["db", "precious", "no/folder"].map(|it| folder.path().join(it));
    fs::write(&precious, "precious").unwrap();
    let memory = Bm25Memory::open(&db).unwrap();
    for path in [&db, &precious, &lost] {
        let error = memory.backup(path).await.unwrap_err();
        assert_eq!(error.kind(), MemoryErrorKind::Invalid);
        assert!(error.message().contains(path.to_str().unwrap()), "{error}");
    }
    let error = Bm25Memory::new().backup(folder.path().join("copy")).await.unwrap_err();
    assert_eq!(error.kind(), MemoryErrorKind::Unsupported);
    drop(memory);
    assert_eq!(fs::read_to_string(precious).unwrap(), "precious");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
