//! From the text that a model sent to the values that a skill takes.
//!
//! Applications depend on `cantus`, which re-exports what is documented here. The rest is for
//! `cantus-core`.
//!
//! A schema is compiled once into a `Plan`. Clean JSON goes straight into typed values through
//! the `reader`, which gives up at any doubt. Everything else is parsed leniently into a
//! `Json` tree, which `walk` coerces into clean JSON or refuses with every fault.

mod defaults;
mod error;
#[doc(hidden)]
pub mod json;
#[doc(hidden)]
pub mod panic;
#[doc(hidden)]
pub mod plan;
mod pool;
#[cfg(feature = "protobuf")]
#[doc(hidden)]
pub mod protobuf;
#[doc(hidden)]
pub mod reader;
mod scalar;
mod scan;
#[doc(hidden)]
pub mod schema;
mod shape;
#[doc(hidden)]
pub mod value;
#[doc(hidden)]
pub mod walk;

#[doc(hidden)]
pub use self::{
    defaults::with_defaults,
    error::{cut, nearest},
    json::Json,
    plan::{Node, NodeId, Plan},
    shape::{Shape, cut_reason, deserialize_clean},
};
pub use self::{
    error::{ArgsError, Coercion, Fault, FaultKind},
    pool::ParamPool,
    shape::parse_param,
};

/// The most bytes of arguments in one call.
#[doc(hidden)]
pub const MAX_BYTES: usize = 8 << 20;

/// The deepest nesting of lists and objects. It stays under serde_json's own limit of 128.
#[doc(hidden)]
pub const MAX_DEPTH: usize = 100;

/// Refuses input over [`MAX_BYTES`] before any of it is read.
#[doc(hidden)]
pub fn check_size(bytes: usize) -> Result<(), ArgsError> {
    if bytes > MAX_BYTES {
        let expected = format!("at most {MAX_BYTES} bytes");
        return Err(ArgsError::syntax(expected, format!("{bytes} bytes")));
    }
    Ok(())
}
