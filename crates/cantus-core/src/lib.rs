//! Skills, the agent loop, and the traits that cantus's models and memories implement.
//!
//! Applications depend on `cantus`, which re-exports this crate. A new model or memory needs only
//! this one.

pub mod memory;
mod message;
pub mod model;
mod skill;

pub use self::message::{Call, CallResult, Failure, Image, Message, Opaque, Part, Role};

pub use self::skill::{Cancel, Context, MissingValue, Spec};

/// The future that a method of a `dyn` trait returns: `Box::pin(async move { … })`.
pub type BoxFuture<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;
