//! Has an embedder encode queries and each scope's backlog, and checks what it gives.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use cantus_core::memory::{Embed, MemoryError, MemoryErrorKind, Purpose, Scope};
use tokio::sync::Mutex;

use crate::{
    Result,
    store::{Encoded, Model, Store},
    vectors::normalise,
};

/// How many entries are encoded between writes to the store, and between reports.
const BATCH: usize = 128;
/// Only so many bytes of a query are encoded.
const MAX_QUERY: usize = 4096;
/// pgvector's limit, which every store keeps to.
const MAX_DIMENSION: usize = 16_000;

/// How far a recall has come in encoding its scope's backlog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    done: u64,
    total: u64,
}

impl Progress {
    /// How many entries are encoded.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// How many there were to encode.
    pub fn total(&self) -> u64 {
        self.total
    }
}

#[derive(Clone)]
pub(crate) struct Encoder {
    embedder: Arc<dyn Embed>,
    pub(crate) report: Arc<dyn Fn(Progress) + Send + Sync>,
    /// Recalls in one scope take turns at its backlog, so that none is encoded twice. Scopes share
    /// these locks by their hash.
    turns: Arc<[Mutex<()>; 64]>,
    hasher: RandomState,
}

impl Encoder {
    pub(crate) fn new(embedder: impl Embed) -> Self {
        Self {
            embedder: Arc::new(embedder),
            report: Arc::new(|_| ()),
            turns: Arc::new(std::array::from_fn(|_| Mutex::new(()))),
            hasher: RandomState::new(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.embedder.name()
    }

    pub(crate) fn model(&self, dimension: usize) -> Model {
        Model { name: self.name().to_owned(), dimension }
    }

    /// The unit vector of a query: the mean of its chunks'.
    pub(crate) async fn query(&self, text: &str) -> Result<Vec<f32>> {
        let text = text[..text.floor_char_boundary(MAX_QUERY)].to_owned();
        let chunks = self.encode(vec![text], Purpose::Query).await?.into_iter().flatten();
        let sum = chunks.reduce(|sum, chunk| sum.iter().zip(chunk).map(|(a, b)| a + b).collect());
        let mut vector = sum.ok_or_else(|| self.fault("it gave no vector for the query"))?;
        normalise(&mut vector);
        Ok(vector)
    }

    /// Encodes the entries that `scope` has now and that have no vectors.
    pub(crate) async fn catch_up(&self, store: &dyn Store, scope: &Scope) -> Result<()> {
        let turn = &self.turns[self.hasher.hash_one(scope) as usize % self.turns.len()];
        // What is remembered meanwhile is left to the next recall, or this one might never end.
        let mut goal = None;
        loop {
            let _turn = turn.lock().await;
            let Some(backlog) = store.backlog(scope, BATCH).await? else { return Ok(()) };
            let (total, last_key) = *goal.get_or_insert((backlog.size, backlog.last_key));
            let left = backlog.size.saturating_sub(backlog.keys.len() as u64);
            let ends = backlog.keys.last().is_none_or(|&key| key >= last_key);

            let vectors = self.encode(backlog.texts, Purpose::Passage).await?;
            let model = vectors.iter().flatten().next().map(|vector| self.model(vector.len()));
            let entries = backlog.keys.into_iter().zip(vectors).collect();
            store.keep_vectors(scope, Encoded { model, era: backlog.era, entries }).await?;

            let done = if ends { total } else { total.saturating_sub(left) };
            if total > BATCH as u64 {
                tracing::info!(done, total, "encoding the memory's backlog");
            }
            (self.report)(Progress { done, total });
            if ends {
                return Ok(());
            }
        }
    }

    /// Unit vectors of one length, for each chunk of each text.
    async fn encode(&self, texts: Vec<String>, purpose: Purpose) -> Result<Vec<Vec<Vec<f32>>>> {
        let count = texts.len();
        let encoded = self.embedder.embed_chunks(texts, purpose).await;
        let mut encoded = encoded.map_err(|error| match error.downcast::<MemoryError>() {
            Ok(error) => *error,
            Err(error) => self.fault(&error.to_string()).with_source(error),
        })?;
        if encoded.len() != count {
            return Err(self.fault(&format!("it encoded {} texts of {count}", encoded.len())));
        }
        let dimension = encoded.iter().flatten().next().map_or(0, Vec::len);
        for vector in encoded.iter_mut().flatten() {
            if vector.len() != dimension || !(1..=MAX_DIMENSION).contains(&dimension) {
                let rule = format!("all must have one length, from 1 to {MAX_DIMENSION}");
                return Err(self.fault(&format!("it gave a vector of {}; {rule}", vector.len())));
            }
            if !vector.iter().all(|x| x.is_finite()) {
                return Err(self.fault("it gave a vector that holds NaN or infinity"));
            }
            normalise(vector);
        }
        Ok(encoded)
    }

    fn fault(&self, why: &str) -> MemoryError {
        MemoryError::new(MemoryErrorKind::Model, format!("`{}`: {why}", self.name()))
    }
}
