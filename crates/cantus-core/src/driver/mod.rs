//! What an engine needs to drive the loop: the [`Machine`], which decides, and the [`Performer`],
//! which acts. The tokio driver and replay are here too.
//!
//! This module is for cantus's own crates, and may change in any release.

mod calls;
mod clock;
mod performer;
mod recorder;
pub mod remote;
mod replay;
mod result_size;
mod sitting;
mod spans;

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

pub use self::{
    calls::{Ending, SubAgent},
    performer::{Brief, Performer},
    replay::{Divergence, Replay},
};
pub(crate) use self::{clock::Clock, recorder::Recorder, sitting::Sitting};
pub use crate::machine::{Action, Machine, Next, OutOfOrder, Tree, interrupted, sub_agent_id};
pub use crate::{json::json_size, version::Version};

/// 128 random bits in hex. `RandomState` is seeded by the system, so a program that seeds its own
/// generator still gets fresh ids.
pub fn new_run_id() -> Arc<str> {
    let random = RandomState::new();
    format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1)).into()
}
