//! Searches an agent's knowledge, and fits what it finds into a budget of tokens.

use std::sync::Arc;

use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::{Knowledge, Passage, SEARCH, block};
use crate::{Context, Message, Role, Skill, Spec, memory::MemoryError, size};

/// A follow-up is searched for with so many of the questions before it.
const EARLIER_QUESTIONS: usize = 2;
/// A search asks for as many passages as would fill the budget if each took so many tokens.
const SHORT_PASSAGE: usize = 75;
const MAX_PASSAGES: usize = 1_000;
const NO_MATCH: &str = "No passage matches. Try other words, or another language.";

/// An agent's knowledge.
#[derive(Clone)]
pub(crate) struct Retrieval {
    pub(crate) sources: Vec<Arc<dyn Knowledge>>,
    pub(crate) tokens: usize,
}

impl Default for Retrieval {
    fn default() -> Self {
        Self { sources: Vec::new(), tokens: 1_500 }
    }
}

/// Among the values of a search's context: the last number that a passage has, and the most tokens
/// that a result can take uncut.
pub(crate) struct Room {
    pub(crate) last_number: u32,
    pub(crate) tokens: usize,
}

/// What to search for, given the `messages` that end on a question. "And how much is it?" means
/// something only with what came before it, and a new subject is best searched for alone.
pub(crate) fn queries(messages: &[Message]) -> Vec<String> {
    let asked = messages.iter().rev().filter(|message| message.role == Role::User);
    let asked = Vec::from_iter(asked.take(1 + EARLIER_QUESTIONS).map(Message::text));
    let mut queries = vec![asked.first().cloned().unwrap_or_default(), asked.join("\n")];
    queries.dedup();
    queries
}

impl Retrieval {
    /// The passages to show for `queries`, with their numbers.
    pub(crate) async fn find(
        &self,
        queries: &[String],
        room: &Room,
        context: &Context,
    ) -> Result<Vec<Passage>, MemoryError> {
        let tokens = self.tokens.min(room.tokens);
        let limit = tokens.div_ceil(SHORT_PASSAGE).min(MAX_PASSAGES);
        let searches = queries.iter().filter(|_| limit > 0).flat_map(|query| {
            self.sources.iter().map(move |source| source.passages(query, limit, context))
        });
        let rankings = try_join_all(Vec::from_iter(searches)).await?;
        Ok(fit(in_turns(rankings), tokens, room.last_number))
    }

    /// The skill with which the model searches, if there is anything to search.
    pub(crate) fn skill(&self) -> Option<Skill> {
        let retrieval = Some(self).filter(|it| !it.sources.is_empty())?.clone();
        let query = json!({"type": "string", "description": "What to look for, in words that the documents would use."});
        let schema =
            json!({"type": "object", "properties": {"query": query}, "required": ["query"]});
        let description = "Search the documents, when the sources shown do not hold the answer.";
        let search = move |arguments: Value, context: Context| {
            let retrieval = retrieval.clone();
            async move {
                let query = [arguments["query"].as_str().unwrap_or_default().to_owned()];
                let room = context.get::<Room>().map_err(|error| error.to_string())?;
                match retrieval.find(&query, room, &context).await {
                    Ok(found) if found.is_empty() => Ok(NO_MATCH.to_owned()),
                    Ok(found) => Ok(block::write(&found)),
                    Err(error) => Err(error.to_string()),
                }
            }
        };
        let skill = Skill::from_schema(Spec::new(SEARCH, description, schema), search);
        // One search at a time, so that each numbers its passages after those of the last.
        Some(skill.expect("its schema is a constant").idempotent().read_only().sequential())
    }
}

/// The best of each ranking, then the second best of each, and so on. Their scores do not compare.
fn in_turns(rankings: Vec<Vec<Passage>>) -> Vec<Passage> {
    let mut ranked = Vec::from_iter(rankings.into_iter().flat_map(|it| it.into_iter().enumerate()));
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, passage)| passage).collect()
}

/// Those of `ranked` whose block takes at most `tokens`. Only the best is cut to fit.
fn fit(ranked: Vec<Passage>, tokens: usize, last_number: u32) -> Vec<Passage> {
    let mut left = tokens.saturating_sub(size::of_text(&block::write(&[])));
    let mut shown: Vec<Passage> = Vec::new();
    for mut passage in ranked {
        passage.number = last_number.saturating_add(shown.len() as u32 + 1);
        let size = |passage: &Passage| size::of_text(&block::write_one(passage));
        if shown.is_empty() && size(&passage) > left {
            // The block drops them, so they would count against the frame.
            passage.text.retain(|character| character != '\r');
            let frame = size(&passage).saturating_sub(size::of_text(&passage.text));
            passage.text = size::cut(&passage.text, left.saturating_sub(frame + 1)).to_owned();
        }
        let is_new = !shown.iter().any(|earlier| earlier.text == passage.text);
        if let Some(rest) = left.checked_sub(size(&passage))
            && is_new
            && !passage.text.trim().is_empty()
        {
            left = rest;
            shown.push(passage);
        }
    }
    shown
}
