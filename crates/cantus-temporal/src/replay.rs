use cantus_core::event::Event;
use temporalio_client::WorkflowHistory;
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};
use tokio::runtime::Handle;

use crate::{TemporalError, client::Entry, workflow::AgentWorkflow};

/// Checks that this release of cantus can take up a workflow from its history, and gives the
/// events that it holds. It needs no server and no agent.
///
/// `json` is what `temporal workflow show --output json` prints. Run this on your open workflows
/// before you upgrade their workers.
///
/// # Errors
/// If the history cannot be read, or this release would have acted otherwise.
pub async fn replay_history(json: impl Into<Vec<u8>>) -> Result<Vec<Event>, TemporalError> {
    let (json, runtime) = (json.into(), Handle::current());
    let thread = tokio::task::spawn_blocking(move || runtime.block_on(replay(&json)));
    thread.await.map_err(TemporalError::incompatible)?
}

async fn replay(json: &[u8]) -> Result<Vec<Event>, TemporalError> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    let history = || WorkflowHistory::from_json(json).map_err(TemporalError::incompatible);
    let mut events = Vec::new();
    for recorded in history()?.into_events().await.map_err(TemporalError::incompatible)? {
        if let Entry::Events(published) = Entry::of(recorded)? {
            events.extend(published);
        }
    }
    let options = WorkflowReplayerOptions::new().register_workflow::<AgentWorkflow>();
    let options = options.map_err(TemporalError::incompatible)?.build();
    let replayer = WorkflowReplayer::new(options).map_err(TemporalError::incompatible)?;
    replayer.replay_workflow(history()?).await.map_err(TemporalError::incompatible)?;
    Ok(events)
}
