//! All that is stored in a workflow's history. Runs outlive releases, so each shape has a version,
//! and a field keeps its stored name.

use std::{sync::Arc, time::Duration};

use cantus_core::{
    Message,
    driver::{Allowance, FormatVersion, NewRun, Path, Resolution, Snapshot, Work},
    event::Event,
};
use serde::{Deserialize, Serialize};

/// Temporal refuses a payload of over 2 MiB. This leaves room to wrap a result in its event.
pub(crate) const MAX_PAYLOAD: usize = 1_900_000;

/// What a workflow execution starts from.
#[derive(Serialize, Deserialize)]
pub(crate) struct Input {
    pub(crate) version: FormatVersion,
    #[serde(rename = "patience")]
    pub(crate) policy: ActivityPolicy,
    pub(crate) start: Start,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Start {
    New(Box<NewRun>),
    /// The execution before this one had grown too long.
    Continued {
        state: Box<Snapshot>,
        /// Those that had come in and were yet to be applied.
        #[serde(rename = "verdicts")]
        decisions: Vec<DecisionSignal>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        steering: Vec<SteeringSignal>,
    },
}

/// When the workflow gives up on an activity.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct ActivityPolicy {
    pub(crate) heartbeat: Duration,
    pub(crate) attempts: u32,
}

/// The signal that decides on a pending call, or gives it its result.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DecisionSignal {
    pub(crate) version: FormatVersion,
    pub(crate) call: String,
    #[serde(flatten)]
    pub(crate) resolution: Resolution,
}

/// The signal that carries a user's message into a run.
#[derive(Serialize, Deserialize)]
pub(crate) struct SteeringSignal {
    pub(crate) version: FormatVersion,
    /// Its sender looks for the event that has this.
    pub(crate) receipt: String,
    pub(crate) message: Message,
}

/// An activity's input. Its result is the event to record.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ActivityInput {
    pub(crate) version: FormatVersion,
    pub(crate) run: Arc<str>,
    /// A run that was given none has it settled as it begins.
    pub(crate) scope: Option<String>,
    pub(crate) path: Path,
    pub(crate) work: Work,
    #[serde(flatten)]
    pub(crate) allowance: Allowance,
}

/// A stretch of a run's events, as observers are shown it and clients find it in the history.
#[derive(Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(crate) version: FormatVersion,
    pub(crate) events: Vec<(Path, Event)>,
}

/// Why `what`, of `bytes`, cannot be sent.
pub(crate) fn too_large(what: &str, bytes: usize) -> String {
    format!("{what} takes {bytes} bytes, and a payload on Temporal may take {MAX_PAYLOAD}")
}
