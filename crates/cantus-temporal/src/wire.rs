//! All that is stored in a workflow's history. Runs outlive releases, so each shape has a version.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use cantus_core::{
    Call, Decision,
    driver::{Action, Brief, Ending, Tree, Version},
    event::{Event, Limits, Setup},
};
use serde::{Deserialize, Serialize};

/// Temporal refuses a payload of over 2 MiB. This leaves room to wrap a result in its event.
pub(crate) const MAX_PAYLOAD: usize = 1_900_000;

pub(crate) type Format = Version<1>;

/// What a workflow execution starts from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Input {
    pub(crate) version: Format,
    pub(crate) patience: Patience,
    pub(crate) start: Start,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Start {
    New(Order),
    /// The execution before this one had grown too long.
    Continued {
        state: Box<State>,
        /// Those that had come in and were yet to be applied.
        verdicts: Vec<Verdict>,
    },
}

/// When the workflow gives up on an activity.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Patience {
    pub(crate) heartbeat: Duration,
    pub(crate) attempts: u32,
}

/// What a client asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Order {
    pub(crate) brief: Brief,
    pub(crate) iterations: Option<u32>,
    pub(crate) tokens: Option<u64>,
    /// In microseconds.
    pub(crate) time: Option<u64>,
}

/// A run under way.
#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) tree: Tree,
    /// The sub-agents that a call is waiting for, by their runs' ids.
    pub(crate) delegations: BTreeMap<Arc<str>, Delegation>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Delegation {
    pub(crate) parent: Arc<str>,
    pub(crate) call: Call,
    pub(crate) path: Path,
}

/// The names of the skills that lead from the worker's agent to a sub-agent.
pub(crate) type Path = Vec<String>;

/// The signal that decides on a pending call.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Verdict {
    pub(crate) version: Format,
    pub(crate) call: String,
    pub(crate) decision: Decision,
}

/// An activity's input. Its result is what to record, in the format of this version.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Task {
    pub(crate) version: Format,
    pub(crate) run: Arc<str>,
    /// A run that was given none has it settled as it begins.
    pub(crate) scope: Option<String>,
    pub(crate) path: Path,
    pub(crate) work: Work,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Begin(Order),
    Resume(Limits),
    Act {
        setup: Setup,
        limits: Limits,
        action: Action,
    },
    /// Start the sub-agent behind a call.
    Delegate {
        setup: Setup,
        call: Call,
    },
    /// Make a call's result of how its sub-agent ended.
    Conclude {
        setup: Setup,
        call: Call,
        ending: Ending,
        max_bytes: usize,
    },
}

impl Work {
    /// The call that this work gives its result.
    pub(crate) fn call(&self) -> Option<&Call> {
        match self {
            Self::Act { action: Action::Run { call, .. }, .. }
            | Self::Delegate { call, .. }
            | Self::Conclude { call, .. } => Some(call),
            _ => None,
        }
    }
}

/// A stretch of a run's events, as observers are shown it and clients find it in the history.
#[derive(Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(crate) version: Format,
    pub(crate) events: Vec<(Path, Event)>,
}

/// Why `what`, of `bytes`, cannot be sent.
pub(crate) fn too_large(what: &str, bytes: usize) -> String {
    format!("{what} takes {bytes} bytes, and a payload on Temporal may take {MAX_PAYLOAD}")
}
