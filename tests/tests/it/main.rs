//! Tests that need the facade, or that cross crates.

#[cfg(feature = "providers")]
mod models;
