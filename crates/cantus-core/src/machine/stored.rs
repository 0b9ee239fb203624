//! The stored form of a [`Tree`], which Temporal carries from one execution to the next.
//!
//! These types are the format, so their names stay. The machine's own fields are free to change,
//! and a migration from an older version belongs in the conversions here. Each of those names every
//! field, so that a new one cannot be forgotten.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Machine, Phase, Tree,
    history::History,
    kept::Kept,
    turn::{Slot, State, Turn},
};
use crate::{
    Answer, Call, CallResult, Message, Part,
    event::{FormatVersion, HookPoints, Limits, Outcome, Recovery, Setup, Source, TurnSettings},
    json::{is_default, json_text, json_value},
    model::Usage,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredTree {
    root: StoredMachine,
    sub_agents: BTreeMap<Arc<str>, StoredMachine>,
    #[serde(default, skip_serializing_if = "is_default")]
    version: FormatVersion,
}

#[derive(Serialize, Deserialize)]
struct StoredMachine {
    run: Arc<str>,
    parent: Option<Arc<str>>,
    setup: Arc<Setup>,
    limits: Limits,
    history: StoredHistory,
    phase: StoredPhase,
    steps: u32,
    usage: Usage,
    #[serde(default, skip_serializing_if = "is_default")]
    unreported: Usage,
    repeats: u32,
    wrong_answers: u32,
    elapsed: u64,
    last_time: u64,
    stopping: Option<Outcome>,
    #[serde(default, rename = "is_hurried")]
    is_aborting: bool,
    ended: Option<Outcome>,
    #[serde(default, skip_serializing_if = "is_default")]
    hooks: HookPoints,
    #[serde(default, skip_serializing_if = "is_default")]
    is_correcting: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    inbox: Vec<Message>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_answer_held: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    withheld: Vec<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    plan: TurnSettings,
    #[serde(default, skip_serializing_if = "is_default")]
    planned_step: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    handoff: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    handoffs: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    kept: BTreeMap<String, Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    cut_short: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    untrusted: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredHistory {
    messages: Arc<Vec<Message>>,
    question: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    steered: Vec<usize>,
    has_summary: bool,
    tokens: usize,
    call_ids: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum StoredPhase {
    CheckingInput,
    Recalling,
    Retrieving,
    Asking { overflowed: bool },
    Calling(Vec<StoredSlot>),
    GuardingAnswer,
    CheckingAnswer,
    Citing(String),
    Remembering(String),
    Answered(String),
}

#[derive(Serialize, Deserialize)]
struct StoredSlot {
    asked: String,
    call: Arc<Call>,
    state: StoredState,
    recovery: Recovery,
    has_started: bool,
    edited: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    approved: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_sequential: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_polling: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    sources: Vec<Source>,
    #[serde(default, skip_serializing_if = "is_default")]
    answer: Option<Arc<Answer>>,
}

#[derive(Serialize, Deserialize)]
enum StoredState {
    Unchecked,
    NeedsApproval(Value),
    Ready,
    Running,
    SubAgentPaused,
    Deferred {
        arguments: Value,
        details: Value,
        #[serde(default, skip_serializing_if = "is_default")]
        is_question: bool,
    },
    Answered(Vec<Part>),
    Settled(CallResult),
    Done(CallResult),
}

/// Converts both ways between two structs with the same fields.
macro_rules! same_fields {
    ($Live:ident, $Stored:ident: $($field:ident),*) => {
        same_fields!(@from $Live => $Stored: $($field),*);
        same_fields!(@from $Stored => $Live: $($field),*);
    };
    (@from $From:ident => $To:ident: $($field:ident),*) => {
        impl From<$From> for $To {
            fn from($From { $($field),* }: $From) -> Self {
                Self { $($field: $field.into()),* }
            }
        }
    };
}

same_fields!(Machine, StoredMachine: run, parent, setup, limits, history, phase, steps, usage,
    unreported, repeats, wrong_answers, elapsed, last_time, stopping, is_aborting, ended, hooks,
    is_correcting, inbox, is_answer_held, withheld, plan, planned_step, handoff, handoffs, kept,
    cut_short, untrusted);
same_fields!(Slot, StoredSlot: asked, call, state, recovery, has_started, edited, approved,
    is_sequential, is_polling, sources, answer);

impl From<Tree> for StoredTree {
    fn from(Tree { mut root, sub_agents, version }: Tree) -> Self {
        // The history repeats these, and after the recall no action reads them.
        if !matches!(root.phase, Phase::CheckingInput | Phase::Recalling) {
            let setup = Arc::make_mut(&mut root.setup);
            setup.history = Arc::default();
            setup.input =
                Message::user(if setup.memory { setup.input.text() } else { String::new() });
        }
        let sub_agents = sub_agents.into_iter().map(|(id, machine)| (id, machine.into()));
        Self { root: root.into(), sub_agents: sub_agents.collect(), version }
    }
}

impl From<StoredTree> for Tree {
    fn from(StoredTree { root, sub_agents, version }: StoredTree) -> Self {
        let sub_agents = sub_agents.into_iter().map(|(id, machine)| (id, machine.into()));
        Self { root: root.into(), sub_agents: sub_agents.collect(), version }
    }
}

impl From<History> for StoredHistory {
    fn from(
        History { messages, question, steered, has_summary, tokens, call_ids }: History,
    ) -> Self {
        Self {
            messages,
            question,
            steered,
            has_summary,
            tokens,
            call_ids: Vec::from_iter(call_ids),
        }
    }
}

impl From<StoredHistory> for History {
    fn from(stored: StoredHistory) -> Self {
        let StoredHistory { messages, question, steered, has_summary, tokens, call_ids } = stored;
        Self {
            messages,
            question,
            steered,
            has_summary,
            tokens,
            call_ids: call_ids.into_iter().collect(),
        }
    }
}

impl From<Kept> for BTreeMap<String, Arc<str>> {
    fn from(Kept(texts): Kept) -> Self {
        texts
    }
}

impl From<BTreeMap<String, Arc<str>>> for Kept {
    fn from(texts: BTreeMap<String, Arc<str>>) -> Self {
        Self(texts)
    }
}

impl From<Phase> for StoredPhase {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::CheckingInput => Self::CheckingInput,
            Phase::Recalling => Self::Recalling,
            Phase::Retrieving => Self::Retrieving,
            Phase::Citing(answer) => Self::Citing(answer),
            Phase::GuardingAnswer => Self::GuardingAnswer,
            Phase::Asking { overflowed } => Self::Asking { overflowed },
            Phase::Calling(Turn(slots)) => {
                Self::Calling(slots.into_iter().map(Into::into).collect())
            }
            Phase::CheckingAnswer => Self::CheckingAnswer,
            Phase::Remembering(answer) => Self::Remembering(answer),
            Phase::Answered(answer) => Self::Answered(answer),
        }
    }
}

impl From<StoredPhase> for Phase {
    fn from(phase: StoredPhase) -> Self {
        match phase {
            StoredPhase::CheckingInput => Self::CheckingInput,
            StoredPhase::Recalling => Self::Recalling,
            StoredPhase::Retrieving => Self::Retrieving,
            StoredPhase::Citing(answer) => Self::Citing(answer),
            StoredPhase::GuardingAnswer => Self::GuardingAnswer,
            StoredPhase::Asking { overflowed } => Self::Asking { overflowed },
            StoredPhase::Calling(slots) => {
                Self::Calling(Turn(slots.into_iter().map(Into::into).collect()))
            }
            StoredPhase::CheckingAnswer => Self::CheckingAnswer,
            StoredPhase::Remembering(answer) => Self::Remembering(answer),
            StoredPhase::Answered(answer) => Self::Answered(answer),
        }
    }
}

impl From<State> for StoredState {
    fn from(state: State) -> Self {
        match state {
            State::Unchecked => Self::Unchecked,
            State::NeedsApproval(arguments) => Self::NeedsApproval(json_value(&arguments)),
            State::Ready => Self::Ready,
            State::Running => Self::Running,
            State::SubAgentPaused => Self::SubAgentPaused,
            State::Deferred { arguments, details, is_question } => {
                Self::Deferred { arguments, details, is_question }
            }
            State::Answered(parts) => Self::Answered(parts),
            State::Settled(result) => Self::Settled(result),
            State::Done(result) => Self::Done(result),
        }
    }
}

impl From<StoredState> for State {
    fn from(state: StoredState) -> Self {
        match state {
            StoredState::Unchecked => Self::Unchecked,
            StoredState::NeedsApproval(arguments) => {
                Self::NeedsApproval(json_text(&arguments).into())
            }
            StoredState::Ready => Self::Ready,
            StoredState::Running => Self::Running,
            StoredState::SubAgentPaused => Self::SubAgentPaused,
            StoredState::Deferred { arguments, details, is_question } => {
                Self::Deferred { arguments, details, is_question }
            }
            StoredState::Answered(parts) => Self::Answered(parts),
            StoredState::Settled(result) => Self::Settled(result),
            StoredState::Done(result) => Self::Done(result),
        }
    }
}
