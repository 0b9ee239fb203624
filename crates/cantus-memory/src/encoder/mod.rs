//! Has an embedder encode queries and each scope's backlog, and checks what it gives.

mod scopes;

use std::sync::Arc;

use cantus_core::{
    memory::{Embed, MemoryError, MemoryErrorKind, Purpose, Scope},
    model::{ModelError, ModelErrorKind},
};
use tokio::time::Instant;

use self::scopes::{Backoffs, ScopeLocks};
use crate::{
    BoxError, Result,
    store::{Cursor, EncodedBatch, Key, Model, Store},
    tasks::blocking_if_large,
    vectors::normalise,
};

/// How many entries are encoded between writes to the store, and between reports.
const BATCH: usize = 128;
/// Only so many bytes of a query are encoded.
const MAX_QUERY: usize = 4096;
/// pgvector's limit, which every store keeps to.
const MAX_DIMENSION: usize = 16_000;
/// A passage that any embedder takes. If it fails too, the embedder is down.
const HEALTH_CHECK: &str = "This is a test.";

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
    /// Recalls in one scope take turns at its backlog, so that no entry is encoded twice.
    locks: Arc<ScopeLocks>,
    backoffs: Arc<Backoffs>,
}

impl Encoder {
    pub(crate) fn new(embedder: impl Embed) -> Self {
        Self {
            embedder: Arc::new(embedder),
            report: Arc::new(|_| ()),
            locks: Arc::default(),
            backoffs: Arc::default(),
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
        let encoded = self.encode(vec![text], Purpose::Query, None).await;
        let chunks = encoded.map_err(|error| self.failed(error))?.into_iter().flatten();
        let sum = chunks.reduce(|sum, chunk| sum.iter().zip(chunk).map(|(a, b)| a + b).collect());
        let mut vector =
            sum.ok_or_else(|| self.failed("it gave no vector for the query".into()))?;
        normalise(&mut vector);
        Ok(vector)
    }

    /// Encodes the entries that `scope` has now and that have no vectors of `dimension`.
    ///
    /// A batch that fails while the embedder is up is halved until one entry is left. That entry
    /// is skipped until the scope's backoff ends.
    pub(crate) async fn encode_backlog(
        &self,
        store: &dyn Store,
        scope: &Scope,
        dimension: usize,
    ) -> Result<()> {
        let (lock, start, mut batch) = (self.locks.get(scope), Instant::now(), Bisection::new());
        // What is remembered meanwhile is left to the next recall, or this one might never end.
        let mut goal = None;
        loop {
            let _guard = lock.mutex.lock().await;
            let after = self.backoffs.cursor(scope, start);
            let Some(backlog) = store.backlog(scope, after, batch.limit).await? else { break };
            let Some(&last) = backlog.keys.last() else { break };
            let (total, last_key) = *goal.get_or_insert((backlog.size, backlog.last_key));
            let (count, generation) = (backlog.keys.len(), backlog.generation);

            match self.encode(backlog.texts, Purpose::Passage, Some(dimension)).await {
                Ok(vectors) => {
                    let has_vectors = vectors.iter().any(|chunks| !chunks.is_empty());
                    let model = has_vectors.then(|| self.model(dimension));
                    let entries = backlog.keys.into_iter().zip(vectors).collect();
                    let has_skipped = after.is_some_and(|after| after.generation == generation);
                    store
                        .store_vectors(
                            scope,
                            EncodedBatch { model, generation, has_skipped, entries },
                        )
                        .await?;
                    if has_skipped {
                        self.backoffs.skip_to(scope, Cursor { generation, key: last }, start);
                    }
                    batch.passed(last);
                }
                Err(error) if self.is_down(&error, dimension).await => {
                    return Err(self.failed(error));
                }
                Err(_) if batch.narrow(count, last) => continue,
                Err(error) => {
                    let (id, scope_name) = (backlog.first_id, scope.as_str());
                    tracing::warn!(
                        id, scope = scope_name, %error,
                        "the embedder refused an entry; until a retry, only keywords find it",
                    );
                    self.backoffs.skip_to(scope, Cursor { generation, key: last }, start);
                }
            }

            let left = backlog.size.saturating_sub(count as u64);
            let done = if last >= last_key { total } else { total.saturating_sub(left) };
            if total > BATCH as u64 {
                tracing::info!(done, total, "encoding the memory's backlog");
            }
            (self.report)(Progress { done, total });
            if last >= last_key {
                break;
            }
        }
        self.backoffs.end_if_due(scope, start);
        Ok(())
    }

    /// Drops what is known about a scope's refused entries.
    pub(crate) fn forget(&self, scope: &Scope) {
        self.backoffs.end(scope);
    }

    /// Whether `error` lies with the embedder and not with the texts that it was given.
    async fn is_down(&self, error: &BoxError, dimension: usize) -> bool {
        use ModelErrorKind::{Authentication, Quota, Rate};
        // A limit on tokens may still let the health check through.
        let kind = error.downcast_ref().map(ModelError::kind);
        let check = || self.encode(vec![HEALTH_CHECK.into()], Purpose::Passage, Some(dimension));
        matches!(kind, Some(Authentication | Quota | Rate)) || check().await.is_err()
    }

    /// Unit vectors of one length, for each chunk of each text.
    async fn encode(
        &self,
        texts: Vec<String>,
        purpose: Purpose,
        dimension: Option<usize>,
    ) -> Result<Vec<Vec<Vec<f32>>>, BoxError> {
        let count = texts.len();
        let mut encoded = self.embedder.embed_chunks(texts, purpose).await?;
        if encoded.len() != count {
            return Err(format!("it encoded {} texts of {count}", encoded.len()).into());
        }
        let bytes = encoded.iter().flatten().map(|vector| 4 * vector.len()).sum();
        let check = move || Ok(check_and_normalise(&mut encoded, dimension).map(|()| encoded));
        Ok(blocking_if_large(bytes, check).await??)
    }

    fn failed(&self, error: BoxError) -> MemoryError {
        match error.downcast::<MemoryError>() {
            Ok(error) => *error,
            Err(error) => {
                let message = format!("`{}`: {error}", self.name());
                MemoryError::new(MemoryErrorKind::Model, message).with_source(error)
            }
        }
    }
}

/// Checks that all vectors are finite and of one length, which is `expected` if that is given.
fn check_and_normalise(
    encoded: &mut [Vec<Vec<f32>>],
    mut expected: Option<usize>,
) -> Result<(), String> {
    for vector in encoded.iter_mut().flatten() {
        let length = vector.len();
        if length != *expected.get_or_insert(length) || !(1..=MAX_DIMENSION).contains(&length) {
            let rule = format!("all must have one length, from 1 to {MAX_DIMENSION}");
            return Err(format!("it gave a vector of {length} dimensions; {rule}"));
        }
        if !vector.iter().all(|x| x.is_finite()) {
            return Err("it gave a vector that holds NaN or infinity".to_owned());
        }
        normalise(vector);
    }
    Ok(())
}

/// The size of the next batch, while a refused entry is searched for.
struct Bisection {
    limit: usize,
    /// The last key of the last batch that failed.
    failed_through: Key,
    /// The entry that failed alone. It gets a second try, in case that was chance.
    suspect: Option<Key>,
}

impl Bisection {
    fn new() -> Self {
        Self { limit: BATCH, failed_through: 0, suspect: None }
    }

    fn passed(&mut self, last: Key) {
        if last >= self.failed_through {
            self.limit = BATCH.min(2 * self.limit);
        }
    }

    /// Takes in that `count` entries failed, and says whether to try again.
    fn narrow(&mut self, count: usize, last: Key) -> bool {
        (self.limit, self.failed_through) = (count.div_ceil(2), last);
        count > 1 || self.suspect.replace(last) != Some(last)
    }
}
