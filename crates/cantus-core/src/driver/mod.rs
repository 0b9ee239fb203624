//! What it takes to drive a run: the [`Scheduler`], which decides, and the [`Performer`], which
//! acts. The two drivers of this crate, on tokio and from a record, are here too.
//!
//! This module is for cantus's own crates, and may change in any release.

mod active;
mod backstop;
mod calls;
mod clock;
mod guards;
mod host;
mod jobs;
mod live;
mod performer;
mod recorder;
mod replay;
mod result_size;
mod setup;
mod sources;
mod spans;
mod steering;
mod team;

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

pub(crate) use self::{
    backstop::{Backstop, Gate},
    calls::MAX_DEPTH,
    clock::Clock,
    host::Host,
    live::Driver,
    recorder::{Log, Reader, Recorder},
    steering::Inbox,
};
pub use self::{
    performer::Performer,
    replay::{Divergence, Replay},
    steering::{Steering, SteeringError},
};
pub use crate::{
    event::{Allowance, FormatVersion},
    json::json_size,
    machine::{Next, Resolution},
    scheduler::{
        Ending, Loss, NewRun, Overrides, Path, Performed, Rule, RunInput, Scheduler, Snapshot,
        Task, Work,
    },
};

/// 128 random bits in hex. `RandomState` is seeded by the system, so a program that seeds its own
/// generator still gets fresh ids.
pub fn new_run_id() -> Arc<str> {
    let random = RandomState::new();
    format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1)).into()
}
