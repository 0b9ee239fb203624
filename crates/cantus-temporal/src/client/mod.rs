//! The caller's half of a run. It talks to the server alone, so it needs no worker to be up.

mod connect;
mod handle;
mod history;
mod run_builder;

use std::fmt;

use cantus_core::{Agent, Message};
use serde::Serialize;

pub(crate) use self::history::Entry;
pub use self::{
    connect::ClientBuilder,
    handle::{Events, RunHandle},
    run_builder::RunBuilder,
};
use crate::{
    TemporalError, Worker,
    wire::{MAX_PAYLOAD, too_large},
};

/// A connection to one namespace of a Temporal server. Clones are cheap and share it.
///
/// Needs the feature `temporal`.
///
/// ```no_run
/// # use cantus_temporal::Client;
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let client = Client::connect("localhost:7233").await?;
/// let run = client.run("librarian", "Find 3 science fiction novels").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(temporalio_client::Client);

impl Client {
    /// Connects to the namespace `default` at `address`, such as `localhost:7233`.
    ///
    /// # Errors
    /// If the server cannot be reached.
    pub async fn connect(address: impl Into<String>) -> Result<Self, TemporalError> {
        Self::builder(address).connect().await
    }

    /// Starts to set up a connection with another namespace, a key or certificates.
    pub fn builder(address: impl Into<String>) -> ClientBuilder {
        ClientBuilder::new(address.into())
    }

    /// A worker that serves the task queue `queue` with `agent`. A queue has one agent.
    pub fn worker(&self, queue: impl Into<String>, agent: Agent) -> Worker {
        Worker::new(self.clone(), queue.into(), agent)
    }

    /// A run in which the agent of the task queue `queue` answers `input`. It waits for a worker
    /// if none is up.
    pub fn run(&self, queue: impl Into<String>, input: impl Into<Message>) -> RunBuilder {
        RunBuilder::new(self.clone(), queue.into(), input.into())
    }

    /// The run `id`, which any process may have started.
    pub fn attach(&self, id: impl Into<String>) -> RunHandle {
        RunHandle::new(self.clone(), id.into())
    }

    pub(crate) fn sdk(&self) -> &temporalio_client::Client {
        &self.0
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use temporalio_client::NamespacedClient;
        f.debug_struct("Client").field("namespace", &self.0.namespace()).finish_non_exhaustive()
    }
}

/// Refuses what Temporal would not take, or a worker could not read back.
fn check_payload(what: &str, value: &impl Serialize) -> Result<(), TemporalError> {
    let invalid = |error| TemporalError::invalid(format!("{what} cannot be stored: {error}"));
    // A run's state holds it a few levels further down.
    let json = serde_json::to_vec(&[[[[[[[[value]]]]]]]]).map_err(invalid)?;
    if json.len() > MAX_PAYLOAD {
        return Err(TemporalError::invalid(too_large(what, json.len())));
    }
    serde_json::from_slice::<serde_json::Value>(&json).map(drop).map_err(invalid)
}
