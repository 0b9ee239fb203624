//! Runs cantus agents durably, as Temporal workflows.
//!
//! A [`Worker`] serves one agent on one task queue. It drives the same state machine as a local
//! run, with the model's turns and the skills' calls as activities. A [`Client`] starts runs, and
//! reads their events from Temporal's history.
//!
//! ```no_run
//! # use cantus_core::Agent;
//! use cantus_temporal::{Client, TemporalError};
//!
//! async fn serve(agent: Agent) -> Result<(), TemporalError> {
//!     let client = Client::connect("localhost:7233").await?;
//!     client.worker("librarian", agent).run().await
//! }
//!
//! async fn ask() -> Result<(), TemporalError> {
//!     let client = Client::connect("localhost:7233").await?;
//!     let run = client.run("librarian", "Find 3 science fiction novels").await?;
//!     println!("{:?}", run.answer());
//!     Ok(())
//! }
//! ```

#![warn(clippy::wildcard_enum_match_arm)]

mod activities;
mod client;
mod error;
mod replay;
mod wire;
mod worker;
mod workflow;

pub use self::{
    client::{Client, ClientBuilder, Events, RunBuilder, RunHandle},
    error::{TemporalError, TemporalErrorKind},
    replay::replay_history,
    worker::{RunInfo, Worker},
};
