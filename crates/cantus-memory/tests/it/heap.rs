//! How much a memory holds, and how much it copies and frees on the runtime's thread.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use cantus_core::memory::{Entry, Forget, Memory, MemoryExt, Query, Scope};
use cantus_memory::{Bm25Memory, HybridMemory, ShortTermMemory};

use crate::support::{Fake, ids, ran_in_own_process};

static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The bytes that this thread allocated, and 100 more for each block allocated or freed.
    static WORK: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: every call goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        WORK.set(WORK.get().wrapping_add(layout.size() + 100));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        WORK.set(WORK.get().wrapping_add(100));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

/// How many more bytes the process holds after `work` than before.
async fn growth(work: impl Future<Output = ()>) -> usize {
    let before = LIVE_BYTES.load(Relaxed);
    work.await;
    LIVE_BYTES.load(Relaxed).saturating_sub(before)
}

/// Gives each user ten entries of 132 bytes, and recalls once for each.
async fn serve(memory: &dyn Memory, users: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let entries = (0..10 * users).map(|n| {
        let words: String = (0..16).map(|_| format!(" {:07}", random.u32(..50_000))).collect();
        Entry::new(format!("teas{words}")).with_scope((n / 10).to_string())
    });
    memory.remember_all(entries).await.unwrap();
    for user in 0..users {
        assert_eq!(ids(memory, Query::new("tea").with_scope(user.to_string())).await.len(), 10);
    }
}

#[tokio::test]
async fn a_small_scope_is_small() {
    if ran_in_own_process("heap::a_small_scope_is_small") {
        return;
    }
    let memory = Bm25Memory::new();
    let per_user = growth(serve(&memory, 500)).await / 500;
    assert!(per_user < 6 * 1320, "{per_user} bytes for 1,320 of text");
}

#[tokio::test]
async fn idle_scopes_stay_within_the_cache_budget() {
    if ran_in_own_process("heap::idle_scopes_stay_within_the_cache_budget") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let memory = Bm25Memory::open(folder.path().join("db")).unwrap().with_cache_bytes(500_000);
    let grown = growth(serve(&memory, 500)).await;
    assert!((300_000..600_000).contains(&grown), "{grown} bytes stayed");
}

#[tokio::test]
async fn scopes_that_are_read_or_emptied_leave_nothing_behind() {
    if ran_in_own_process("heap::scopes_that_are_read_or_emptied_leave_nothing_behind") {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let embedder = Fake::words();
    let memories: [&dyn Memory; 4] = [
        &ShortTermMemory::new(0),
        &ShortTermMemory::new(5),
        &HybridMemory::new(embedder.clone()),
        &HybridMemory::open(folder.path().join("db"), embedder.clone()).unwrap(),
    ];
    for memory in memories {
        let grown = growth(async {
            for scope in (0..100).map(|n| format!("{n:1000}")) {
                memory.remember(Entry::new("tea").with_id("a").with_scope(&scope)).await.unwrap();
                memory.recall(Query::new("tea").with_scope(&scope)).await.unwrap();
                memory.forget(Forget::entry("a").with_scope(&scope)).await.unwrap();
                memory.recall(Query::new("tea").with_scope(format!("{scope}?"))).await.unwrap();
                embedder.take_passages();
            }
        });
        let grown = grown.await;
        assert!(grown < 50_000, "{grown} bytes stayed");
    }
}

async fn is_light<T>(what: &str, call: impl Future<Output = T>) -> T {
    let before = WORK.get();
    let output = call.await;
    let work = WORK.get().wrapping_sub(before);
    assert!(work < 1 << 20, "{what} did {work} units of work on the runtime");
    output
}

pub(crate) async fn large_calls_work_off_the_runtime(memory: impl Memory) {
    let long = "tea ".to_owned() + &".".repeat(2 << 20);
    let many = || Vec::from_iter((0..10_000).map(|_| Entry::new("tea").with_scope("many")));
    is_light("a long entry", memory.remember(long.clone())).await.unwrap();
    assert_eq!(is_light("a first recall", memory.recall("tea")).await.unwrap().len(), 1);
    assert_eq!(is_light("a warm recall", memory.recall("tea")).await.unwrap().len(), 1);
    assert_eq!(is_light("a long query", memory.recall(long)).await.unwrap().len(), 1);
    is_light("many entries", memory.remember_all(many())).await.unwrap();
    let everything = Query::new("tea").with_scope("many").with_limit(usize::MAX);
    assert_eq!(is_light("many hits", memory.recall(everything)).await.unwrap().len(), 10_000);
    is_light("forgetting", memory.forget(Scope::new("many"))).await.unwrap();
    memory.remember_all(many()).await.unwrap();
    is_light("dropping", async { drop(memory) }).await;
}

#[tokio::test]
async fn large_calls_work_off_the_runtime_by_keywords() {
    large_calls_work_off_the_runtime(Bm25Memory::new()).await;
    let folder = tempfile::tempdir().unwrap();
    large_calls_work_off_the_runtime(Bm25Memory::open(folder.path().join("db")).unwrap()).await;
}

#[tokio::test]
async fn large_calls_work_off_the_runtime_in_short_term_memory() {
    large_calls_work_off_the_runtime(ShortTermMemory::new(10_000)).await;
}
