//! Inference on a loaded model, one request at a time: prefill, decoding and the prefix cache.

mod decode;
mod prefix_cache;
mod sampler;
mod session;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::{path::PathBuf, sync::Arc};

use self::prefix_cache::PrefixCache;
pub(crate) use self::{
    decode::DecodeStep,
    session::{InferenceSession, log_prob},
    vocabulary::Vocabulary,
};
use crate::{error::Error, kernel::Cpu, settings::LoadSettings, weights::Weights};

pub(crate) struct LoadedModel {
    cpu: Cpu,
    pub(crate) weights: Weights,
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) context: usize,
    prefix_cache: PrefixCache,
    prompt_cache_dir: Option<PathBuf>,
}

impl LoadedModel {
    pub(crate) fn load(settings: &LoadSettings) -> Result<Self, Error> {
        let cache = settings.cache.clone().unwrap_or_else(cantus_hub::derived_cache);
        let weights = Weights::load(&settings.location, settings.quantization, &cache)?;
        let cpu = Cpu::fastest();
        tracing::debug!(model = %settings.location, kernels = ?cpu, "loaded");
        Ok(Self {
            cpu,
            vocabulary: Vocabulary::new(&weights)?,
            context: weights.config().context.min(settings.context),
            weights,
            prefix_cache: PrefixCache::default(),
            prompt_cache_dir: settings.saves_prompts.then_some(cache),
        })
    }
}
