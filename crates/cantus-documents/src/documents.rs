use std::{fmt, path::PathBuf, sync::Arc};

use cantus_core::{
    BoxFuture, Context, Knowledge, Passage,
    memory::{Filter, Memory},
};
use serde_json::Value;

use crate::{
    FolderSync, Result, blocking, chunk, invalid,
    read::Format,
    store::{self, Record, Store},
};

type Visibility = dyn Fn(&Context) -> Option<Filter> + Send + Sync;

/// A set of documents in a memory, for [`AgentBuilder::knowledge`](cantus_core::AgentBuilder::knowledge).
/// Clones share the documents.
///
/// Needs the feature `documents`.
///
/// ```no_run
/// # use cantus_core::{Agent, model::Model};
/// # use cantus_documents::Documents;
/// # use cantus_memory::Bm25Memory;
/// # async fn example(model: impl Model) -> Result<(), Box<dyn std::error::Error>> {
/// let documents = Documents::new(Bm25Memory::new());
/// documents.sync_folder("handbook").await?;
/// let run = Agent::builder(model).knowledge(documents).build().run("特休有幾天？").await?;
/// run.citations().iter().for_each(|passage| println!("[{}] {passage}", passage.number));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Documents {
    pub(crate) store: Store,
    /// Changes take turns, since each reads what it replaces.
    pub(crate) writing: Arc<tokio::sync::Mutex<()>>,
    visibility: Arc<Visibility>,
    is_untrusted: bool,
}

impl Documents {
    /// The documents in `memory`. They have scopes of their own, so it can hold other entries too.
    pub fn new(memory: impl Memory) -> Self {
        Self {
            store: Store::new(Arc::new(memory), ""),
            writing: Arc::default(),
            visibility: Arc::new(|_| Some(Filter::all())),
            is_untrusted: false,
        }
    }

    /// Makes this the set called `name`, so that one memory can hold several.
    #[must_use]
    pub fn with_name(self, name: &str) -> Self {
        Self { store: self.store.renamed(name), ..self }
    }

    /// Shows a run only the documents whose metadata passes the filter for its context. `None`
    /// shows it nothing.
    #[must_use]
    pub fn visible_to(
        self,
        filter: impl Fn(&Context) -> Option<Filter> + Send + Sync + 'static,
    ) -> Self {
        Self { visibility: Arc::new(filter), ..self }
    }

    /// Marks their text as something that others can write. Once a passage is in a conversation, a
    /// skill that is not read-only needs approval.
    #[must_use]
    pub fn untrusted(self) -> Self {
        Self { is_untrusted: true, ..self }
    }

    /// When awaited, makes the documents from the folder at `path` match its files. It reads only
    /// those that have changed.
    pub fn sync_folder(&self, path: impl Into<PathBuf>) -> FolderSync {
        FolderSync::new(self.clone(), path.into())
    }

    /// When awaited, keeps `markdown` as the document `name`, in place of any with that name.
    pub fn add(&self, name: impl Into<String>, markdown: impl Into<String>) -> NewText {
        NewText {
            documents: self.clone(),
            name: name.into(),
            text: markdown.into(),
            metadata: Value::Null,
        }
    }

    /// Removes the document `name`, and says whether there was one.
    ///
    /// # Errors
    /// If the memory fails.
    pub async fn remove(&self, name: &str) -> Result<bool> {
        let _turn = self.writing.lock().await;
        let Some(record) = self.store.record(name).await? else { return Ok(false) };
        self.store.sweep(self.store.write(self.store.removal(name, &record)).await?).await?;
        Ok(true)
    }
}

impl Knowledge for Documents {
    fn passages<'a>(
        &'a self,
        query: &'a str,
        limit: usize,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Passage>>> {
        Box::pin(async move {
            let Some(filter) = (self.visibility)(context) else { return Ok(Vec::new()) };
            let mut passages = self.store.search(query, limit, filter).await?;
            passages.iter_mut().for_each(|passage| passage.untrusted = self.is_untrusted);
            Ok(passages)
        })
    }
}

impl fmt::Debug for Documents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Documents")
            .field("is_untrusted", &self.is_untrusted)
            .finish_non_exhaustive()
    }
}

/// A text that is [added](Documents::add) when this is awaited.
#[derive(Debug)]
#[must_use = "it is added only when this is awaited"]
pub struct NewText {
    documents: Documents,
    name: String,
    text: String,
    metadata: Value,
}

impl NewText {
    /// Sets the JSON object by which [`Documents::visible_to`] filters it.
    pub fn metadata(self, metadata: Value) -> Self {
        Self { metadata, ..self }
    }
}

impl IntoFuture for NewText {
    type Output = Result<()>;
    type IntoFuture = BoxFuture<'static, Result<()>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { documents: Documents { store, writing, .. }, name, text, metadata } = self;
        Box::pin(async move {
            let _turn = writing.lock().await;
            let chunks = store.record(&name).await?.unwrap_or_default().chunks;
            let (record, own) = (Record { chunks, ..Record::default() }, store.clone());
            let batch = blocking(move || {
                let read =
                    store::check_name(&name).and_then(|()| Format::Markdown.read(text.as_bytes()));
                let chunks = read.and_then(|(outline, _)| chunk::chunks(&name, &outline.sections));
                let chunks = chunks.map_err(|cause| invalid(format!("{name}: {cause}")))?;
                own.replacement(&name, record, chunks, &store::fields(&name, metadata)?)
            });
            store.sweep(store.write(batch.await?).await?).await
        })
    }
}
