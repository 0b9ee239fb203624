use cantus_core::memory::{Forget, MemoryExt, Query};
use cantus_memory::ShortTermMemory;
use futures_util::FutureExt;

use crate::support::{all, entry, ids};

#[test]
fn needs_no_runtime() {
    let memory = ShortTermMemory::new(5);
    memory.remember_all(["tea".repeat(1 << 20), "milk".into()]).now_or_never().unwrap().unwrap();
    assert_eq!(ids(&memory, "").now_or_never().unwrap().len(), 2);
}

#[tokio::test]
async fn keeps_the_latest_of_each_scope() {
    let mut random = fastrand::Rng::with_seed(1);
    for capacity in [0, 1, 5] {
        let memory = ShortTermMemory::new(capacity);
        memory.remember(entry("other", "").with_scope("quiet")).await.unwrap();
        let mut newest_first: Vec<String> = Vec::new();
        for _ in 0..500 {
            let id = random.u8(..12).to_string();
            newest_first.retain(|old| *old != id);
            if random.u8(..4) == 0 {
                memory.forget(Forget::entry(id)).await.unwrap();
            } else {
                memory.remember(entry(&id, "")).await.unwrap();
                newest_first.insert(0, id);
                newest_first.truncate(capacity);
            }
            assert_eq!(ids(&memory, "").await, newest_first);
        }
        assert_eq!(ids(&memory, Query::new("").with_scope("quiet")).await.len(), capacity.min(1));
        assert_eq!(all(&memory).await.len(), newest_first.len() + capacity.min(1));
    }
}

#[tokio::test]
async fn entries_are_those_of_the_moment_of_the_call() {
    for text in ["tea".into(), "tea".repeat(1 << 20)] {
        let memory = ShortTermMemory::new(5);
        memory.remember(entry("a", &text)).await.unwrap();
        let entries = cantus_core::memory::Memory::entries(&memory);
        memory.forget(cantus_core::memory::Scope::default()).await.unwrap();
        assert_eq!(futures_util::StreamExt::count(entries).await, 1);
    }
}
