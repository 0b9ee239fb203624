use std::{fmt, sync::Arc};

use cantus_core::memory::{Entries, Entry, Forget, Hit, Query, Scope};
use futures_util::{TryStreamExt, stream};

use crate::{
    Result,
    encoder::Encoder,
    store::{Embedded, Probe, Store},
};

/// What the kinds of memory that search have in common.
#[derive(Clone)]
pub(crate) struct Engine {
    store: Arc<dyn Store>,
    keywords: bool,
    pub(crate) encoder: Option<Encoder>,
    #[cfg(feature = "embedding")]
    pub(crate) reranker: Option<crate::Reranker>,
}

impl Engine {
    /// An engine whose entries are in RAM.
    pub(crate) fn new(keywords: bool, encoder: Option<Encoder>) -> Self {
        Self {
            store: Arc::new(Embedded::default()),
            keywords,
            encoder,
            #[cfg(feature = "embedding")]
            reranker: None,
        }
    }

    #[cfg(feature = "sqlite")]
    pub(crate) fn on_sqlite(self, path: &std::path::Path) -> Result<Self> {
        let store = crate::store::sqlite::open(path, self.encoder.as_ref().map(Encoder::name))?;
        Ok(Self { store: Arc::new(store), ..self })
    }

    #[cfg(feature = "postgres")]
    pub(crate) async fn on_postgres(self, url: &str) -> Result<Self> {
        let model = self.encoder.as_ref().map(Encoder::name);
        let store = crate::store::Postgres::connect(url, model).await?;
        Ok(Self { store: Arc::new(store), ..self })
    }

    pub(crate) async fn insert(&self, entries: Vec<Entry>) -> Result<()> {
        entries.iter().try_for_each(Entry::check)?;
        self.store.insert(entries).await
    }

    pub(crate) async fn delete(&self, what: Forget) -> Result<u64> {
        self.store.delete(what).await
    }

    pub(crate) async fn search(&self, query: Query) -> Result<Vec<Hit>> {
        let text = query.text().trim().to_owned();
        if text.is_empty() || query.limit() == 0 {
            return Ok(Vec::new());
        }
        let mut probe = Probe { query, keywords: self.keywords, meaning: None };
        if let Some(encoder) = &self.encoder {
            let vector = encoder.query(&text).await?;
            encoder.catch_up(&*self.store, probe.query.scope()).await?;
            probe.meaning = Some((encoder.model(vector.len()), vector));
        }
        #[cfg(feature = "embedding")]
        if let Some(reranker) = &self.reranker {
            let limit = probe.query.limit();
            probe.query = probe.query.with_limit(limit.max(reranker.candidates()));
            return reranker.rerank(text, self.store.search(probe).await?, limit).await;
        }
        self.store.search(probe).await
    }

    pub(crate) fn entries(&self) -> Entries<'_> {
        let pages = move |scope: Scope| {
            stream::try_unfold((scope, 0), move |(scope, after)| async move {
                let page = self.store.page(&scope, after).await?;
                let next = page.last().map(|&(key, _)| (scope, key));
                let entries = stream::iter(page.into_iter().map(|(_, entry)| Result::Ok(entry)));
                Result::Ok(next.map(|next| (entries, next)))
            })
        };
        let scopes = stream::once(self.store.scopes());
        let scopes = scopes.map_ok(|scopes| stream::iter(scopes.into_iter().map(Result::Ok)));
        Box::pin(scopes.try_flatten().map_ok(pages).try_flatten().try_flatten())
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let embedder = self.encoder.as_ref().map(Encoder::name);
        f.debug_struct("Engine").field("embedder", &embedder).finish_non_exhaustive()
    }
}
