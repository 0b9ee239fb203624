//! Decoding, free or constrained by a grammar.

use llguidance::Matcher;

use super::InferenceSession;
use crate::error::{Error, first_line};

/// The result of one decoding step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecodeStep {
    /// This many tokens were appended.
    Generated(usize),
    /// The turn or the grammar is complete.
    Finished,
    /// The context is full, or the reply has reached its token limit.
    OutOfTokens,
}

impl InferenceSession<'_> {
    /// Appends one sampled token to `tokens`, or else all the tokens that `grammar` forces.
    pub(crate) fn decode_step(
        &mut self,
        tokens: &mut Vec<u32>,
        mut grammar: Option<&mut Matcher>,
    ) -> Result<DecodeStep, Error> {
        let failed = |error| Error::Internal(format!("grammar: {}", first_line(error)));
        let room = self.model.context.saturating_sub(tokens.len());
        let room = room.min(self.settings.token_limit().saturating_sub(self.generated));
        let mut mask = None;
        if let Some(grammar) = &mut grammar {
            if let Some(error) = grammar.get_error() {
                return Err(failed(error));
            } else if grammar.is_stopped() {
                return Ok(DecodeStep::Finished);
            }
            // Forced tokens need no logits, so they join the next forward pass as one batch.
            let forced = grammar.consume_ff_tokens();
            if !forced.is_empty() {
                return Ok(if forced.len() > room {
                    DecodeStep::OutOfTokens
                } else {
                    self.push(tokens, &forced)
                });
            }
            mask = Some(grammar.compute_mask_or_eos().map_err(|error| failed(error.to_string()))?);
        }
        if room == 0 {
            return Ok(DecodeStep::OutOfTokens);
        }

        let logits =
            self.speculative_logits(tokens, self.settings.draft_tokens.min(room - 1))?.to_vec();
        let filter = self.next_filter.take();
        let allowed = |token| {
            mask.as_ref().is_none_or(|mask| mask.is_allowed(token))
                && filter.is_none_or(|passes| passes(self.model.vocabulary.bytes(token)))
        };
        let token = self.sampler.pick(&logits, allowed);
        let token =
            token.ok_or_else(|| Error::Invalid("the weights give no finite logits".into()))?;
        if self.model.vocabulary.ends_turn(token) {
            return Ok(DecodeStep::Finished);
        }
        if let Some(grammar) = grammar {
            grammar.consume_token(token).map_err(|error| failed(error.to_string()))?;
        }
        Ok(self.push(tokens, &[token]))
    }

    fn push(&mut self, tokens: &mut Vec<u32>, more: &[u32]) -> DecodeStep {
        tokens.extend(more);
        self.generated += more.len();
        DecodeStep::Generated(more.len())
    }
}
