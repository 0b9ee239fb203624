//! Skills, the agent loop, and the traits that cantus's models and memories implement.
//!
//! Applications depend on `cantus`, which re-exports this crate. A new model or memory needs only
//! this one.

mod args;
pub mod memory;
mod message;
pub mod model;
mod skill;

pub use self::message::{Call, CallResult, Failure, Image, Message, Opaque, Part, Role};

pub use self::args::{ArgsError, Coercion, Fault, FaultKind, ParamPool, parse_param};
#[doc(hidden)]
pub use self::skill::support as __private;
pub use self::skill::{
    CallError, Cancel, Checked, Context, FallibleFn, MissingValue, Output, Param, Registry,
    RegistryError, Skill, SkillBuilder, SkillError, SkillFn, Spec, get_registry, register_skill,
};

/// The future that a method of a `dyn` trait returns: `Box::pin(async move { … })`.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
