//! Models that run in this process: sentence embedders, and cross-encoders that rerank.

mod bert;
mod embedder;
mod family;
mod files;
mod matrix;
mod pooling;
mod reranker;
mod rows;

use std::{
    fmt,
    sync::{Arc, Mutex},
};

use cantus_core::memory::{MemoryError, MemoryErrorKind};
use cantus_hub::Source;

pub use self::{embedder::Embedder, reranker::Reranker};
use crate::{BoxError, Result, tasks::blocking, unpoisoned};

/// A model that is downloaded and loaded when it is first used. Clones share it.
struct LazyModel<M> {
    name: String,
    source: Source,
    load: fn(&Source) -> Result<M, BoxError>,
    loaded: Arc<Mutex<Option<Arc<M>>>>,
}

impl<M: Send + Sync + 'static> LazyModel<M> {
    fn from_hub(id: String, load: fn(&Source) -> Result<M, BoxError>) -> Self {
        Self { source: Source::hub(&id), name: id, load, loaded: Arc::default() }
    }

    fn from_dir(path: std::path::PathBuf, load: fn(&Source) -> Result<M, BoxError>) -> Self {
        let path = path.canonicalize().unwrap_or(path);
        let name = path.display().to_string();
        Self { name, source: Source::dir(path), load, loaded: Arc::default() }
    }

    /// Does `work` off the runtime. A load that failed is tried again the next time.
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&M) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T> {
        let lazy = self.clone();
        blocking(move || {
            lazy.get().and_then(|model| work(&model)).map_err(|error| {
                let message = format!("`{}`: {error}", lazy.name);
                MemoryError::new(MemoryErrorKind::Model, message).with_source(error)
            })
        })
        .await
    }

    fn get(&self) -> Result<Arc<M>, BoxError> {
        let mut loaded = unpoisoned(self.loaded.lock());
        match &*loaded {
            Some(model) => Ok(model.clone()),
            None => Ok(loaded.insert(Arc::new((self.load)(&self.source)?)).clone()),
        }
    }
}

impl<M> Clone for LazyModel<M> {
    fn clone(&self) -> Self {
        let Self { name, source, load, loaded } = self;
        Self { name: name.clone(), source: source.clone(), load: *load, loaded: loaded.clone() }
    }
}

impl<M> fmt::Debug for LazyModel<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
