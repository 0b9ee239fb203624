//! Calls as Protocol Buffers.
//!
//! A [`Layout`] gives each field of a plan a number and a wire type. From it come the `.proto`
//! file, and the two paths that JSON has too: a `reader` straight into typed values, and a
//! `tree` for the walk, which gives the same defaults and errors.

mod layout;
mod names;
pub mod reader;
mod render;
mod tree;
mod wire;

pub use self::layout::Layout;
