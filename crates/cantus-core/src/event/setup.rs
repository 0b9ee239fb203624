use std::{collections::BTreeSet, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Message, Spec, json::is_default, model::Cost};

/// All that a run starts from, apart from the application's own values, which are never stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Setup {
    /// The agent's name.
    pub agent: String,
    /// The model's name.
    pub model: String,
    /// For a sub-agent, the id of the call that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// For a fork, the id of the run that it left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// The system prompt.
    pub system: Arc<str>,
    /// The skills that the model is shown.
    pub skills: Arc<[Arc<Spec>]>,
    /// Whether the agent has more skills than these, which the model can search for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_more_skills: bool,
    /// Whether any of all those skills has an effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_unshown_effects: bool,
    /// For typed output, the object that the answer must be.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Arc<Spec>>,
    /// The conversation before this run.
    pub history: Arc<Vec<Message>>,
    /// The user's message.
    pub input: Message,
    /// Whose memories the run may touch.
    pub scope: String,
    /// Whether the run recalls and remembers.
    pub memory: bool,
    /// Whether the run retrieves passages, and checks its answer's citations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) knowledge: bool,
    /// When the run must stop.
    pub limits: Limits,
    /// Where the run stops to ask a hook.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) hooks: HookPoints,
    /// Whom the conversation came from, and can go to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) handoffs: Handoffs,
    /// How many bytes of long results are kept aside.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) keep_bytes: usize,
    /// What the application chose for this run alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) choices: Choices,
    /// The skills whose untrusted text has reached the conversation, whether or not it is still there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) untrusted: BTreeSet<String>,
}

/// Which of the hooks outside a call an agent has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HookPoints {
    /// A guard on the user's messages.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) input: bool,
    /// After a handoff, such a guard that has not seen the question.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) handed_input: bool,
    /// A hook before each turn.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) turn: bool,
    /// A guard on the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) answer: bool,
}

impl HookPoints {
    pub(crate) fn has_more_than(self, other: Self) -> bool {
        let each = |of: Self| [of.input, of.handed_input, of.turn, of.answer];
        each(self).into_iter().zip(each(other)).any(|(ours, theirs)| ours && !theirs)
    }
}

/// An agent's place among those that pass a conversation between them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Handoffs {
    /// The skills that led to it from the run's first agent.
    pub(crate) route: Vec<String>,
    /// The skills with which it can hand the conversation on or back.
    pub(crate) offered: Vec<String>,
    /// How many handoffs the run may make.
    pub(crate) limit: u32,
}

impl Handoffs {
    pub(crate) fn offers(&self, skill: &str) -> bool {
        self.offered.iter().any(|offered| offered == skill)
    }
}

/// What one run takes in place of its agent's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Choices {
    /// The name of the model to ask.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// The only skills that it may use.
    #[serde(skip_serializing_if = "is_default")]
    pub skills: Option<Vec<String>>,
    /// What follows the system prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub instructions: Option<String>,
    /// Whether it has a registry of its own, which a resume must be given again.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) has_own_registry: bool,
}

impl Choices {
    pub(crate) fn allows(&self, skill: &str) -> bool {
        self.skills.as_ref().is_none_or(|names| names.iter().any(|name| name == skill))
    }
}

/// The bounds of a run. [`AgentBuilder`](crate::AgentBuilder) sets them, and tells their defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Limits {
    /// Turns of the model.
    pub iterations: u32,
    /// Tokens in and out, sub-agents' included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// Money, sub-agents' included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// Microseconds of running, which leaves out pauses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<u64>,
    /// Turns in a row that only repeat a recent one.
    pub repeats: u32,
    /// Calls that run at once.
    pub concurrency: usize,
    /// Bytes of text in one result.
    pub result_bytes: usize,
    /// Tokens of recalled memory.
    pub recall_tokens: usize,
    /// Tokens in one request and its reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_tokens: Option<usize>,
    /// Whether messages that leave the history are summarised.
    pub summarize: bool,
}

impl Limits {
    /// These limits for a model with a context of `context_tokens`.
    pub(crate) fn within(self, context_tokens: Option<usize>) -> Self {
        // One result must fit, since no compaction can drop the newest. A byte for each token of
        // the context is a quarter of it in English, and under half in Chinese.
        let result_bytes = self.result_bytes.min(context_tokens.unwrap_or(usize::MAX));
        Self { context_tokens, result_bytes, ..self }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            iterations: 20,
            tokens: None,
            cost: None,
            time: None,
            repeats: 3,
            concurrency: 8,
            result_bytes: 50_000,
            recall_tokens: 1_000,
            context_tokens: None,
            summarize: false,
        }
    }
}
