//! Skills, the agent loop, and the traits that cantus's models and memories implement.
//!
//! Applications depend on `cantus`, which re-exports this crate. A new model or memory needs only
//! this one.

mod agent;
mod args;
pub mod blocking;
#[doc(hidden)]
pub mod driver;
pub mod event;
mod journal;
mod json;
mod machine;
pub mod memory;
mod message;
pub mod model;
#[cfg(feature = "protobuf")]
mod protobuf;
mod run;
mod skill;
pub mod testing;
mod version;

pub use self::message::{Call, CallResult, Failure, Image, Message, Opaque, Part, Role};

pub use self::args::{ArgsError, Coercion, Fault, FaultKind, ParamPool, parse_param};
#[doc(hidden)]
pub use self::skill::support as __private;
pub use self::skill::{
    CallError, Cancel, Checked, Context, FallibleFn, MissingValue, Output, Param, Registry,
    RegistryError, Skill, SkillBuilder, SkillError, SkillFn, Spec, get_registry, register_skill,
};

pub use self::{
    agent::{Agent, AgentBuilder, Resumable, RunBuilder, RunStream},
    driver::{Divergence, Replay},
    event::{CheckedCall, Decision, Outcome},
    journal::{Journal, JournalError, JournalErrorKind, JournalReader},
    run::{Cause, Conversation, Fork, OutputError, Run, RunError},
};

/// The future that a method of a `dyn` trait returns: `Box::pin(async move { … })`.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Locks data that no panic can leave half changed, so poisoning is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
