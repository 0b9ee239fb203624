//! Recall sets: a folder with `corpus.jsonl` and `queries.jsonl`.

use std::{
    collections::HashMap,
    error::Error,
    fs,
    path::Path,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use cantus::{
    BoxFuture,
    memory::{Embed, Embedder, Entry, Memory, MemoryExt, Purpose, Query},
};
use serde::{Deserialize, de::DeserializeOwned};

#[derive(Deserialize)]
struct Passage {
    id: String,
    group: String,
    text: String,
}

#[derive(Deserialize)]
struct Question {
    group: String,
    text: String,
    relevant: Vec<String>,
}

pub(crate) struct Set {
    pub(crate) name: String,
    corpus: Vec<Passage>,
    queries: Vec<Question>,
}

impl Set {
    /// Reads the whole corpus, and up to `limit` queries from all through the file.
    pub(crate) fn read(folder: &Path, limit: Option<usize>) -> Result<Self> {
        let queries: Vec<Question> = lines(&folder.join("queries.jsonl"))?;
        ensure!(queries.iter().all(|it| !it.relevant.is_empty()), "a query has no relevant id");
        let step = queries.len().div_ceil(limit.unwrap_or(usize::MAX).max(1)).max(1);
        Ok(Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            corpus: lines(&folder.join("corpus.jsonl"))?,
            queries: queries.into_iter().step_by(step).collect(),
        })
    }

    pub(crate) fn is_english(&self) -> bool {
        self.queries.iter().filter(|query| query.text.is_ascii()).count() * 2 > self.queries.len()
    }

    /// The model that a user would pick for the set's language.
    pub(crate) fn embedder(&self) -> Cached {
        let model = if self.is_english() { Embedder::english() } else { Embedder::multilingual() };
        Cached { model, vectors: Arc::default() }
    }

    /// Remembers the corpus, and gives the mean share of each query's relevant ids in its top ten.
    pub(crate) async fn recall_at_10(&self, memory: impl Memory) -> Result<f64> {
        let entry = |it: &Passage| Entry::new(&it.text).with_id(&it.id).with_scope(&it.group);
        memory.remember_all(self.corpus.iter().map(entry)).await?;
        let mut sum = 0.0;
        for Question { group, text, relevant } in &self.queries {
            let hits = memory.recall(Query::new(text).with_scope(group).with_limit(10)).await?;
            let found = relevant.iter().filter(|&id| hits.iter().any(|hit| hit.id() == id));
            sum += found.count() as f64 / relevant.len() as f64;
        }
        Ok(sum / self.queries.len() as f64)
    }
}

fn lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path:?}"))?;
    let values = serde_json::Deserializer::from_str(&text).into_iter();
    values.collect::<Result<_, _>>().with_context(|| format!("in {path:?}"))
}

type Chunks = Vec<Vec<f32>>;
type Encoding<'a, T> = BoxFuture<'a, Result<Vec<T>, Box<dyn Error + Send + Sync>>>;

/// Encodes each text once, however many memories ask.
#[derive(Clone)]
pub(crate) struct Cached {
    model: Embedder,
    vectors: Arc<Mutex<HashMap<(bool, String), Chunks>>>,
}

impl Embed for Cached {
    fn name(&self) -> &str {
        self.model.name()
    }

    fn embed(&self, texts: Vec<String>, purpose: Purpose) -> Encoding<'_, Vec<f32>> {
        self.model.embed(texts, purpose)
    }

    fn embed_chunks(&self, texts: Vec<String>, purpose: Purpose) -> Encoding<'_, Chunks> {
        Box::pin(async move {
            let key = |text: &String| (purpose == Purpose::Query, text.clone());
            let known = || self.vectors.lock().expect("nothing panics under this lock");
            let new: Vec<String> =
                texts.iter().filter(|text| !known().contains_key(&key(text))).cloned().collect();
            let encoded = self.model.embed_chunks(new.clone(), purpose).await?;
            known().extend(new.iter().map(key).zip(encoded));
            Ok(texts.iter().map(|text| known()[&key(text)].clone()).collect())
        })
    }
}
