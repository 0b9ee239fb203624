//! Generates text, and streams it.

use cantus_core::{
    Spec,
    model::{Delta, Deltas},
};

use super::{Chat, schema};
use crate::{
    error::Error,
    inference::{DecodeStep, InferenceSession},
};

const THINK: [&str; 2] = ["<think>", "</think>"];

impl Chat {
    /// Extends `tokens` until the turn ends, the token limit is reached, or the token `until` is
    /// generated, which gives [`DecodeStep::Generated`]. With `output`, the text is JSON of that
    /// schema.
    pub(super) fn generate_text(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        output: Option<&Spec>,
        until: Option<u32>,
        deltas: &Deltas,
    ) -> Result<(String, DecodeStep), Error> {
        let lark = |output: &Spec, enforce| {
            format!("start: {}", schema::lark(&output.args_schema, enforce))
        };
        let mut grammar = output
            .map(|output| self.schema_grammar(|enforce| lark(output, enforce)))
            .transpose()?;
        let [think, answer] = THINK.map(|marker| self.vocabulary.token(marker));
        // Some templates end the prompt with `<think>`.
        let last =
            tokens.iter().rev().find(|&&token| !self.vocabulary.decode(&[token]).trim().is_empty());
        let mut is_thinking = grammar.is_none() && think.is_some() && last.copied() == think;
        let (mut text, mut detokenizer) = (String::new(), Detokenizer::default());
        loop {
            let step = session.decode_step(tokens, grammar.as_mut())?;
            let DecodeStep::Generated(count) = step else { return Ok((text, step)) };
            for &token in &tokens[tokens.len() - count..] {
                if grammar.is_none() && Some(token) == until && !is_thinking {
                    return Ok((text, step));
                } else if grammar.is_none() && [think, answer].contains(&Some(token)) {
                    (is_thinking, detokenizer) = (Some(token) == think, Detokenizer::default());
                } else if let Some(piece) = detokenizer.push(self.vocabulary.bytes(token)) {
                    if is_thinking {
                        deltas.send(Delta::Reasoning(piece));
                    } else {
                        text.push_str(&piece);
                        deltas.send(Delta::Text(piece));
                    }
                }
            }
        }
    }
}

/// Joins tokens' bytes into whole characters, with no space at either end of the text.
#[derive(Default)]
pub(super) struct Detokenizer {
    pending: Vec<u8>,
    has_begun: bool,
}

impl Detokenizer {
    pub(super) fn push(&mut self, bytes: &[u8]) -> Option<String> {
        self.pending.extend(bytes);
        let last = self.pending.utf8_chunks().last()?.invalid();
        let is_unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let unfinished =
            self.pending.split_off(self.pending.len() - if is_unfinished { last.len() } else { 0 });
        let text = String::from_utf8_lossy(&self.pending).into_owned();
        let text = if self.has_begun { &text } else { text.trim_start() };
        let (piece, space) = text.split_at(text.trim_end().len());
        self.pending = [space.as_bytes(), &unfinished].concat();
        self.has_begun |= !piece.is_empty();
        (!piece.is_empty()).then(|| piece.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::Detokenizer;

    #[test]
    fn any_split_of_the_bytes_streams_the_trimmed_text() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let text: String =
                (0..12).filter_map(|_| rng.choice([' ', '\n', 'a', 'é', '書', '🦀'])).collect();
            let mut detokenizer = Detokenizer::default();
            let pieces =
                text.as_bytes().chunks(rng.usize(1..5)).filter_map(|bytes| detokenizer.push(bytes));
            assert_eq!(pieces.collect::<String>(), text.trim());
        }
    }
}
