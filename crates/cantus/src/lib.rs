//! A framework for LLM agents.

pub use cantus_core::{BoxFuture, Call, CallResult, Failure, Image, Message, Opaque, Part, Role};

pub use cantus_core::{Cancel, Context, MissingValue, Spec};

/// The [`Model`](model::Model) trait, and the models that implement it.
pub mod model {
    pub use cantus_core::model::{
        Delta, Deltas, Finish, Model, ModelError, ModelErrorKind, Reply, Request, Usage,
    };
}

/// What an agent remembers, and how it finds it again.
pub mod memory {
    pub use cantus_core::memory::{
        Embed, Entries, Entry, Forget, Hit, Memory, MemoryError, MemoryErrorKind, MemoryExt,
        Purpose, Query, Scope,
    };
}
