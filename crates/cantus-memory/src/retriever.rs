use std::{fmt, sync::Arc};

use cantus_core::memory::{Entries, Entry, Hit, Query, Scope};
use futures_util::{TryStreamExt, stream};

use crate::{
    Result,
    encoder::Encoder,
    store::{Lease, LocalStore, SearchRequest, Selection, Store, has_filters},
    tasks::{blocking_if_large, in_own_task},
};

/// No model reads more bytes of a query than this.
const MAX_QUERY_FOR_MODELS: usize = 16 << 10;

/// The implementation of the BM25, embedding and hybrid memories.
#[derive(Clone)]
pub(crate) struct Retriever {
    pub(crate) store: Arc<dyn Store>,
    keywords: bool,
    pub(crate) is_approximate: bool,
    pub(crate) encoder: Option<Encoder>,
    #[cfg(feature = "embedding")]
    pub(crate) reranker: Option<crate::Reranker>,
}

impl Retriever {
    /// A retriever whose entries are in RAM.
    pub(crate) fn new(keywords: bool, encoder: Option<Encoder>) -> Self {
        Self {
            store: Arc::new(LocalStore::default()),
            keywords,
            is_approximate: false,
            encoder,
            #[cfg(feature = "embedding")]
            reranker: None,
        }
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn on_sqlite(self, path: &std::path::Path) -> Result<Self> {
        let embedder = self.encoder.as_ref().map(Encoder::name);
        let store = crate::store::sqlite::open(path, embedder, self.keywords)?;
        Ok(Self { store: Arc::new(store), ..self })
    }

    #[cfg(feature = "postgres")]
    pub(crate) async fn on_postgres(self, url: &str) -> Result<Self> {
        let model = self.encoder.as_ref().map(Encoder::name);
        let store = crate::store::PostgresStore::connect(url, model).await?;
        Ok(Self { store: Arc::new(store), ..self })
    }

    /// This is `async` so that a write is queued when it is first polled, and not before.
    pub(crate) async fn insert(&self, entries: Vec<Entry>) -> Result<()> {
        self.store.insert(entries).await
    }

    pub(crate) async fn delete(&self, scope: Scope, which: Selection) -> Result<u64> {
        if let (Some(encoder), Selection::All) = (&self.encoder, &which) {
            encoder.forget(&scope);
        }
        self.store.delete(scope, which).await
    }

    pub(crate) async fn search(&self, query: Query) -> Result<Vec<Hit>> {
        let trimmed = blocking_if_large(query.text().len(), || {
            let text = query.text().trim();
            Ok((text[..text.floor_char_boundary(MAX_QUERY_FOR_MODELS)].to_owned(), query))
        });
        let (text, query) = trimmed.await?;
        if text.is_empty() || query.limit() == 0 {
            return Ok(Vec::new());
        }
        let is_approximate = self.is_approximate && !has_filters(&query);
        let request =
            SearchRequest { query, keywords: self.keywords, meaning: None, is_approximate };
        match self.encoder {
            // This takes a lock and calls the user's embedder, so it must not wait for a poll.
            Some(_) => in_own_task(self.clone().search_by_meaning(text, request)).await,
            None => self.search_store(request).await,
        }
    }

    async fn search_by_meaning(self, text: String, mut request: SearchRequest) -> Result<Vec<Hit>> {
        let pinned = self.store.pin(request.query.scope());
        if let Some(encoder) = &self.encoder {
            let vector = encoder.query(&text).await?;
            if !pinned.as_ref().is_some_and(Lease::is_encoded) {
                encoder.encode_backlog(&*self.store, request.query.scope(), vector.len()).await?;
            }
            request.meaning = Some((encoder.model(vector.len()), vector));
        }
        #[cfg(feature = "embedding")]
        if let Some(reranker) = &self.reranker {
            let limit = request.query.limit();
            request.query = request.query.with_limit(limit.max(reranker.candidates()));
            return reranker.rerank(text, self.search_store(request).await?, limit).await;
        }
        self.search_store(request).await
    }

    /// For a distinct query, asks for more hits until repeats no longer leave it short.
    async fn search_store(&self, mut request: SearchRequest) -> Result<Vec<Hit>> {
        if !request.query.is_distinct() {
            return self.store.search(request).await;
        }
        let limit = request.query.limit();
        loop {
            let (asked, hits) = (request.query.limit(), self.store.search(request.clone()).await?);
            let (found, bytes) = (hits.len(), hits.iter().map(|it| 100 + it.text().len()).sum());
            let mut hits = blocking_if_large(bytes, || Ok(Hit::distinct(hits))).await?;
            if hits.len() >= limit || found < asked {
                hits.truncate(limit);
                return Ok(hits);
            }
            request.query = request.query.with_limit(asked.saturating_mul(8));
        }
    }

    pub(crate) fn entries_in_scope(&self, scope: Scope) -> Entries<'_> {
        let pages = stream::try_unfold((scope, 0), move |(scope, after)| async move {
            let page = self.store.page(&scope, after).await?;
            let next = page.last().map(|&(key, _)| (scope, key));
            let entries = stream::iter(page.into_iter().map(|(_, entry)| Result::Ok(entry)));
            Result::Ok(next.map(|next| (entries, next)))
        });
        Box::pin(pages.try_flatten())
    }

    pub(crate) fn entries(&self) -> Entries<'_> {
        let scopes = stream::try_unfold(None, move |after| async move {
            let page = self.store.scopes(after).await?;
            let last = page.last().cloned();
            let scopes = stream::iter(page.into_iter().map(Result::Ok));
            Result::Ok(last.is_some().then_some((scopes, last)))
        });
        Box::pin(scopes.try_flatten().map_ok(|scope| self.entries_in_scope(scope)).try_flatten())
    }
}

impl fmt::Debug for Retriever {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let embedder = self.encoder.as_ref().map(Encoder::name);
        f.debug_struct("Retriever").field("embedder", &embedder).finish_non_exhaustive()
    }
}
