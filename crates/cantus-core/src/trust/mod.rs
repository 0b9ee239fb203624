//! Traces the values in a call's arguments to the texts that the model was given.

mod claims;
mod dates;
mod numbers;
#[cfg(test)]
mod tests;
mod wording;

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::claims::{Claim, MAX_CLAIMS, claims};
use self::wording::{Detail, Wording};
use crate::{
    Access, Call, CallResult, Message, Part, Role, Spec,
    event::{Origin, Source},
    json::{is_default, json_value, plain_text},
    knowledge::{self, Passage, block},
    model::Request,
    selection,
};

/// All that a model had been told when it wrote a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// Its own, and then those of the agents that it works for.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) transcripts: Vec<Transcript>,
    /// The skills whose untrusted text has reached it.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) untrusted: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Transcript {
    pub(crate) system: Arc<str>,
    pub(crate) messages: Arc<Vec<Message>>,
    /// Whether a model wrote the user's part, which then vouches for nothing.
    pub(crate) is_delegated: bool,
}

/// A text that may state a value.
struct Witness {
    rank: Rank,
    origin: Origin,
    text: String,
    /// For a result, the arguments of its call. To repeat them is not to state them.
    sent: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    User,
    System,
    Result,
    Recalled,
    Untrusted,
    /// Last, so that a lookup does not hide that a value came from untrusted text.
    Confirmed,
}

impl Evidence {
    /// Whether the values in a call to this skill are traced.
    pub(crate) fn is_needed_for(&self, skill: &Spec) -> bool {
        skill.access == Access::Effect || self.distrusts(skill)
    }

    /// Whether untrusted text makes a call to this skill wait for approval.
    pub(crate) fn distrusts(&self, skill: &Spec) -> bool {
        !self.untrusted.is_empty() && skill.access != Access::ReadOnly
    }

    /// Where each of `claims` came from.
    pub(crate) fn trace(&self, claims: Vec<Claim>) -> Vec<Source> {
        let witnesses = self.witnesses();
        let read = |text| LazyCell::new(move || Wording::new(text));
        let wordings = Vec::from_iter(
            witnesses.iter().map(|it| (read(it.text.as_str()), it.sent.as_deref().map(read))),
        );
        let days =
            LazyCell::new(|| HashSet::from_iter(wordings.iter().flat_map(|(text, _)| text.days())));
        let first_to_state = |detail: &Detail| {
            let days = if detail.is_date() { &*days } else { &HashSet::new() };
            let states = |wording: &Wording| wording.states(detail, days);
            let found = wordings.iter().position(|(text, sent)| {
                states(text) && !sent.as_ref().is_some_and(|sent| states(sent))
            });
            found.unwrap_or(usize::MAX)
        };
        let source = |Claim { path, value }| {
            let weakest = Detail::of(&value).iter().map(first_to_state).max();
            let origin = weakest.and_then(|at| witnesses.get(at)).map(|it| it.origin.clone());
            Source { path, value, origin: origin.unwrap_or(Origin::Model) }
        };
        claims.into_iter().map(source).collect()
    }

    /// The most trusted come first, and among equals the latest.
    fn witnesses(&self) -> Vec<Witness> {
        let mut witnesses = Vec::new();
        for Transcript { system, messages, is_delegated } in &self.transcripts {
            witnesses.push(Witness::new(Rank::System, Origin::System, system.to_string()));
            for (at, message) in messages.iter().enumerate().rev() {
                if message.role == Role::User && !is_delegated {
                    witnesses.push(Witness::new(
                        Rank::User,
                        Origin::User,
                        unescaped(&with_text_files(&message.parts)),
                    ));
                }
                witnesses.extend(self.recalled(message));
                witnesses.extend(block::with_question(message).map(of_passage));
                let calls = messages[..at].last().into_iter().flat_map(Message::calls);
                let results = calls.zip(message.results());
                witnesses.extend(results.flat_map(|(call, result)| of_result(call, result)));
            }
        }
        witnesses.sort_by_key(|witness| witness.rank);
        witnesses
    }

    fn recalled(&self, message: &Message) -> Option<Witness> {
        let [Part::Recalled(block), rest @ ..] = &message.parts[..] else { return None };
        let block = Some(block).filter(|it| block::read(it).is_empty())?;
        let notes = block.lines().filter(|line| line.starts_with('"')).map(unescaped).collect();
        // A summary is a message by itself, and may retell what was untrusted.
        Some(match self.untrusted.first().filter(|_| rest.is_empty()) {
            Some(skill) => Witness::new(Rank::Untrusted, Origin::Untrusted(skill.clone()), notes),
            None => Witness::new(Rank::Recalled, Origin::Recalled, notes),
        })
    }

    /// Drops the binary files and opaque parts, which state nothing that can be traced.
    pub(crate) fn keep_text(&mut self) {
        fn keep(parts: &mut Vec<Part>) {
            parts.retain_mut(|part| {
                if let Part::Result(result) = part {
                    keep(&mut result.parts);
                }
                matches!(part, Part::Attachment(file) if file.is_text())
                    || !part.is_file() && !matches!(part, Part::Opaque(_))
            });
        }
        for Transcript { messages, .. } in &mut self.transcripts {
            Arc::make_mut(messages).iter_mut().for_each(|message| keep(&mut message.parts));
        }
    }
}

impl Request {
    /// Whether the conversation states a string or a number, as the check on effects would find.
    #[doc(hidden)]
    pub fn states(&self, value: &Value) -> bool {
        let (system, messages) = (self.system.clone(), self.messages.clone());
        let transcripts = vec![Transcript { system, messages, is_delegated: false }];
        let claim = Claim { path: String::new(), value: value.clone() };
        let sources = Evidence { transcripts, ..Evidence::default() }.trace(vec![claim]);
        sources.iter().all(|source| source.origin != Origin::Model)
    }
}

impl Witness {
    fn new(rank: Rank, origin: Origin, text: String) -> Self {
        Self { rank, origin, text, sent: None }
    }
}

fn of_passage(passage: Passage) -> Witness {
    let (rank, origin) = from_skill(knowledge::SEARCH, passage.untrusted);
    let named = [passage.document].into_iter().chain(passage.headings);
    Witness::new(rank, origin, Vec::from_iter(named.chain([passage.text])).join(BETWEEN))
}

fn from_skill(skill: &str, is_untrusted: bool) -> (Rank, Origin) {
    match is_untrusted {
        true => (Rank::Untrusted, Origin::Untrusted(skill.to_owned())),
        false => (Rank::Result, Origin::Result(skill.to_owned())),
    }
}

fn with_text_files(parts: &[Part]) -> String {
    let files = parts.iter().filter_map(|part| {
        let Part::Attachment(file) = part else { return None };
        file.text()
    });
    files.fold(Part::text_of(parts), |text, file| text + "\n" + &file)
}

fn of_result(call: &Call, result: &CallResult) -> Vec<Witness> {
    // The loop's own words quote the model.
    if !result.is_from_skill() {
        return Vec::new();
    }
    let (arguments, given) = (json_value(&call.arguments), with_text_files(&result.parts));
    // Passages do not echo the query, and their numbers and lines state nothing.
    if result.name == knowledge::SEARCH
        && let passages @ [_, ..] = &block::read(&given)[..]
    {
        return passages.iter().cloned().map(of_passage).collect();
    }
    let called = arguments["name"].as_str().filter(|_| call.name == selection::CALL);
    let (rank, origin) = from_skill(called.unwrap_or(&result.name), result.untrusted);
    let (text, sent) = (unescaped(&given), Some(unescaped(&call.arguments)));
    let mut witnesses = vec![Witness { rank, origin: origin.clone(), text, sent }];
    // A record that has what was asked for as a whole field confirms it. A sentence may deny it.
    let (asked, record) = (HashSet::from_iter(leaves(&arguments)), json_value(&given));
    if result.failure.is_none() && has_news(&record, &asked) {
        let confirmed = Vec::from_iter(leaves(&record).into_iter().filter(|it| asked.contains(it)));
        witnesses.push(Witness::new(Rank::Confirmed, origin, confirmed.join(BETWEEN)));
    }
    witnesses
}

/// Whether `value` holds more than what was `asked`, as the record of an empty search does not.
fn has_news(value: &Value, asked: &HashSet<String>) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(_) | Value::String(_) => {
            let text = plain_text(value);
            !["", "0"].contains(&&*text) && !asked.contains(&text)
        }
        Value::Array(items) => items.iter().any(|item| has_news(item, asked)),
        Value::Object(fields) => fields.values().any(|field| has_news(field, asked)),
    }
}

/// No phrase, number or date runs across this.
const BETWEEN: &str = " | ";

/// The keys, strings and numbers in `text` if it is JSON, and otherwise all of it.
fn unescaped(text: &str) -> String {
    let values = serde_json::Deserializer::from_str(text).into_iter();
    match values.collect::<Result<Vec<Value>, _>>() {
        Ok(values) if text.contains(['"', '[']) => leaves(&values.into()).join(BETWEEN) + BETWEEN,
        Ok(_) | Err(_) => text.to_owned(),
    }
}

fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::Null | Value::Bool(_) => Vec::new(),
        Value::Number(_) | Value::String(_) => vec![plain_text(value)],
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| [key.clone()].into_iter().chain(leaves(field)))
            .collect(),
    }
}
