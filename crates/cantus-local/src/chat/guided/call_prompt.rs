//! The prompt that shows the skills, which is used both to write calls and to score them.

use std::sync::Arc;

use cantus_core::{
    Call, Spec,
    model::{Deltas, Request},
};
use serde_json::{Map, Value};

use super::{
    exchange::{Exchange, arguments},
    odds::{Intent, Odds, Thresholds},
    planner::MAX_CALLS,
    second_look,
};
use crate::{
    chat::{
        Chat,
        calls::CallGrammar,
        format::{CallFormat, SMOLLM2},
        prompt::Prompt,
        schema,
    },
    error::Error,
    inference::{InferenceSession, log_prob},
    kernel::math::exp,
    template::{message, python_json},
};

/// With [`FORMAT`], the layout that SmolLM2 was trained to call functions in.
const ROLE: &str = "\
You are an expert in calling functions. You get a question and a set of functions, and you make \
the function calls that achieve its purpose.
If no function suits the question, say so and make no call.

You have access to the following tools:";

const FORMAT: &str = r#"Reply in exactly this format, with no other text. If no function call is needed, make the list empty: '[]'.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},
... (more tool calls as required)
]</tool_call>"#;

/// Skills whose names share a first token are scored on their whole names only if that token's
/// log-probability is above this.
const MIN_RESCORED_LOG_PROB: f32 = -7.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Whether to call, and which skill.
    Choosing,
    Writing,
}

pub(super) struct CallPrompt<'a, 's> {
    chat: &'a Chat,
    session: &'a mut InferenceSession<'s>,
    skills: &'a [Arc<Spec>],
    current: &'a Exchange<'a>,
    /// The answer before the question, or an empty string.
    last_answer: &'a str,
    format: CallFormat,
    system: Vec<Value>,
    tools: Vec<Value>,
    /// Earlier exchanges, recalled memories and results. They share the user's one turn with the
    /// request, since that is all that a small model was trained to call from.
    notes: String,
    /// The effects that have had their second look.
    intents: Vec<(String, Intent)>,
    condition_met: Option<f32>,
}

impl<'a, 's> CallPrompt<'a, 's> {
    pub(super) fn new(
        chat: &'a Chat,
        session: &'a mut InferenceSession<'s>,
        request: &Request,
        skills: &'a [Arc<Spec>],
        exchanges: &'a [Exchange<'a>],
    ) -> Self {
        let (current, earlier) = exchanges.split_last().expect("there is always an exchange");
        let mut tools: Vec<_> = skills.iter().map(|skill| schema::tool(skill)).collect();
        let mut system = request.system.to_string();
        if chat.format.is_none() {
            let tools = python_json(&std::mem::take(&mut tools));
            system = format!("{system}\n\n{ROLE}\n<tools>{tools}</tools>\n\n{FORMAT}");
        }
        let mut notes = String::from_iter(earlier.iter().map(Exchange::transcript));
        notes += &current.recalled;
        notes += &current.findings(request.skill_search.as_deref());
        Self {
            chat,
            session,
            skills,
            current,
            last_answer: earlier.last().map_or("", |exchange| &exchange.answer),
            format: chat.format.unwrap_or(SMOLLM2),
            system: Vec::from_iter(
                (!system.is_empty()).then(|| message("system", system.trim_start())),
            ),
            tools,
            notes,
            intents: Vec::new(),
            condition_met: None,
        }
    }

    /// Sets the session's prompt to the one for `request`, and returns its tokens.
    fn set_prompt(&mut self, request: &str, purpose: Purpose) -> Result<Vec<u32>, Error> {
        // With results in its prompt, SmolLM2 starts a call whatever is asked.
        let is_alone = purpose == Purpose::Choosing && self.chat.format.is_none();
        let text = match is_alone || self.notes.is_empty() {
            true => request.to_owned(),
            false => format!("Known so far:\n{}\nRequest: {request}", self.notes),
        };
        let turns = &[message("user", &text)];
        let prompt = Prompt { preamble: &self.system, turns, tools: &self.tools, thinks: false };
        let mut tokens = self.chat.start_turn(self.session, prompt)?;
        self.chat.skip_thought(&mut tokens)?;
        Ok(tokens)
    }

    /// Like `set_prompt`, and then starts the model's turn with `lead` and a call's opener.
    fn open_call(
        &mut self,
        request: &str,
        lead: &str,
        purpose: Purpose,
    ) -> Result<Vec<u32>, Error> {
        let mut tokens = self.set_prompt(request, purpose)?;
        if !lead.is_empty() {
            tokens.extend(self.chat.vocabulary.encode_continuation(&format!("{lead}\n")));
        }
        tokens.extend(self.opener());
        Ok(tokens)
    }

    fn opener(&self) -> Vec<u32> {
        match self.chat.format.and_then(|format| self.chat.vocabulary.token(format.opener)) {
            Some(token) => vec![token],
            None => self.chat.vocabulary.encode_continuation(self.format.opener),
        }
    }

    /// Extends an open call up to the skill's name. What it returns gives the tokens of a name.
    fn start_name(&self, tokens: &mut Vec<u32>) -> impl Fn(&Spec) -> Vec<u32> + use<'a> {
        let vocabulary = &self.chat.vocabulary;
        let head = self.format.around[0].to_owned() + &(self.format.syntax.head)("NAME");
        let (before, after) = head.split_once("NAME").unwrap_or_default();
        tokens.extend(vocabulary.encode_continuation(before));
        let end = after.split(' ').next().unwrap_or_default().to_owned();
        move |skill| vocabulary.encode_continuation(&(skill.name.clone() + &end))
    }

    /// Whether the call that `tokens` has just opened is likely to be to `skill`.
    fn names_next(&mut self, tokens: &[u32], skill: &Spec) -> Result<bool, Error> {
        let mut tokens = tokens.to_vec();
        let name = self.start_name(&mut tokens)(skill);
        Ok(exp(self.session.continuation_log_prob(&tokens, &name)?) > 0.5)
    }

    /// Closes the last call in `tokens`, and opens another if the model would.
    fn open_next_call(&mut self, tokens: &mut Vec<u32>) -> Result<bool, Error> {
        let (vocabulary, Some(closer)) = (&self.chat.vocabulary, self.format.closer) else {
            return Ok(false);
        };
        tokens.extend(vocabulary.encode(closer)?);
        tokens.extend(self.session.likeliest(tokens)?.filter(|&token| vocabulary.is_space(token)));
        let opener = self.session.likeliest(tokens)?.filter(|&token| self.opener() == [token]);
        tokens.extend(opener);
        Ok(opener.is_some())
    }
}

impl Odds for CallPrompt<'_, '_> {
    fn thresholds(&self) -> Thresholds {
        if self.chat.format.is_some() { Thresholds::OWN_FORMAT } else { Thresholds::SMOLLM2 }
    }

    fn call_log_odds(&mut self, request: &str) -> Result<f32, Error> {
        let (prompt, opener) = (self.set_prompt(request, Purpose::Choosing)?, self.opener());
        let starts: &[u8] = match self.chat.format {
            Some(format) if format.is_opener_optional => b"{",
            Some(_) => b"",
            None => b"<[{'\"`",
        };
        let logits = self.session.logits(&prompt)?;
        let max_logit = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let (mut call, mut prose) = (f32::MIN_POSITIVE, f32::MIN_POSITIVE);
        for (token, logit) in (0..).zip(logits) {
            let first = self.chat.vocabulary.bytes(token).trim_ascii().first();
            let is_call = opener == [token] || first.is_some_and(|it| starts.contains(it));
            *(if is_call { &mut call } else { &mut prose }) += exp(logit - max_logit);
        }
        let log_odds = call.ln() - prose.ln() + self.session.settings.call_bias;
        tracing::debug!(log_odds, "the odds of a call");
        Ok(log_odds)
    }

    fn skill_log_probs(&mut self, request: &str, lead: &str) -> Result<Vec<f32>, Error> {
        let mut tokens = self.open_call(request, lead, Purpose::Choosing)?;
        let name_of = self.start_name(&mut tokens);
        let names: Vec<_> = self.skills.iter().map(|skill| name_of(skill)).collect();
        let logits = self.session.logits(&tokens)?;
        let first = |name: &Vec<u32>| name.first().map_or(f32::MIN, |&it| log_prob(logits, it));
        let mut log_probs: Vec<_> = names.iter().map(first).collect();
        for (skill_log_prob, name) in log_probs.iter_mut().zip(&names) {
            if *skill_log_prob > MIN_RESCORED_LOG_PROB
                && names.iter().filter(|other| other.first() == name.first()).count() > 1
            {
                *skill_log_prob = self.session.continuation_log_prob(&tokens, name)?;
            }
        }
        tracing::debug!(?log_probs, "the odds of each skill");
        Ok(log_probs)
    }

    fn write_calls(
        &mut self,
        request: &str,
        only: Option<&Spec>,
        lead: &str,
    ) -> Result<Option<Vec<Call>>, Error> {
        let mut tokens = self.open_call(request, lead, Purpose::Writing)?;
        let skills = self.skills.iter().filter(|it| only.is_none_or(|only| only.name == it.name));
        let (skills, layout) =
            (Vec::from_iter(skills.cloned()), self.format.layout(Some(MAX_CALLS)));
        let grammar = CallGrammar { skills: &skills, syntax: self.format.syntax, layout: &layout };
        let mut calls = Vec::new();
        loop {
            let written = self.chat.generate_calls(
                self.session,
                &mut tokens,
                &grammar,
                &Deltas::default(),
                0,
            )?;
            let Some(written) = written else { return Ok(None) };
            // Once a model repeats itself, it has nothing to add.
            let is_repeat = written.iter().all(|call| calls.contains(call));
            calls.extend(written);
            if is_repeat || calls.len() >= MAX_CALLS || !self.open_next_call(&mut tokens)? {
                return Ok(Some(calls));
            }
            // Where it goes on to another skill, the grammar would make that a wrong call.
            if let Some(only) = only
                && !self.names_next(&tokens, only)?
            {
                return Ok(Some(calls));
            }
        }
    }

    fn value_log_prob(&mut self, request: &str, call: &Call, key: &str) -> Result<f32, Error> {
        let (vocabulary, syntax) = (&self.chat.vocabulary, self.format.syntax);
        let (written, mut shown) = (arguments(call), Map::new());
        for (name, value) in &written {
            shown.insert(name.clone(), value.clone());
            if name == key {
                break;
            }
        }
        let mut tokens = self.open_call(request, "", Purpose::Writing)?;
        let mut text = self.format.around[0].to_owned() + &(syntax.head)(&call.name);
        if let Some(divider) = syntax.divider.and_then(|text| vocabulary.token(text)) {
            tokens.extend(vocabulary.encode_continuation(&std::mem::take(&mut text)));
            tokens.push(divider);
        }
        text += &python_json(&shown);
        // The value is scored without its closing quote or bracket, which the tokenizer may merge
        // with what follows.
        let whole = text[..text.len() - 1].trim_end_matches(['"', ']', '}']);
        let start = &text[..text.len() - 2 - python_json(&written[key]).len()];
        let [whole, start] = [whole, start].map(|text| vocabulary.encode_continuation(text));
        let (start, value) =
            whole.split_at(whole.iter().zip(&start).take_while(|(a, b)| a == b).count());
        tokens.extend(start);
        self.session.continuation_log_prob(&tokens, value)
    }

    fn intent(&mut self, skill: &Spec) -> Result<Intent, Error> {
        if let Some((_, intent)) = self.intents.iter().find(|(name, _)| *name == skill.name) {
            return Ok(*intent);
        }
        let (chat, question) = (self.chat, &self.current.question);
        let intent =
            second_look::intent(chat, self.session, &skill.name, self.last_answer, question)?;
        self.intents.push((skill.name.clone(), intent));
        Ok(intent)
    }

    fn condition_met(&mut self) -> Result<f32, Error> {
        let met = match self.condition_met {
            Some(met) => met,
            None => second_look::condition_met(self.chat, self.session, self.current)?,
        };
        Ok(*self.condition_met.insert(met))
    }
}
