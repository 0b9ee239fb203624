//! One request's use of a loaded model.
//!
//! Callers ask for the logits after a list of tokens. Prefix caching and speculative decoding are
//! hidden here, and never change the result.

use cantus_core::model::Usage;

use super::{
    LoadedModel,
    batcher::Seat,
    sampler::{Sampler, likeliest},
};
use crate::{error::Error, kernel::BATCH, network::KvCache, settings::GenerationSettings};

/// The longest n-gram that [`lookup_draft`] searches for earlier in the text.
const MAX_NGRAM: usize = 4;

pub(crate) struct InferenceSession<'a> {
    pub(super) model: &'a LoadedModel,
    seat: Seat,
    pub(crate) settings: &'a GenerationSettings,
    pub(super) sampler: Sampler,
    is_cancelled: &'a dyn Fn() -> bool,
    kv_cache: KvCache,
    /// The logits after each of the last tokens in the KV cache.
    logits: Vec<Vec<f32>>,
    /// How many tokens of the request's prompts missed the prefix cache.
    prefilled: usize,
    longest_prompt: usize,
    pub(super) generated: usize,
    /// What the bytes of the next token that is sampled must pass.
    pub(super) next_filter: Option<fn(&[u8]) -> bool>,
}

impl<'a> InferenceSession<'a> {
    pub(crate) fn new(
        model: &'a LoadedModel,
        settings: &'a GenerationSettings,
        is_cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            model,
            seat: model.batcher.seat(),
            settings,
            sampler: Sampler::new(settings),
            is_cancelled,
            kv_cache: KvCache::default(),
            logits: Vec::new(),
            prefilled: 0,
            longest_prompt: 0,
            generated: 0,
            next_filter: None,
        }
    }

    /// Refuses a prompt of `tokens` tokens if it leaves no room for a reply.
    pub(crate) fn check_length(&self, tokens: usize) -> Result<(), Error> {
        let context = self.model.context;
        if tokens < context { Ok(()) } else { Err(Error::TooLong { tokens, context }) }
    }

    /// Switches to `prompt`, reusing its longest cached prefix. Its first `fixed` tokens are the
    /// same in other runs, so their KV cache is saved to disk and restored from it.
    pub(crate) fn set_prompt(&mut self, prompt: &[u32], fixed: usize) -> Result<(), Error> {
        self.check_length(prompt.len())?;
        if prompt.is_empty() {
            return Err(Error::Invalid("the chat template gives no text".into()));
        }
        let model = self.model;
        model.prefix_cache().insert(std::mem::take(&mut self.kv_cache));
        self.kv_cache = model.prefix_cache().longest_prefix(prompt);
        self.logits.clear();
        let (fixed, mut unsaved) = (&prompt[..fixed], None);
        if let Some(saved) =
            model.saved_prompts.as_ref().filter(|_| self.kv_cache.len() < fixed.len())
        {
            match model.pool.install(|| saved.restore(fixed)) {
                Some(kv_cache) => self.kv_cache = kv_cache,
                None => unsaved = Some(saved),
            }
        }
        self.prefilled += prompt.len() - self.kv_cache.len();
        self.longest_prompt = self.longest_prompt.max(prompt.len());
        if let Some(saved) = unsaved {
            self.prefill(fixed, 0)?;
            saved.save(&self.kv_cache, &model.pool);
        }
        Ok(())
    }

    /// Samples the rest of the request at a temperature of at least 1, so that a retry differs.
    pub(crate) fn raise_temperature(&mut self) {
        self.sampler.temperature = self.sampler.temperature.max(1.0);
    }

    /// Samples the next token only from those whose bytes pass `filter`.
    pub(crate) fn restrict_next(&mut self, filter: fn(&[u8]) -> bool) {
        self.next_filter = Some(filter);
    }

    /// The logits of the token after `tokens`.
    pub(crate) fn logits(&mut self, tokens: &[u32]) -> Result<&[f32], Error> {
        self.speculative_logits(tokens, 0)
    }

    /// The likeliest token after `tokens`.
    pub(crate) fn likeliest(&mut self, tokens: &[u32]) -> Result<Option<u32>, Error> {
        Ok(likeliest(self.logits(tokens)?, |_| true))
    }

    /// Like `logits`, but also runs up to `max_draft` draft tokens in the same pass. A pass is
    /// bound by memory bandwidth, so they cost little, and each one that proves right saves a pass.
    pub(super) fn speculative_logits(
        &mut self,
        tokens: &[u32],
        max_draft: usize,
    ) -> Result<&[f32], Error> {
        self.check_cancelled()?;
        let is_cached = self.kv_cache.tokens.starts_with(tokens)
            && self.kv_cache.len() - tokens.len() < self.logits.len();
        if !is_cached {
            let draft = lookup_draft(tokens, max_draft.min(BATCH - 1));
            self.prefill(&[tokens, draft].concat(), draft.len() + 1)?;
        }
        Ok(&self.logits[self.logits.len() - 1 - (self.kv_cache.len() - tokens.len())])
    }

    /// The log-probability that `continuation` follows `tokens`.
    pub(crate) fn continuation_log_prob(
        &mut self,
        tokens: &[u32],
        continuation: &[u32],
    ) -> Result<f32, Error> {
        let whole = [tokens, continuation].concat();
        let (mut score, last) = (0.0, whole.len() - 1);
        if (2..=BATCH).contains(&continuation.len()) {
            self.prefill(&whole[..last], continuation.len())?;
        }
        for (at, &token) in (tokens.len()..).zip(continuation) {
            score += log_prob(self.logits(&whole[..at])?, token);
        }
        Ok(score)
    }

    /// Makes the KV cache hold exactly `tokens`, and keeps the logits after the last `wanted` of
    /// them.
    pub(crate) fn prefill(&mut self, tokens: &[u32], wanted: usize) -> Result<(), Error> {
        self.logits.clear();
        self.kv_cache.truncate(self.kv_cache.common_prefix_len(tokens).min(tokens.len() - wanted));
        while self.kv_cache.len() < tokens.len() {
            self.check_cancelled()?;
            let rest = &tokens[self.kv_cache.len()..];
            self.logits.extend(self.seat.advance(&mut self.kv_cache, rest, wanted)?);
        }
        Ok(())
    }

    fn check_cancelled(&self) -> Result<(), Error> {
        if (self.is_cancelled)() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// A request may use several prompts. Its input is the longest of them, or the number of tokens
    /// prefilled if that is more.
    pub(crate) fn usage(&self) -> Usage {
        let input = self.longest_prompt.max(self.prefilled);
        Usage::new(input as u64, (input - self.prefilled) as u64, self.generated as u64)
    }
}

impl Drop for InferenceSession<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.model.prefix_cache().insert(std::mem::take(&mut self.kv_cache));
        }
    }
}

pub(crate) fn log_prob(logits: &[f32], token: u32) -> f32 {
    let chosen = logits[token as usize];
    -logits.iter().map(|logit| crate::kernel::math::exp(logit - chosen)).sum::<f32>().ln()
}

/// Prompt-lookup drafting: the tokens that followed the last n-gram where it came before. It works
/// because answers and arguments mostly quote the prompt.
fn lookup_draft(tokens: &[u32], limit: usize) -> &[u32] {
    let matched = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs.take(MAX_NGRAM).take_while(|(a, b)| a == b).count()
    };
    let Some((length, end)) = (1..tokens.len()).map(|end| (matched(end), end)).max() else {
        return &[];
    };
    // A longer match is likelier to continue, so it gets a longer draft.
    &tokens[end..tokens.len().min(end + limit * length / MAX_NGRAM)]
}
