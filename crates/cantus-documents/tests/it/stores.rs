//! Documents on each store, and what is left of them after a crash.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use cantus_core::{
    BoxFuture,
    memory::{
        Embed, Entries, Entry, Forget, Hit, Memory, MemoryError, MemoryErrorKind, MemoryExt,
        Purpose, Query,
    },
};
use cantus_memory::HybridMemory;
use futures_util::TryStreamExt;
use xtask::postgres::Postgres;

use super::*;

/// Keeps the passages that it is given.
#[derive(Clone, Default)]
struct Counted(Arc<Mutex<Vec<String>>>);

impl Embed for Counted {
    fn name(&self) -> &str {
        "counted"
    }

    fn embed(
        &self,
        texts: Vec<String>,
        purpose: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn std::error::Error + Send + Sync>>> {
        let vectors = texts.iter().map(|text| vec![1.0, text.len() as f32]).collect();
        self.0.lock().unwrap().extend(texts.into_iter().filter(|_| purpose == Purpose::Passage));
        Box::pin(async { Ok(vectors) })
    }
}

async fn count(memory: &dyn Memory) -> usize {
    memory.entries().try_collect::<Vec<_>>().await.unwrap().len()
}

async fn only_what_changed_is_encoded(memory: HybridMemory, embedder: &Counted) {
    let (folder, documents) = (Folder::new(), Documents::new(memory.clone()));
    folder.write("a.md", "# Tea\nGreen.\n# Coffee\nBlack.\n# Milk\nOat.");
    folder.sync(&documents).await;
    find(&documents, "oat").await;
    embedder.0.lock().unwrap().clear();

    folder.write("a.md", "# Tea\nGreen,\nor white.\n\n# Milk\nOat.");
    folder.sync(&documents).await;
    assert_eq!(
        places(&documents, "oat").await,
        ["docs/a.md > Milk, line 6", "docs/a.md > Tea, lines 2-3"]
    );
    assert_eq!(*embedder.0.lock().unwrap(), ["a Tea\nGreen,\nor white."]);
    fs::remove_file(folder.path().join("a.md")).unwrap();
    folder.sync(&documents).await;
    assert_eq!(count(&memory).await, 0);
}

/// Each version has chunks of its own and shares some, and has another number of them.
fn version(n: usize) -> String {
    (0..20 + n % 7).map(|part| format!("# Part {part}\ntea v{}\n", n * (part % 3))).collect()
}

async fn assert_is_one_version(documents: &Documents) {
    let mut found = find(documents, "tea").await;
    found.sort_by_key(|passage| passage.lines);
    let text =
        String::from_iter(found.iter().map(|it| format!("# {}\n{}\n", it.headings[0], it.text)));
    assert_eq!(text, version(found[1].text["tea v".len()..].parse().unwrap()));
}

async fn a_reader_sees_one_version(memory: Bm25Memory) {
    let documents = Documents::new(memory);
    documents.add("a", version(0)).await.unwrap();
    let writer = documents.clone();
    let writer = tokio::spawn(async move {
        for n in 1..40 {
            writer.add("a", version(n)).await.unwrap();
        }
    });
    while !writer.is_finished() {
        assert_is_one_version(&documents).await;
    }
    writer.await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn in_ram_and_in_sqlite() {
    let (folder, embedder) = (tempfile::tempdir().unwrap(), Counted::default());
    only_what_changed_is_encoded(HybridMemory::new(embedder.clone()), &embedder).await;
    let stored = HybridMemory::open(folder.path().join("a.db"), embedder.clone()).unwrap();
    only_what_changed_is_encoded(stored, &embedder).await;
    a_reader_sees_one_version(Bm25Memory::new()).await;
    a_reader_sees_one_version(Bm25Memory::open(folder.path().join("b.db")).unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn on_postgres() {
    let (server, embedder) = (Postgres::given_or_new().unwrap(), Counted::default());
    let url = server.database().unwrap();
    let shared = HybridMemory::connect(&url, embedder.clone()).await.unwrap();
    only_what_changed_is_encoded(shared, &embedder).await;
    a_reader_sees_one_version(Bm25Memory::connect(&url).await.unwrap()).await;
}

#[tokio::test]
async fn a_killed_sync_leaves_a_file_old_or_new() {
    const ROOT: &str = "CANTUS_TEST_ROOT";
    let open = |root: &Path| Bm25Memory::open(root.join("docs.db")).unwrap();
    if let Some(root) = std::env::var_os(ROOT).map(PathBuf::from) {
        let documents = Documents::new(open(&root));
        for n in 1.. {
            fs::write(root.join("docs/a.md"), version(n)).unwrap();
            documents.sync_folder(root.join("docs")).await.unwrap();
            println!("synced");
        }
    }
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(1));
    for _ in 0..30 {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([
            "stores::a_killed_sync_leaves_a_file_old_or_new",
            "--exact",
            "--nocapture",
            "--quiet",
        ]);
        let mut child = child.env(ROOT, folder.0.path()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        lines.find(|line| line == "synced").expect("the child syncs");
        std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_is_one_version(&Documents::new(open(folder.0.path()))).await;
    }
    let memory = open(folder.0.path());
    folder.write("a.md", "tea");
    folder.sync(&Documents::new(memory.clone())).await;
    assert_eq!(count(&memory).await, 2, "a chunk and a record, and no tombstone");
}

/// A memory with only the methods of the first release.
struct Plain(Bm25Memory);

impl Memory for Plain {
    fn insert(&self, entry: Entry) -> BoxFuture<'_, Result<(), MemoryError>> {
        self.0.insert(entry)
    }

    fn search(&self, query: Query) -> BoxFuture<'_, Result<Vec<Hit>, MemoryError>> {
        self.0.search(query)
    }

    fn delete(&self, what: Forget) -> BoxFuture<'_, Result<u64, MemoryError>> {
        self.0.delete(what)
    }

    fn entries(&self) -> Entries<'_> {
        self.0.entries()
    }
}

#[tokio::test]
async fn a_memory_of_ones_own_holds_them_and_is_refused_a_filter() {
    let memory = Bm25Memory::new();
    let documents = Documents::new(Plain(memory.clone()));
    for n in [1, 2] {
        documents.add("a", version(n)).await.unwrap();
    }
    assert_is_one_version(&documents).await;
    assert_eq!(count(&memory).await, 22 + 1);
    let filtered =
        documents.visible_to(|_| Some(cantus_core::memory::Filter::any_of("team", ["hr"])));
    let error = filtered.passages("tea", 1, &Context::new()).await.unwrap_err();
    assert_eq!(error.kind(), MemoryErrorKind::Unsupported);
}

#[tokio::test]
async fn format_1_opens_and_a_newer_one_is_refused() {
    let (memory, folder) = (Bm25Memory::new(), Folder::new());
    memory.import(fixture("documents-1.jsonl")).await.unwrap();
    let documents = Documents::new(memory.clone());
    assert_eq!(places(&documents, "烏龍").await, ["docs/menu.md > Drinks > 茶, line 5"]);
    assert_eq!(folder.sync(&documents).await.removed, ["docs/menu.md"]);
    assert_eq!(places(&documents, "tea 烏龍").await, ["faq, line 1"]);

    let newer = Entry::new("tea").with_scope("cantus.chunks:");
    memory
        .remember(newer.with_metadata("cantus", serde_json::json!({"version": 2})))
        .await
        .unwrap();
    let error = documents.passages("tea", 9, &Context::new()).await.unwrap_err();
    assert!(error.kind() == MemoryErrorKind::Incompatible && error.message().contains("version 2"));
}
