//! Tests that need the facade, or that cross crates.

mod manual;
#[cfg(feature = "providers")]
mod models;
mod programs;
#[cfg(feature = "protobuf")]
mod protoc;
