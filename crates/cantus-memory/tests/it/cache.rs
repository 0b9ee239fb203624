//! Scopes that are evicted from RAM, and read from SQLite again.

use cantus_core::memory::{Entry, Forget, MemoryExt, Query};
use cantus_memory::{Bm25Memory, HybridMemory};

use crate::support::{Fake, all, entry, ids, random_text};

#[tokio::test]
async fn eviction_changes_no_hit_and_encodes_nothing_again() {
    let (folder, embedder) = (tempfile::tempdir().unwrap(), Fake::words());
    let evicting = HybridMemory::open(folder.path().join("db"), embedder.clone()).unwrap();
    let (evicting, in_ram) = (evicting.with_cache_bytes(8000), HybridMemory::new(Fake::words()));
    let mut random = fastrand::Rng::with_seed(1);
    for step in 0..300 {
        let (scope, text) = (random.u8(..6).to_string(), random_text(&mut random));
        let new = entry(&step.to_string(), &text).with_scope(&scope);
        let query = Query::new(text).with_scope(scope);
        for memory in [&evicting, &in_ram] {
            memory.remember(new.clone()).await.unwrap();
        }
        assert_eq!(
            evicting.recall(query.clone()).await.unwrap(),
            in_ram.recall(query).await.unwrap()
        );
    }
    assert_eq!(embedder.take_passages().len(), 300);
}

#[tokio::test(flavor = "multi_thread")]
async fn writes_during_a_load_are_neither_lost_nor_undone() {
    let folder = tempfile::tempdir().unwrap();
    let memory = Bm25Memory::open(folder.path().join("db")).unwrap().with_cache_bytes(0);
    memory.remember_all((0..3500).map(|n| entry(&n.to_string(), "tea"))).await.unwrap();
    memory.remember(Entry::new("tea").with_scope("other")).await.unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..10 {
        assert_eq!(ids(&memory, Query::new("tea").with_scope("other")).await.len(), 1);
        let writes = async {
            for _ in 0..4 {
                let [replaced, forgotten] = [(); 2].map(|()| random.u16(..3500).to_string());
                memory.remember(entry(&replaced, &format!("tea {round}"))).await.unwrap();
                memory.forget(Forget::entry(forgotten)).await.unwrap();
            }
        };
        tokio::join!(ids(&memory, "tea"), writes);
        let hits = memory.recall(Query::new("tea").with_limit(usize::MAX)).await.unwrap();
        let mut cached: Vec<Entry> = hits.into_iter().map(|hit| hit.into_entry()).collect();
        let mut stored = all(&memory).await;
        stored.pop();
        for entries in [&mut cached, &mut stored] {
            entries.sort_by(|a, b| a.id().cmp(b.id()));
        }
        assert!(cached == stored, "round {round} differs");
    }
}
