use std::{
    error::Error,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
};

use cantus_core::{
    BoxFuture,
    memory::{Embed, Entry, Hit, Memory, MemoryExt, Purpose, Query},
};
use futures_util::TryStreamExt;

type Encode = dyn Fn(&str) -> Result<Vec<f32>, String> + Send + Sync;

/// An embedder that calls a function for each text, and keeps the passages that it was given.
#[derive(Clone)]
pub(crate) struct Fake {
    name: &'static str,
    encode: Arc<Encode>,
    passages: Arc<Mutex<Vec<String>>>,
}

impl Fake {
    pub(crate) fn new(
        encode: impl Fn(&str) -> Result<Vec<f32>, String> + Send + Sync + 'static,
    ) -> Self {
        Self { name: "fake", encode: Arc::new(encode), passages: Arc::default() }
    }

    /// Texts are close if they share words.
    pub(crate) fn words() -> Self {
        Self::new(|text| Ok(bag_of_words(text)))
    }

    pub(crate) fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    /// The passages that it encoded since this was last called.
    pub(crate) fn take_passages(&self) -> Vec<String> {
        std::mem::take(&mut self.passages.lock().unwrap())
    }
}

impl Embed for Fake {
    fn name(&self) -> &str {
        self.name
    }

    fn embed(
        &self,
        texts: Vec<String>,
        purpose: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn Error + Send + Sync>>> {
        Box::pin(async move {
            tokio::task::yield_now().await;
            let vectors = texts.iter().map(|text| (self.encode)(text)).collect::<Result<_, _>>()?;
            if purpose == Purpose::Passage {
                self.passages.lock().unwrap().extend(texts);
            }
            Ok(vectors)
        })
    }
}

/// A committed fixture holds these vectors, so they use no generator that could change.
pub(crate) fn bag_of_words(text: &str) -> Vec<f32> {
    let mut vector = vec![0.0; 61];
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        let hash = word.to_lowercase().bytes().fold(7, |hash, b| (hash * 31 + b as usize) % 3599);
        vector[hash % 61] = 1.0;
        vector[hash % 59] = 1.0;
    }
    vector
}

pub(crate) fn entry(id: &str, text: &str) -> Entry {
    Entry::new(text).with_id(id)
}

/// The ids that a query finds, best first.
pub(crate) async fn ids(memory: &dyn Memory, query: impl Into<Query>) -> Vec<String> {
    memory.recall(query).await.unwrap().iter().map(|hit| hit.id().to_owned()).collect()
}

/// The ids that a query finds, in their own order.
pub(crate) async fn id_set(memory: &dyn Memory, query: impl Into<Query>) -> Vec<String> {
    let mut ids = ids(memory, query).await;
    ids.sort();
    ids
}

pub(crate) async fn best(memory: &dyn Memory, query: impl Into<Query>) -> Hit {
    memory.recall(query).await.unwrap().into_iter().next().expect("a hit")
}

pub(crate) async fn all(memory: &dyn Memory) -> Vec<Entry> {
    memory.entries().try_collect().await.unwrap()
}

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Runs the test `name` again in a process of its own, where [`role`] gives `role`.
pub(crate) fn child(name: &str, role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([name, "--exact", "--include-ignored", "--nocapture", "--quiet"]);
    command.env("CANTUS_TEST_ROLE", role);
    command
}

pub(crate) fn role() -> Option<String> {
    std::env::var("CANTUS_TEST_ROLE").ok()
}

/// Runs the test `name` in a process of its own and checks that it passes, unless this is that
/// process.
pub(crate) fn ran_in_own_process(name: &str) -> bool {
    role().is_none().then(|| assert_passes(&mut child(name, "alone"))).is_some()
}

pub(crate) fn assert_passes(test: &mut Command) {
    let output = test.output().unwrap();
    let passed = String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed");
    assert!(passed, "{}", String::from_utf8_lossy(&output.stderr));
}

/// Fails the test if `future` hangs.
pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(std::time::Duration::from_secs(20), future).await.expect("it hung")
}

/// A sentence of words like `w3`, of which the low-numbered are the most common.
pub(crate) fn random_text(random: &mut fastrand::Rng) -> String {
    let words = (0..random.usize(1..12)).map(|_| 300_f32.powf(random.f32()) as u32);
    words.map(|word| format!("w{word} ")).collect()
}
