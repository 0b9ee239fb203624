//! The function-calling prompt, which is used both to generate calls and to score them.

use std::sync::Arc;

use cantus_core::{Call, Spec, model::Deltas};
use serde_json::{Map, Value};

use super::{evidence::Evidence, exchange::arguments, safe_guess::is_safe_guess};
use crate::{
    chat::{
        Chat,
        calls::{self, CallGrammar},
        format::CallSyntax,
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

const OPEN: &str = "<tool_call>";
const BEFORE_NAME: &str = r#"<tool_call>[{"name": ""#;

/// Replaces the request, to measure how likely a value is whatever the user asked.
const NEUTRAL_REQUEST: &str = "N/A";
/// An optional value that the conversation does not mention is kept only if the request raises its
/// log-probability by more than this.
const MIN_LOG_PROB_GAIN: f32 = 2.0;
/// Skills whose names share a first token are scored on their whole names only if that token's
/// log-probability is above this.
const MIN_RESCORED_LOG_PROB: f32 = -4.0;
/// Taken off the log-probability of a skill that may have side effects, unless the request names
/// it.
const SIDE_EFFECT_PENALTY: f32 = 3.0;

pub(super) struct CallPrompt<'a, 's> {
    chat: &'a Chat,
    session: &'a mut InferenceSession<'s>,
    pub(super) skills: &'a [Arc<Spec>],
    system: [Value; 1],
}

/// How likely the model is to answer a request with a call, and to which skill.
pub(super) struct CallScores {
    /// The log-odds that it starts a call, and not a sentence.
    pub(super) log_odds: f32,
    /// For each skill, the probability that the call is to it.
    pub(super) probabilities: Vec<f32>,
}

impl CallScores {
    /// The skills, likeliest first.
    pub(super) fn ranking(&self) -> Vec<usize> {
        let mut skills = Vec::from_iter(0..self.probabilities.len());
        skills.sort_by(|&a, &b| self.probabilities[b].total_cmp(&self.probabilities[a]));
        skills
    }
}

impl<'a, 's> CallPrompt<'a, 's> {
    pub(super) fn new(
        chat: &'a Chat,
        session: &'a mut InferenceSession<'s>,
        system: &str,
        skills: &'a [Arc<Spec>],
    ) -> Self {
        let tools: Vec<_> = skills.iter().map(|skill| schema::tool(skill)).collect();
        let system =
            format!("{system}\n\n{ROLE}\n<tools>{}</tools>\n\n{FORMAT}", python_json(&tools));
        Self { chat, session, skills, system: [message("system", system.trim_start())] }
    }

    /// Sets the session's prompt to the one for `request`, and returns its tokens.
    fn set_prompt(&mut self, notes: &str, request: &str) -> Result<Vec<u32>, Error> {
        let text = match notes {
            "" => request.to_owned(),
            _ => format!("Known so far:\n{notes}\nRequest: {request}"),
        };
        let turns = &[message("user", &text)];
        self.chat
            .start_turn(self.session, Prompt { preamble: &self.system, turns, ..Prompt::default() })
    }

    /// Scores the request alone: with results in its prompt, the model starts a call whatever is
    /// asked.
    pub(super) fn scores(&mut self, request: &str) -> Result<CallScores, Error> {
        let vocabulary = &self.chat.vocabulary;
        let prompt = self.set_prompt("", request)?;
        let tokens = [&prompt[..], &vocabulary.encode_continuation(BEFORE_NAME)].concat();
        self.session.prefill(&tokens, tokens.len() - prompt.len() + 1)?;

        let logits = self.session.logits(&prompt)?;
        let max_logit = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let (mut call, mut prose) = (f32::MIN_POSITIVE, f32::MIN_POSITIVE);
        for (token, logit) in (0..).zip(logits) {
            let is_code = vocabulary
                .bytes(token)
                .trim_ascii()
                .first()
                .is_some_and(|b| b"<[{'\"`".contains(b));
            *(if is_code { &mut call } else { &mut prose }) += exp(logit - max_logit);
        }
        let log_odds = call.ln() - prose.ln() + self.session.settings.call_bias;

        let names = self
            .skills
            .iter()
            .map(|skill| vocabulary.encode_continuation(&format!("{}\",", skill.name)));
        let names: Vec<_> = names.collect();
        let logits = self.session.logits(&tokens)?;
        let mut log_probs: Vec<_> = names.iter().map(|name| log_prob(logits, name[0])).collect();
        let asked = Evidence::new(request);
        for ((skill_log_prob, name), skill) in log_probs.iter_mut().zip(&names).zip(self.skills) {
            if *skill_log_prob > MIN_RESCORED_LOG_PROB
                && names.iter().filter(|other| other[0] == name[0]).count() > 1
            {
                *skill_log_prob = self.session.continuation_log_prob(&tokens, name)?;
            }
            if !is_safe_guess(skill, &asked) {
                *skill_log_prob -= SIDE_EFFECT_PENALTY;
            }
        }
        tracing::debug!(log_odds, ?log_probs, "call scores");
        let total = log_probs.iter().map(|&p| exp(p)).sum::<f32>().max(f32::MIN_POSITIVE);
        Ok(CallScores {
            log_odds,
            probabilities: log_probs.into_iter().map(|p| exp(p) / total).collect(),
        })
    }

    /// The calls for `request`, in the given [`CallGrammar::layout`].
    pub(super) fn generate(
        &mut self,
        notes: &str,
        request: &str,
        layout: &str,
    ) -> Result<Option<Vec<Call>>, Error> {
        let mut tokens = self.set_prompt(notes, request)?;
        tokens.extend(self.chat.vocabulary.encode_continuation(OPEN));
        let grammar = CallGrammar { skills: self.skills, syntax: CallSyntax::JSON, layout };
        self.chat.generate_calls(self.session, &mut tokens, &grammar, &Deltas::default(), 0)
    }

    /// Removes the optional arguments that the model made up: those that `evidence` does not
    /// mention, and that it would be about as likely to write for a neutral request.
    pub(super) fn drop_invented_arguments(
        &mut self,
        call: &mut Call,
        request: &str,
        evidence: &Evidence,
    ) -> Result<(), Error> {
        let spec = self.spec_of(call);
        let schema = &spec.args_schema;
        let (written, mut kept) = (arguments(call), Map::new());
        for (key, value) in &written {
            let default = &schema["properties"][key]["default"];
            let is_required = schema::required(schema).any(|name| name == key);
            let keep = match value {
                _ if is_required || schema["properties"].get(key).is_none() => true,
                // No text mentions a boolean or a null, so keep one only if it differs from the
                // default.
                Value::Bool(_) | Value::Null => value != default,
                _ if evidence.mentions_any(value) => true,
                Value::Number(_) | Value::String(_) | Value::Array(_) | Value::Object(_) => {
                    value != default && self.is_implied(request, &call.name, &kept, key, value)?
                }
            };
            kept.extend(keep.then(|| (key.clone(), value.clone())));
        }
        if kept.len() < written.len() && calls::check(spec, &python_json(&kept)).is_ok() {
            call.arguments = python_json(&kept);
        }
        Ok(())
    }

    /// Whether `request` makes `value` much likelier for `key` than a neutral request does.
    fn is_implied(
        &mut self,
        request: &str,
        name: &str,
        before: &Map<String, Value>,
        key: &str,
        value: &Value,
    ) -> Result<bool, Error> {
        let mut arguments = before.clone();
        arguments.insert(key.into(), value.clone());
        let text = format!(r#"{BEFORE_NAME}{name}", "arguments": {}"#, python_json(&arguments));
        // The value is scored without its closing quote or bracket, which the tokenizer may merge
        // with what follows.
        let whole = text[..text.len() - 1].trim_end_matches(['"', ']', '}']);
        let start = &text[..text.len() - 2 - python_json(value).len()];
        let [whole, start] =
            [whole, start].map(|text| self.chat.vocabulary.encode_continuation(text));
        let (start, value) =
            whole.split_at(whole.iter().zip(&start).take_while(|(a, b)| a == b).count());
        let mut score = |request| {
            let prompt = self.set_prompt("", request)?;
            self.session.continuation_log_prob(&[&prompt, start].concat(), value)
        };
        let baseline = score(NEUTRAL_REQUEST)?;
        let is_implied =
            baseline < -MIN_LOG_PROB_GAIN && score(request)? - baseline > MIN_LOG_PROB_GAIN;
        tracing::debug!(
            key,
            baseline,
            is_implied,
            "an argument that the request does not spell out"
        );
        Ok(is_implied)
    }

    /// The values of `call`'s required arguments.
    pub(super) fn required_values(&self, call: &Call) -> Vec<Value> {
        let mut arguments = arguments(call);
        schema::required(&self.spec_of(call).args_schema)
            .filter_map(|name| arguments.remove(name))
            .collect()
    }

    pub(super) fn spec_of(&self, call: &Call) -> &'a Spec {
        let skill = self.skills.iter().find(|skill| skill.name == call.name);
        skill.expect("the grammar admits only these skills")
    }
}
