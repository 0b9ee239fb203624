//! Inference on a loaded model: prefill, decoding, the prefix cache, and passes that requests share.

mod batcher;
mod decode;
mod prefix_cache;
mod sampler;
mod saved_prompts;
mod session;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use self::{batcher::Batcher, prefix_cache::PrefixCache, saved_prompts::SavedPrompts};
pub(crate) use self::{
    decode::DecodeStep,
    session::{InferenceSession, log_prob},
    vocabulary::Vocabulary,
};
use crate::{error::Error, kernel::Cpu, settings::LoadSettings, weights::Weights};

pub(crate) struct LoadedModel {
    pub(crate) weights: Arc<Weights>,
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) context: usize,
    /// The threads that compute.
    pool: Arc<ThreadPool>,
    batcher: Batcher,
    prefix_cache: Mutex<PrefixCache>,
    saved_prompts: Option<SavedPrompts>,
}

impl LoadedModel {
    pub(crate) fn load(settings: &LoadSettings) -> Result<Self, Error> {
        let pool = ThreadPoolBuilder::new()
            .num_threads(settings.threads)
            .thread_name(|index| format!("cantus-local-{index}"));
        let (pool, span) =
            (Arc::new(pool.build().map_err(Error::internal)?), tracing::Span::current());
        let cache = settings.cache.clone().unwrap_or_else(cantus_hub::derived_cache);
        let load = || Weights::load(&settings.location, settings.quantization, &cache);
        let weights = Arc::new(pool.install(|| span.in_scope(load))?);
        let cpu = Cpu::fastest();
        tracing::debug!(model = %settings.location, kernels = ?cpu, "loaded");
        Ok(Self {
            vocabulary: pool.install(|| Vocabulary::new(&weights))?,
            context: weights.config().context.min(settings.context),
            batcher: Batcher::start(cpu, weights.clone(), pool.clone())?,
            prefix_cache: Mutex::default(),
            saved_prompts: settings.saves_prompts.then(|| SavedPrompts::new(cache, weights.id())),
            weights,
            pool,
        })
    }

    fn prefix_cache(&self) -> MutexGuard<'_, PrefixCache> {
        self.prefix_cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
