//! Generates text, and streams it.

use cantus_core::{
    Spec,
    model::{Delta, Deltas},
};
use llguidance::toktrie::TokenizerEnv;

use super::{Chat, schema};
use crate::{
    error::Error,
    inference::{DecodeStep, InferenceSession},
};

/// Why a text ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    Marker(&'static str),
    Finished,
    OutOfTokens,
}

impl Chat {
    /// Extends `tokens` with an answer, until it ends or the marker `opener` comes. With `output`,
    /// the answer is JSON of that schema.
    pub(super) fn generate_answer(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        output: Option<&Spec>,
        opener: Option<&'static str>,
        deltas: &Deltas,
    ) -> Result<(String, Stop), Error> {
        let (mut text, mut detokenizer) = (String::new(), Detokenizer::default());
        let mut stream = |bytes: &[u8]| {
            if let Some(piece) = detokenizer.push(bytes) {
                text.push_str(&piece);
                deltas.send(Delta::Text(piece));
            }
        };
        let stop = match output {
            Some(output) => self.generate_json(session, tokens, output, &mut stream)?,
            None => self.generate_prose(session, tokens, opener, deltas, &mut stream)?,
        };
        Ok((text, stop))
    }

    fn generate_json(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        output: &Spec,
        stream: &mut dyn FnMut(&[u8]),
    ) -> Result<Stop, Error> {
        let lark = |enforce| format!("start: {}", schema::lark_of_answer(output, enforce));
        let mut grammar = self.schema_grammar(lark)?;
        loop {
            match session.decode_step(tokens, Some(&mut grammar))? {
                DecodeStep::Generated(count) => {
                    let new = &tokens[tokens.len() - count..];
                    new.iter().for_each(|&token| stream(self.vocabulary.bytes(token)));
                }
                DecodeStep::Finished => return Ok(Stop::Finished),
                DecodeStep::OutOfTokens => return Ok(Stop::OutOfTokens),
            }
        }
    }

    /// Thoughts that the model starts by itself go to `deltas`, and are no part of the answer.
    fn generate_prose(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        opener: Option<&'static str>,
        deltas: &Deltas,
        stream: &mut dyn FnMut(&[u8]),
    ) -> Result<Stop, Error> {
        let budget = Some(session.settings.thinking).filter(|&budget| budget > 0);
        // With thinking off, a marker that is no token of its own is ordinary text.
        let thoughts = self
            .thought_markers
            .filter(|it| budget.is_some() || self.vocabulary.token(it.open).is_some());
        let mut markers = Vec::from_iter(opener);
        if let Some(thoughts) = thoughts {
            markers.extend([thoughts.open, thoughts.close].iter().chain(thoughts.around_answer));
        }
        loop {
            match (self.generate_until(session, tokens, &markers, usize::MAX, stream)?, thoughts) {
                (Stop::Marker(marker), Some(thoughts)) if marker == thoughts.open => {
                    // A budget has been spent before the answer.
                    let left = budget.map_or(usize::MAX, |_| 0);
                    self.finish_thought(session, tokens, thoughts, left, deltas)?;
                }
                (Stop::Marker(marker), _) if Some(marker) != opener => {}
                (stop, _) => return Ok(stop),
            }
        }
    }

    /// Extends `tokens` by up to `limit`, until one of `markers` comes, and streams what is before.
    pub(super) fn generate_until(
        &self,
        session: &mut InferenceSession,
        tokens: &mut Vec<u32>,
        markers: &[&'static str],
        limit: usize,
        stream: &mut dyn FnMut(&[u8]),
    ) -> Result<Stop, Error> {
        // A marker that has a token counts only as that token, and never when it is spelled out.
        let markers: Vec<_> = markers.iter().map(|&it| (it, self.vocabulary.token(it))).collect();
        let spelled = || markers.iter().filter(|(_, token)| token.is_none()).map(|it| it.0);
        // The last bytes are held back while they may be the start of a marker.
        let (mut held, mut stop) = (Vec::new(), Stop::OutOfTokens);
        for _ in 0..limit {
            match session.decode_step(tokens, None)? {
                DecodeStep::Generated(_) => {}
                DecodeStep::Finished => {
                    stop = Stop::Finished;
                    break;
                }
                DecodeStep::OutOfTokens => break,
            }
            let token = tokens[tokens.len() - 1];
            if let Some(&(marker, _)) = markers.iter().find(|(_, it)| *it == Some(token)) {
                stop = Stop::Marker(marker);
                break;
            }
            held.extend(self.vocabulary.bytes(token));
            let starts_marker = |at: usize, marker: &str| {
                held[at..].iter().zip(marker.bytes()).all(|(a, b)| *a == b)
            };
            let found = (0..held.len())
                .find_map(|at| Some((at, spelled().find(|marker| starts_marker(at, marker))?)));
            let rest = held.split_off(found.map_or(held.len(), |(at, _)| at));
            stream(&std::mem::replace(&mut held, rest));
            if let Some((_, marker)) = found.filter(|(_, marker)| held.len() >= marker.len()) {
                // The last token may run past the marker. That part is left for the model to repeat.
                let (bytes, extra) = (self.vocabulary.bytes(token), held.len() - marker.len());
                if extra > 0 {
                    tokens.pop();
                    tokens.extend(self.vocabulary.tokenize_bytes(&bytes[..bytes.len() - extra]));
                }
                return Ok(Stop::Marker(marker));
            }
        }
        stream(&held);
        Ok(stop)
    }
}

/// Joins tokens' bytes into whole characters, with no space at either end of the text.
#[derive(Clone, Default)]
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
