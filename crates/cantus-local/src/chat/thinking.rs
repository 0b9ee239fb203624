//! Lets a model think before it replies, within a budget.

use cantus_core::model::{Delta, Deltas};

use super::{
    Chat,
    text::{Detokenizer, Stop},
};
use crate::{
    error::Error,
    inference::{InferenceSession, Vocabulary},
};

/// The markers around a model's thoughts.
#[derive(Clone, Copy)]
pub(super) struct ThoughtMarkers {
    pub(super) open: &'static str,
    pub(super) close: &'static str,
    /// Those that it puts around the answer that follows.
    pub(super) around_answer: &'static [&'static str],
    /// Whether the template knows them. A model can have the tokens, and no training in their use.
    pub(super) are_in_template: bool,
}

impl ThoughtMarkers {
    /// Those of a model with this template and vocabulary, if it can think.
    pub(super) fn detect(template: &str, vocabulary: &Vocabulary) -> Option<Self> {
        const RESPONSE: [&str; 2] = ["<response>", "</response>"];
        let (open, close) = [("<think>", "</think>"), ("[THINK]", "[/THINK]")]
            .into_iter()
            .find(|(open, _)| template.contains(open) || vocabulary.token(open).is_some())?;
        let around_answer = if template.contains(RESPONSE[0]) { &RESPONSE[..] } else { &[] };
        Some(Self { open, close, around_answer, are_in_template: template.contains(open) })
    }
}

impl Chat {
    /// Extends a prompt with the model's thoughts, if thinking is on or the template starts it.
    pub(super) fn think(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        is_typed: bool,
        deltas: &Deltas,
    ) -> Result<(), Error> {
        let Some(markers) = self.thought_markers else { return Ok(()) };
        let open = self.vocabulary.encode(markers.open)?;
        let is_open = self.ends_with(tokens, &open);
        let budget = match (session.settings.thinking, is_open) {
            (0, false) => return Ok(()),
            // Thoughts that nobody asked for must not use up the room of a typed answer.
            (0, true) if !is_typed => usize::MAX,
            // The answer must fit too.
            (budget, _) => session.settings.max_tokens.map_or(budget, |most| budget.min(most / 2)),
        };
        tokens.extend(open.into_iter().filter(|_| !is_open));
        self.finish_thought(session, tokens, markers, budget, deltas)
    }

    /// Ends a thought that the template has started, so that a reply comes next.
    pub(super) fn skip_thought(&self, tokens: &mut Vec<u32>) -> Result<(), Error> {
        if let Some(ThoughtMarkers { open, close, .. }) = self.thought_markers
            && self.ends_with(tokens, &self.vocabulary.encode(open)?)
        {
            tokens.extend(self.vocabulary.encode(&format!("\n{close}\n\n"))?);
        }
        Ok(())
    }

    /// Whether `marker` is the last of `tokens`, but for white space.
    fn ends_with(&self, tokens: &[u32], marker: &[u32]) -> bool {
        let spaces = tokens.iter().rev().take_while(|&&token| self.vocabulary.is_space(token));
        tokens[..tokens.len() - spaces.count()].ends_with(marker)
    }

    /// Goes on with a thought until the model ends it, and after `budget` tokens ends it for it.
    pub(super) fn finish_thought(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        markers: ThoughtMarkers,
        budget: usize,
        deltas: &Deltas,
    ) -> Result<(), Error> {
        let mut detokenizer = Detokenizer::default();
        let mut stream = |bytes: &[u8]| {
            detokenizer.push(bytes).into_iter().for_each(|it| deltas.send(Delta::Reasoning(it)));
        };
        match self.generate_until(session, tokens, &[markers.close], budget, &mut stream)? {
            Stop::Marker(_) => {}
            Stop::Finished | Stop::OutOfTokens => {
                tokens.extend(self.vocabulary.encode_continuation("\n"));
                tokens.extend(self.vocabulary.encode(markers.close)?);
            }
        }
        // A grammar has no place for the line break that models put before their answer.
        let next = session.likeliest(tokens)?;
        tokens.extend(next.filter(|&token| self.vocabulary.is_space(token)));
        Ok(())
    }
}
