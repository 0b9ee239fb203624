use cantus_core::event::Event;
use prost::Message;
use temporalio_common::protos::temporal::api::history::v1::History;
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};
use tokio::runtime::Handle;

use crate::{TemporalError, client::Entry, workflow::AgentWorkflow};

/// Checks that this release of cantus can take up a run from its
/// [history](crate::RunHandle::history), and gives the events that it holds. It needs no server
/// and no agent. Try it on your open runs before you upgrade their workers.
///
/// # Errors
/// If the history cannot be read, or this release would have acted otherwise.
pub async fn replay_history(history: impl Into<Vec<u8>>) -> Result<Vec<Event>, TemporalError> {
    let (history, runtime) = (history.into(), Handle::current());
    let thread = tokio::task::spawn_blocking(move || runtime.block_on(replay(&history)));
    thread.await.map_err(TemporalError::incompatible)?
}

async fn replay(history: &[u8]) -> Result<Vec<Event>, TemporalError> {
    let history = History::decode(history).map_err(TemporalError::incompatible)?;
    if history.events.is_empty() {
        return Err(TemporalError::incompatible("it is empty"));
    }
    let options = WorkflowReplayerOptions::new().register_workflow::<AgentWorkflow>();
    let options = options.map_err(TemporalError::incompatible)?.build();
    let replayer = WorkflowReplayer::new(options).map_err(TemporalError::incompatible)?;
    let mut events = Vec::new();
    for execution in history.events.chunk_by(|_, next| next.event_id != 1) {
        for recorded in execution {
            if let Entry::Events(published) = Entry::of(recorded.clone())? {
                events.extend(published);
            }
        }
        let execution = History { events: execution.to_vec() };
        replayer.replay_workflow(execution.into()).await.map_err(TemporalError::incompatible)?;
    }
    Ok(events)
}
