//! Writes take effect in the order in which they began, and no caller's future holds anything.

use std::{error::Error, pin::pin, sync::Arc, time::Duration};

use cantus_core::{
    BoxFuture,
    memory::{Embed, Entry, Memory, MemoryExt, Purpose, Query, Scope},
};
use cantus_memory::{Bm25Memory, HybridMemory, ShortTermMemory};
use futures_util::FutureExt;
use tokio::sync::{Notify, Semaphore};

use crate::support::{Fake, all, bag_of_words, entry, ids, soon};

/// Begins random writes, drops most of them, and compares the memory with a plain list.
pub(crate) async fn dropped_writes_keep_their_order(memory: &dyn Memory) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut list: Vec<Entry> = Vec::new();
    for round in 0..6 {
        for step in 0..60 {
            let mut new = || {
                let id = random.u8(..20).to_string();
                entry(&id, &format!("{round} {step}")).with_scope(random.u8(..3).to_string())
            };
            let entries = [new(), new()];
            if random.u8(..10) == 0 {
                list.retain(|old| old.scope() != entries[0].scope());
                memory.forget(entries[0].scope().clone()).now_or_never();
                continue;
            }
            for new in &entries {
                list.retain(|old| (old.scope(), old.id()) != (new.scope(), new.id()));
                list.push(new.clone());
            }
            memory.remember_all(entries).now_or_never();
        }
        let last = ["0", "1", "2"].map(|scope| Entry::new("last").with_scope(scope));
        list.extend(last.clone());
        memory.remember_all(last).await.unwrap();
        list.sort_by(|a, b| a.scope().cmp(b.scope()));
        assert!(all(memory).await == list, "round {round} differs");
    }

    let large: Vec<_> = (0..3000).map(|_| Entry::new("x".repeat(999)).with_scope("gone")).collect();
    memory.remember_all(large).now_or_never();
    assert_eq!(memory.forget(Scope::new("gone")).await.unwrap(), 3000);
}

#[tokio::test(flavor = "multi_thread")]
async fn dropped_writes_keep_their_order_in_ram_and_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    dropped_writes_keep_their_order(&Bm25Memory::open(folder.path().join("db")).unwrap()).await;
    dropped_writes_keep_their_order(&Bm25Memory::new()).await;
    dropped_writes_keep_their_order(&ShortTermMemory::new(5000)).await;
}

#[tokio::test]
async fn a_write_that_fails_takes_no_other_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let memory = Bm25Memory::open(folder.path().join("db")).unwrap();
    let id = |n: usize| if n == 7 { "x".repeat(2000) } else { n.to_string() };
    let writes = (0..20).map(|n| memory.remember(entry(&id(n), "tea")));
    let results = futures_util::future::join_all(writes).await;
    assert!(results.iter().enumerate().all(|(n, result)| result.is_err() == (n == 7)));
    assert_eq!(all(&memory).await.len(), 19);
}

/// Polls each kind of call a few more times than the last, and then leaves it, unfinished.
pub(crate) async fn unpolled_calls_hold_nothing(memory: &dyn Memory) {
    let folder = tempfile::tempdir().unwrap();
    let mut stalled: Vec<BoxFuture<'_, ()>> = Vec::new();
    for polls in 1..8 {
        memory.remember("tea").await.unwrap();
        let calls = [
            memory.recall("tea").map(drop).boxed(),
            memory.remember("tea").map(drop).boxed(),
            memory.export(folder.path().join(polls.to_string())).map(drop).boxed(),
        ];
        'calls: for mut call in calls {
            for _ in 0..polls {
                if (&mut call).now_or_never().is_some() {
                    continue 'calls;
                }
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
            stalled.push(call);
        }
        soon(memory.remember(entry("new", "coffee"))).await.unwrap();
        assert_eq!(soon(ids(memory, "coffee")).await[0], "new");
    }
    assert!(!stalled.is_empty());
}

#[test]
fn unpolled_calls_hold_no_lock_and_no_thread() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().max_blocking_threads(2).build().unwrap();
    runtime.block_on(unpolled_calls_hold_nothing(&HybridMemory::new(Fake::words())));
}

/// Serves one query at a time, and never finishes with the passage "slow".
struct OneAtATime {
    turn: Semaphore,
    met_slow: Notify,
}

impl Embed for OneAtATime {
    fn name(&self) -> &str {
        "one at a time"
    }

    fn embed(
        &self,
        texts: Vec<String>,
        _: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn Error + Send + Sync>>> {
        Box::pin(async move {
            if texts == ["slow"] {
                self.met_slow.notify_one();
                std::future::pending::<()>().await;
            }
            let _turn = self.turn.acquire().await?;
            tokio::task::yield_now().await;
            Ok(texts.iter().map(|text| bag_of_words(text)).collect())
        })
    }
}

fn one_at_a_time() -> (Arc<OneAtATime>, HybridMemory) {
    let embedder = Arc::new(OneAtATime { turn: Semaphore::new(1), met_slow: Notify::new() });
    (embedder.clone(), HybridMemory::new(embedder))
}

#[tokio::test]
async fn an_unpolled_recall_does_not_hold_the_embedder() {
    let (_, memory) = one_at_a_time();
    memory.remember(entry("a", "tea")).await.unwrap();
    let mut stalled = pin!(memory.recall("tea"));
    assert!(stalled.as_mut().now_or_never().is_none());
    assert_eq!(soon(ids(&memory, "tea")).await, ["a"]);
    assert_eq!(stalled.await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_dropped_recall_does_not_keep_the_file_open() {
    let folder = tempfile::tempdir().unwrap();
    let open = || HybridMemory::open(folder.path().join("db"), Fake::words());
    assert!(open().unwrap().recall("tea").now_or_never().is_none());
    open().unwrap();
}

#[tokio::test]
async fn one_scopes_backlog_holds_up_no_other_scope() {
    let (embedder, memory) = one_at_a_time();
    memory.remember("slow").await.unwrap();
    let others = async {
        embedder.met_slow.notified().await;
        for scope in (0..1000).map(|n| n.to_string()) {
            memory.remember(entry("a", "tea").with_scope(&scope)).await.unwrap();
            assert_eq!(soon(ids(&memory, Query::new("tea").with_scope(scope))).await, ["a"]);
        }
    };
    tokio::select! {
        hits = memory.recall("tea") => panic!("the slow recall ended: {hits:?}"),
        () = others => {}
    }
}
