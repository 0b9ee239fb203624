//! Entries that the embedder refuses, and embedders that are down.

use std::{
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use cantus_core::{
    BoxFuture,
    memory::{Embed, Memory, MemoryErrorKind, MemoryExt, Purpose, Query, Scope},
    model::{ModelError, ModelErrorKind},
};
use cantus_memory::{EmbeddingMemory, HybridMemory};

use crate::support::{Fake, bag_of_words, best, entry, ids};

/// How an embedder behaves. At first it refuses every text that has "poison".
#[derive(Default)]
pub(crate) struct Server {
    takes_poison: AtomicBool,
    /// Queries still work, so that the outage falls on the backlog.
    is_down: AtomicBool,
    refusals: AtomicUsize,
}

pub(crate) fn server() -> (Arc<Server>, Fake) {
    let server = Arc::new(Server::default());
    let state = server.clone();
    let embedder = Fake::new(move |text| {
        if state.is_down.load(Relaxed) && !text.ends_with('?') {
            return Err("server down".into());
        }
        if text.contains("poison") && !state.takes_poison.load(Relaxed) {
            state.refusals.fetch_add(1, Relaxed);
            return Err("content refused".into());
        }
        Ok(bag_of_words(text))
    });
    (server, embedder)
}

pub(crate) async fn a_refused_entry_spoils_nothing(server: &Server, hybrid: &dyn Memory) {
    let text = |n| if n % 140 == 7 { format!("poison ivy{n}") } else { format!("tea w{n}") };
    hybrid.remember_all((0..300).map(|n| entry(&n.to_string(), &text(n)))).await.unwrap();
    assert_eq!(best(hybrid, "w299").await.id(), "299");
    let everything = Query::new("coffee").with_limit(999);
    assert_eq!(ids(hybrid, everything.clone()).await.len(), 297, "the others have vectors");

    server.refusals.store(0, Relaxed);
    hybrid.remember(entry("new", "milk")).await.unwrap();
    server.is_down.store(true, Relaxed);
    assert_eq!(hybrid.recall("milk?").await.unwrap_err().kind(), MemoryErrorKind::Model);
    server.is_down.store(false, Relaxed);
    assert_eq!(ids(hybrid, everything.clone()).await.len(), 298);
    assert!(ids(hybrid, "ivy147").await.contains(&"147".to_owned()), "keywords still find it");
    assert_eq!(server.refusals.load(Relaxed), 0);

    hybrid.forget(Scope::default()).await.unwrap();
    hybrid.remember_all([entry("a", "poison"), entry("b", "tea")]).await.unwrap();
    assert_eq!(ids(hybrid, everything).await, ["b"]);
}

/// Follows [`a_refused_entry_spoils_nothing`], on a memory that opens the same store anew.
pub(crate) async fn a_new_memory_tries_again(server: &Server, memory: &dyn Memory) {
    server.takes_poison.store(true, Relaxed);
    assert_eq!(ids(memory, "coffee").await.len(), 2);
}

#[tokio::test]
async fn a_refused_entry_spoils_nothing_in_ram_or_sqlite() {
    let (server, embedder) = server();
    a_refused_entry_spoils_nothing(&server, &HybridMemory::new(embedder.clone())).await;
    let folder = tempfile::tempdir().unwrap();
    let open = || HybridMemory::open(folder.path().join("db"), embedder.clone()).unwrap();
    a_refused_entry_spoils_nothing(&server, &open()).await;
    a_new_memory_tries_again(&server, &open()).await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_entry_is_tried_again_later() {
    let (server, embedder) = server();
    let memory = EmbeddingMemory::new(embedder);
    memory.remember(entry("a", "poison")).await.unwrap();
    assert!(ids(&memory, "tea").await.is_empty());
    server.takes_poison.store(true, Relaxed);
    assert!(ids(&memory, "tea").await.is_empty());
    tokio::time::advance(Duration::from_secs(61)).await;
    assert_eq!(ids(&memory, "tea").await, ["a"]);
}

#[tokio::test]
async fn a_bad_vector_for_one_entry_counts_as_a_refusal() {
    let memory = EmbeddingMemory::new(Fake::new(|text| match text {
        "nan" => Ok(vec![f32::NAN; 61]),
        "short" => Ok(vec![1.0]),
        _ => Ok(bag_of_words(text)),
    }));
    memory.remember_all(["short", "nan", "tea"].map(|text| entry(text, text))).await.unwrap();
    assert_eq!(ids(&memory, "tea").await, ["tea"]);
}

/// Has tokens left only for short texts.
struct RateLimited;

impl Embed for RateLimited {
    fn name(&self) -> &str {
        "limited"
    }

    fn embed(
        &self,
        texts: Vec<String>,
        _: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn std::error::Error + Send + Sync>>> {
        Box::pin(async move {
            match texts.concat().len() {
                ..100 => Ok(texts.iter().map(|text| bag_of_words(text)).collect()),
                _ => Err(ModelError::new(ModelErrorKind::Rate, "slow down").into()),
            }
        })
    }
}

#[tokio::test]
async fn a_rate_limit_is_not_a_refusal() {
    let memory = EmbeddingMemory::new(RateLimited);
    memory.remember("tea ".repeat(50)).await.unwrap();
    assert!(memory.recall("tea").await.unwrap_err().message().contains("slow down"));
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_warning_names_the_refused_entry() {
    // Other tests' threads would race with this one to decide whether the warning is enabled.
    if crate::support::ran_in_own_process("refusals::a_warning_names_the_refused_entry") {
        return;
    }
    let log = Log::default();
    let writer = log.clone();
    tracing_subscriber::fmt().with_writer(move || writer.clone()).init();
    let memory = HybridMemory::new(server().1);
    memory.remember(entry("note-7", "poison").with_scope("mei")).await.unwrap();
    memory.recall(Query::new("tea").with_scope("mei")).await.unwrap();
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    assert!(["WARN", "note-7", "mei", "content refused"].iter().all(|x| log.contains(x)), "{log}");
}
