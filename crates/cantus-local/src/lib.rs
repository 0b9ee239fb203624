//! A language model that runs in this process, with its calls constrained by a grammar of the
//! agent's skills.
//!
//! ```no_run
//! use cantus_core::{Agent, blocking::wait};
//!
//! let agent = Agent::new(cantus_local::LocalModel::recommended());
//! println!("{:?}", wait(agent.run("Hello!"))?.answer());
//! # Ok::<(), cantus_core::RunError>(())
//! ```
//!
//! From the top down: `model` admits requests, `chat` turns one into prompts and grammars,
//! `inference` decodes tokens, caches prefixes and batches requests, `network` is the forward pass,
//! `weights` loads and packs the tensors, `template` runs Jinja, and `kernel` is the SIMD arithmetic.

// A new variant of one of core's enums must fail the lint in every match that does not name it.
#![warn(clippy::wildcard_enum_match_arm)]

mod cache_file;
mod chat;
mod error;
mod inference;
mod kernel;
mod model;
mod network;
#[cfg(test)]
#[path = "../tests/peers/mod.rs"]
mod peers;
mod settings;
mod template;
#[cfg(test)]
#[path = "../tests/it/tiny/mod.rs"]
mod tiny;
mod weights;

pub use self::{
    model::LocalModel,
    settings::{Prompting, Quantization},
};
