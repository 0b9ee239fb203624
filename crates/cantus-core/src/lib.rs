//! Skills, the agent loop, and the traits that cantus's models and memories implement.
//!
//! Applications depend on `cantus`, which re-exports this crate. A new model or memory needs only
//! this one.

// A new kind of part or event must be handled wherever its kinds are told apart.
#![warn(clippy::wildcard_enum_match_arm)]

mod agent;
mod attachment;
pub mod blocking;
mod builtin;
mod config;
#[doc(hidden)]
pub mod driver;
mod error;
pub mod event;
mod hooks;
mod journal;
mod json;
mod knowledge;
mod machine;
pub mod memory;
mod message;
pub mod model;
mod offload;
mod partial;
mod run;
mod scheduler;
mod secrets;
mod selection;
mod size;
mod skill;
mod spec;
mod stand_in;
pub mod testing;
mod trust;
mod version;

#[cfg(feature = "protobuf")]
use cantus_args::protobuf;
use cantus_args::{self as args, panic};

pub use self::{
    attachment::Attachment,
    message::{Call, CallResult, Failure, Image, Message, Opaque, Part, Role},
};

pub use self::args::{ArgsError, Coercion, Fault, FaultKind, ParamPool, parse_param};
pub use self::skill::{
    Answer, CallError, Cancel, Checked, Context, FallibleFn, MissingValue, Output, Param, Registry,
    RegistryError, Skill, SkillBuilder, SkillError, SkillFn, get_registry, register_skill,
};
#[doc(hidden)]
pub use self::{
    args::schema::order as property_order, knowledge::block::passages_in, offload::spawn_blocking,
    secrets::hide_secrets, skill::support as __private,
};

pub use self::{
    agent::{Agent, AgentBuilder, Resumable, RunBuilder, RunStream, TextStream},
    driver::{Divergence, Replay, Steering, SteeringError},
    error::{Cause, RunError},
    event::{CheckedCall, Decision, Outcome, TurnSettings},
    journal::{Journal, JournalError, JournalErrorKind, JournalReader},
    knowledge::{Knowledge, Passage},
    partial::PartialJson,
    run::{Conversation, Fork, OutputError, Run},
    spec::{Access, Spec},
};

/// The future that a method of a `dyn` trait returns: `Box::pin(async move { … })`.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Locks data that no panic can leave half changed, so poisoning is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
