//! The keyword index that a SQLite file keeps for a large scope.

use std::path::Path;

use cantus_core::memory::{Entry, Filter, Forget, Memory, MemoryExt, Query};
use cantus_memory::{Bm25Memory, HybridMemory};
use rusqlite::Connection;

use crate::support::{Fake, best, entry, fixture, ids, random_text};

const SIZE: u32 = 12_000;

fn numbered(n: u32, random: &mut fastrand::Rng) -> Entry {
    let text = format!("{}{:x}{:x}", random_text(random), random.u64(..), random.u64(..));
    entry(&n.to_string(), &text).with_metadata("n", n)
}

fn segments(path: &Path) -> u32 {
    count(path, "segments")
}

fn count(path: &Path, rows: &str) -> u32 {
    let sql = format!("SELECT count(*) FROM {rows}");
    Connection::open(path).unwrap().query_one(&sql, [], |row| row.get(0)).unwrap()
}

/// Gives each memory the same entries, indexed in a large segment, a smaller one and a tail.
async fn fill(memories: [&dyn Memory; 2], random: &mut fastrand::Rng) {
    let mut entries = Vec::from_iter((0..SIZE + 2_900).map(|n| numbered(n, random)));
    entries[7] = entry("7", "Die Häuser von Zanzibar sind verkauft");
    for part in [0..12_000, 12_000..14_800, 14_800..14_900] {
        for memory in memories {
            memory.remember_all(entries[part.clone()].to_vec()).await.unwrap();
            memory.recall("w1").await.unwrap();
        }
    }
}

/// Entries that were forgotten still part their neighbours until a scope is read again.
async fn assert_same_best(ours: &dyn Memory, theirs: &dyn Memory, query: Query) {
    let query = query.with_limit(1);
    assert_eq!(ours.recall(query.clone()).await.unwrap(), theirs.recall(query).await.unwrap());
}

#[tokio::test]
async fn a_reopened_memory_reads_only_its_hits() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let (path, in_ram) = (folder.path().join("memory.db"), Bm25Memory::new());
    fill([&Bm25Memory::open(&path).unwrap(), &in_ram], &mut random).await;
    assert_eq!(segments(&path), 2);
    let damage = "UPDATE entries SET metadata = 'unreadable' WHERE id = '5000'";
    Connection::open(&path).unwrap().execute(damage, []).unwrap();

    let reopened = Bm25Memory::open(&path).unwrap();
    for query in ["Haus", "w299", "w250 w3"] {
        assert_eq!(reopened.recall(query).await.unwrap(), in_ram.recall(query).await.unwrap());
    }
    let filtered = reopened.recall(Query::new("Haus").with_filter(Filter::range("n", 0..))).await;
    assert!(filtered.unwrap_err().message().contains("damaged"), "a filter reads every entry");
}

#[tokio::test]
async fn forgetting_or_replacing_scrubs_the_words_from_the_file() {
    for is_replaced in [false, true] {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(2));
        let path = folder.path().join("memory.db");
        let memory = Bm25Memory::open(&path).unwrap();
        fill([&memory, &Bm25Memory::new()], &mut random).await;
        match is_replaced {
            true => _ = memory.remember(entry("7", "tea")).await.unwrap(),
            false => _ = memory.forget(Forget::entry("7")).await.unwrap(),
        }
        // The merged segment has the words in RAM, and must not be stored.
        memory.remember_all((SIZE * 2..SIZE * 3).map(|n| numbered(n, &mut random))).await.unwrap();
        assert_eq!(memory.recall("Zanzibar").await.unwrap(), []);
        drop(memory);
        assert_eq!(segments(&path), 1, "only the one that never held the entry");
        let bytes = std::fs::read(&path).unwrap();
        assert!(!bytes.windows(7).any(|bytes| bytes == b"anzibar"));

        assert_eq!(Bm25Memory::open(&path).unwrap().recall("Zanzibar").await.unwrap(), []);
        assert_eq!(count(&path, "segments WHERE first_key = 1"), 1, "it is built again");
    }
}

#[tokio::test]
async fn format_2_opens() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("memory.db");
    std::fs::copy(fixture("memory-2.db"), &path).unwrap();
    assert_eq!(segments(&path), 1);
    let memory = Bm25Memory::open(&path).unwrap();
    assert_eq!(ids(&memory, "Haus").await, ["sale"]);
    assert_eq!(memory.forget_matching("", Filter::all()).await.unwrap(), 2_048);
}

#[tokio::test]
async fn a_damaged_segment_is_built_again() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
    let path = folder.path().join("memory.db");
    fill([&Bm25Memory::open(&path).unwrap(), &Bm25Memory::new()], &mut random).await;
    let damage = "UPDATE segments SET bytes = substr(bytes, 1, 9999) WHERE first_key = 1";
    Connection::open(&path).unwrap().execute(damage, []).unwrap();
    for _ in 0..2 {
        assert_eq!(best(&Bm25Memory::open(&path).unwrap(), "Haus").await.id(), "7");
    }
}

#[tokio::test]
async fn it_agrees_with_a_memory_in_ram_through_writes_and_reopenings() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(4));
    let (path, in_ram) = (folder.path().join("memory.db"), Bm25Memory::new());
    let mut stored = Bm25Memory::open(&path).unwrap();
    fill([&stored, &in_ram], &mut random).await;
    for _ in 0..80 {
        let (action, n) = (random.u8(..8), random.u32(SIZE - 200..SIZE + 5_000));
        let new = Vec::from_iter((n..n + random.u32(1..400)).map(|n| numbered(n, &mut random)));
        let mut query = Query::new(format!("{} {}", random_text(&mut random), new[0].text()));
        for memory in [&stored, &in_ram] {
            match action {
                0 | 1 => memory.remember_all(new.clone()).await.unwrap(),
                2 => _ = memory.forget(&new[0]).await.unwrap(),
                3 => _ = memory.forget_matching("", Filter::range("n", n..n + 50)).await.unwrap(),
                4 => query = query.with_filter(Filter::range("n", ..n)),
                _ => {}
            }
        }
        if action > 5 {
            drop(stored);
            stored = Bm25Memory::open(&path).unwrap();
        }
        assert_same_best(&stored, &in_ram, query).await;
    }
}

#[tokio::test]
async fn a_hybrid_memory_uses_it_and_encodes_nothing_again() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(5));
    let (path, embedder) = (folder.path().join("memory.db"), Fake::words());
    let open = || HybridMemory::open(&path, embedder.clone()).unwrap();
    let in_ram = HybridMemory::new(Fake::words());
    fill([&open(), &in_ram], &mut random).await;
    embedder.take_passages();
    assert_same_best(&open(), &in_ram, Query::new("w250 w3")).await;
    assert!(embedder.take_passages().is_empty() && segments(&path) == 2);
}
