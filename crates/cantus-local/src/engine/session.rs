//! One request's use of the engine.
//!
//! Callers ask what follows a list of tokens. Which of them were read before, and which are read
//! ahead as a guess, is hidden here and never changes the answer.

use cantus_core::model::Usage;

use super::{Engine, prefixes, sampler::Sampler};
use crate::{
    error::Error,
    kernel::BATCH,
    network::{self, Sequence},
    settings::Generation,
};

/// The longest run of the last tokens that is looked for earlier in the text.
const MAX_MATCH: usize = 4;

pub(crate) struct Session<'a> {
    pub(super) engine: &'a mut Engine,
    pub(crate) settings: &'a Generation,
    pub(super) sampler: Sampler,
    is_cancelled: &'a dyn Fn() -> bool,
    sequence: Sequence,
    /// The logits after each of the sequence's last tokens.
    logits: Vec<Vec<f32>>,
    /// The tokens of the request's prompts that had to be read.
    read: usize,
    longest_prompt: usize,
    pub(super) written: usize,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        engine: &'a mut Engine,
        settings: &'a Generation,
        is_cancelled: &'a dyn Fn() -> bool,
    ) -> Self {
        Self {
            engine,
            settings,
            sampler: Sampler::new(settings),
            is_cancelled,
            sequence: Sequence::default(),
            logits: Vec::new(),
            read: 0,
            longest_prompt: 0,
            written: 0,
        }
    }

    /// Refuses a prompt of `tokens` tokens if it leaves no room for a reply.
    pub(crate) fn check_length(&self, tokens: usize) -> Result<(), Error> {
        let context = self.engine.context;
        if tokens < context { Ok(()) } else { Err(Error::TooLong { tokens, context }) }
    }

    /// Turns to a new `prompt`, of which the first `fixed` tokens are the same in other runs.
    pub(crate) fn open(&mut self, prompt: &[u32], fixed: usize) -> Result<(), Error> {
        self.check_length(prompt.len())?;
        if prompt.is_empty() {
            return Err(Error::Invalid("the chat template gives no text".into()));
        }
        self.engine.prefixes.keep(std::mem::take(&mut self.sequence));
        self.sequence = self.engine.prefixes.longest(prompt);
        self.logits.clear();
        let (fixed, mut unsaved) = (&prompt[..fixed], None);
        if let Some(folder) = &self.engine.saved_prompts
            && self.sequence.len() < fixed.len()
        {
            match prefixes::restore(fixed, &self.engine.weights, folder) {
                Some(sequence) => self.sequence = sequence,
                None => unsaved = Some(folder.clone()),
            }
        }
        self.read += prompt.len() - self.sequence.len();
        self.longest_prompt = self.longest_prompt.max(prompt.len());
        if let Some(folder) = unsaved {
            self.read_to(fixed, 0)?;
            self.engine.prefixes.save(&self.sequence, &self.engine.weights, &folder);
        }
        Ok(())
    }

    /// Makes the rest of the request draw its tokens at random, to get a different attempt.
    pub(crate) fn loosen(&mut self) {
        self.sampler.temperature = self.sampler.temperature.max(1.0);
    }

    /// The logits of the token after `tokens`.
    pub(crate) fn logits(&mut self, tokens: &[u32]) -> Result<&[f32], Error> {
        self.logits_drafting(tokens, 0)
    }

    /// Like `logits`, and reads up to `drafted` guesses at what follows in the same pass. A pass
    /// waits on memory, so a few more tokens cost it little, and each right guess saves a pass.
    pub(super) fn logits_drafting(
        &mut self,
        tokens: &[u32],
        drafted: usize,
    ) -> Result<&[f32], Error> {
        self.check_cancelled()?;
        let is_held = self.sequence.tokens.starts_with(tokens)
            && self.sequence.len() - tokens.len() < self.logits.len();
        if !is_held {
            let draft = draft(tokens, drafted.min(BATCH - 1));
            self.read_to(&[tokens, draft].concat(), draft.len() + 1)?;
        }
        Ok(&self.logits[self.logits.len() - 1 - (self.sequence.len() - tokens.len())])
    }

    /// The log of the chance that `ending` follows `tokens`.
    pub(crate) fn score(&mut self, tokens: &[u32], ending: &[u32]) -> Result<f32, Error> {
        let whole = [tokens, ending].concat();
        let (mut score, last) = (0.0, whole.len() - 1);
        if (2..=BATCH).contains(&ending.len()) {
            self.read_to(&whole[..last], ending.len())?;
        }
        for (at, &token) in (tokens.len()..).zip(ending) {
            score += log_chance(self.logits(&whole[..at])?, token);
        }
        Ok(score)
    }

    /// Makes the sequence `tokens`, with the logits after the last `wanted` of them.
    pub(crate) fn read_to(&mut self, tokens: &[u32], wanted: usize) -> Result<(), Error> {
        self.logits.clear();
        self.sequence.truncate(self.sequence.shared_with(tokens).min(tokens.len() - wanted));
        while self.sequence.len() < tokens.len() {
            self.check_cancelled()?;
            // Even batches, since a small last one would cost a whole read of the weights.
            let rest = &tokens[self.sequence.len()..];
            let (batch, later) = rest.split_at(rest.len() / rest.len().div_ceil(BATCH));
            let Engine { cpu, weights, .. } = &*self.engine;
            let wanted = wanted.saturating_sub(later.len());
            self.logits.extend(network::forward(*cpu, weights, &mut self.sequence, batch, wanted));
        }
        Ok(())
    }

    fn check_cancelled(&self) -> Result<(), Error> {
        if (self.is_cancelled)() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// A request may take several prompts; its input is the longest of them, or all that was read.
    pub(crate) fn usage(&self) -> Usage {
        let input = self.longest_prompt.max(self.read);
        Usage::new(input as u64, (input - self.read) as u64, self.written as u64)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.engine.prefixes.keep(std::mem::take(&mut self.sequence));
        }
    }
}

pub(crate) fn log_chance(logits: &[f32], token: u32) -> f32 {
    let chosen = logits[token as usize];
    -logits.iter().map(|logit| crate::kernel::math::exp(logit - chosen)).sum::<f32>().ln()
}

/// What followed the last tokens when they came before: answers and arguments mostly quote.
fn draft(tokens: &[u32], limit: usize) -> &[u32] {
    let matched = |end: usize| {
        let pairs = tokens[..end].iter().rev().zip(tokens.iter().rev());
        pairs.take(MAX_MATCH).take_while(|(a, b)| a == b).count()
    };
    let Some((length, end)) = (1..tokens.len()).map(|end| (matched(end), end)).max() else {
        return &[];
    };
    // A longer match is a safer bet.
    &tokens[end..tokens.len().min(end + limit * length / MAX_MATCH)]
}
