//! The stored form of a [`Tree`], which Temporal carries from one execution to the next.
//!
//! These types are the format, so their names stay. The machine's own fields are free to change,
//! and a migration from an older version belongs in the conversions here. Each of those names every
//! field, so that a new one cannot be forgotten.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Machine, Phase, Tree,
    history::History,
    turn::{Slot, State, Turn},
};
use crate::{
    Call, CallResult, Message,
    event::{FormatVersion, Limits, Outcome, Recovery, Setup},
    json::is_default,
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
}

#[derive(Serialize, Deserialize)]
struct StoredHistory {
    messages: Arc<Vec<Message>>,
    question: usize,
    has_summary: bool,
    tokens: usize,
    call_ids: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum StoredPhase {
    Recalling,
    Asking { overflowed: bool },
    Calling(Vec<StoredSlot>),
    CheckingAnswer,
    Remembering(String),
    Answered(String),
}

#[derive(Serialize, Deserialize)]
struct StoredSlot {
    asked: String,
    call: Call,
    state: StoredState,
    recovery: Recovery,
    has_started: bool,
    edited: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    approved: Option<Arc<Value>>,
}

#[derive(Serialize, Deserialize)]
enum StoredState {
    Unchecked,
    NeedsApproval(Value),
    Ready,
    Running,
    SubAgentPaused,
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
    unreported, repeats, wrong_answers, elapsed, last_time, stopping, is_aborting, ended);
same_fields!(Slot, StoredSlot: asked, call, state, recovery, has_started, edited, approved);

impl From<Tree> for StoredTree {
    fn from(Tree { mut root, sub_agents, version }: Tree) -> Self {
        // The history repeats these, and after the recall no action reads them.
        if !matches!(root.phase, Phase::Recalling) {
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
    fn from(History { messages, question, has_summary, tokens, call_ids }: History) -> Self {
        Self { messages, question, has_summary, tokens, call_ids: Vec::from_iter(call_ids) }
    }
}

impl From<StoredHistory> for History {
    fn from(stored: StoredHistory) -> Self {
        let StoredHistory { messages, question, has_summary, tokens, call_ids } = stored;
        Self { messages, question, has_summary, tokens, call_ids: call_ids.into_iter().collect() }
    }
}

impl From<Phase> for StoredPhase {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Recalling => Self::Recalling,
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
            StoredPhase::Recalling => Self::Recalling,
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
            State::NeedsApproval(arguments) => Self::NeedsApproval(arguments),
            State::Ready => Self::Ready,
            State::Running => Self::Running,
            State::SubAgentPaused => Self::SubAgentPaused,
            State::Settled(result) => Self::Settled(result),
            State::Done(result) => Self::Done(result),
        }
    }
}

impl From<StoredState> for State {
    fn from(state: StoredState) -> Self {
        match state {
            StoredState::Unchecked => Self::Unchecked,
            StoredState::NeedsApproval(arguments) => Self::NeedsApproval(arguments),
            StoredState::Ready => Self::Ready,
            StoredState::Running => Self::Running,
            StoredState::SubAgentPaused => Self::SubAgentPaused,
            StoredState::Settled(result) => Self::Settled(result),
            StoredState::Done(result) => Self::Done(result),
        }
    }
}
