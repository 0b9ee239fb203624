//! A loaded model, which serves one request at a time.

mod generate;
mod prefixes;
mod sampler;
mod session;
#[cfg(test)]
mod tests;
mod vocabulary;

use std::{path::PathBuf, sync::Arc};

use self::prefixes::Prefixes;
pub(crate) use self::{
    generate::Step,
    session::{Session, log_chance},
    vocabulary::Vocabulary,
};
use crate::{error::Error, kernel::Cpu, settings::Loading, weights::Weights};

pub(crate) struct Engine {
    cpu: Cpu,
    pub(crate) weights: Weights,
    pub(crate) vocabulary: Arc<Vocabulary>,
    pub(crate) context: usize,
    prefixes: Prefixes,
    saved_prompts: Option<PathBuf>,
}

impl Engine {
    pub(crate) fn load(settings: &Loading) -> Result<Self, Error> {
        let cache = settings.cache.clone().unwrap_or_else(cantus_hub::derived_cache);
        let weights = Weights::load(&settings.origin, settings.quantization, &cache)?;
        let cpu = Cpu::fastest();
        tracing::debug!(model = %settings.origin, kernels = ?cpu, "loaded");
        Ok(Self {
            cpu,
            vocabulary: Vocabulary::new(&weights)?,
            context: weights.config().context.min(settings.context),
            weights,
            prefixes: Prefixes::default(),
            saved_prompts: settings.saves_prompts.then_some(cache),
        })
    }
}
