use std::{
    collections::HashSet,
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use cantus_core::{
    CheckedCall, Decision, Run,
    driver::{FormatVersion, Scheduler},
    event::{Event, EventKind, Outcome},
};
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{
    Client, check_payload,
    history::{Entry, Reader, Span, describe, export, workflow},
};
use crate::{
    TemporalError,
    wire::{DecisionSignal, Start},
    workflow::AgentWorkflow,
};

/// A run on Temporal. Any number of processes may hold one, and dropping it changes nothing.
#[derive(Clone, Debug)]
pub struct RunHandle {
    client: Client,
    id: String,
}

impl RunHandle {
    pub(super) fn new(client: Client, id: String) -> Self {
        Self { client, id }
    }

    /// The run's id, which is also its workflow's.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Waits until the run has ended, or is paused with no decision on its way.
    ///
    /// # Errors
    /// If the run failed or was terminated, or its history cannot be read.
    pub async fn wait(&self) -> Result<Run, TemporalError> {
        let mut reader = Reader::open(&self.client, &self.id, Span::Batched).await?;
        let mut events = Vec::new();
        while let Some(entry) = reader.next().await? {
            match entry {
                Entry::Events(published) => events.extend(published),
                Entry::Closed(reason) => {
                    return Err(TemporalError::failed(reason, run_of(events).ok()));
                }
                Entry::Sleep => continue,
                Entry::Start(_) | Entry::DecisionSignal(_) | Entry::Continued(_) | Entry::Other => {
                }
            }
            match events.last().and_then(ending) {
                Some(Outcome::Paused) if !reader.is_at_rest().await? => {}
                Some(_) => break,
                None => {}
            }
        }
        let run = run_of(events)?;
        let Outcome::Failed(error) = run.outcome().clone() else { return Ok(run) };
        Err(TemporalError::failed(error, Some(run)))
    }

    /// The run as it stands, without waiting. `None` if no worker has begun it.
    ///
    /// # Errors
    /// If its history cannot be read.
    pub async fn snapshot(&self) -> Result<Option<Run>, TemporalError> {
        let mut reader = Reader::open(&self.client, &self.id, Span::SoFar).await?;
        let mut events = Vec::new();
        while let Some(entry) = reader.next().await? {
            if let Entry::Events(published) = entry {
                events.extend(published);
            }
        }
        let run = (!events.is_empty()).then(|| run_of(events));
        run.transpose()
    }

    /// The run's events from its first, and then as they happen, through its pauses to its end.
    /// A reply comes whole, with no deltas.
    pub fn events(&self) -> Events {
        let Self { client, id } = self.clone();
        let opened = stream::once(async move { Reader::open(&client, &id, Span::Live).await });
        let batches =
            opened.map_ok(|reader| stream::try_unfold(Some(reader), next_batch)).try_flatten();
        Events(
            batches.map_ok(|batch| stream::iter(batch.into_iter().map(Ok))).try_flatten().boxed(),
        )
    }

    /// All that Temporal holds of the run, as its protobuf message `History`, for
    /// [`replay_history`](crate::replay_history).
    ///
    /// # Errors
    /// If there is no such run, or the server cannot be reached.
    pub async fn history(&self) -> Result<Vec<u8>, TemporalError> {
        Ok(prost::Message::encode_to_vec(&export(&self.client, &self.id).await?))
    }

    /// The calls that wait for a [decision](Self::decide), and have none on its way.
    ///
    /// # Errors
    /// If the run's history cannot be read.
    pub async fn pending(&self) -> Result<Vec<CheckedCall>, TemporalError> {
        // An approval may take longer than Temporal keeps the run's earlier executions.
        let mut reader = Reader::open(&self.client, &self.id, Span::Newest).await?;
        let (mut scheduler, mut decided) = (None, HashSet::new());
        while let Some(entry) = reader.next().await? {
            match entry {
                Entry::Start(start) => {
                    if let Start::Continued { state, decisions } = *start {
                        scheduler = Some(Scheduler::from(*state));
                        decided.extend(decisions.into_iter().map(|signal| signal.call));
                    }
                }
                Entry::Events(events) => {
                    let folded = match &mut scheduler {
                        Some(scheduler) => {
                            events.iter().try_for_each(|event| scheduler.apply(event))
                        }
                        None => Scheduler::after(&events).map(|first| scheduler = Some(first)),
                    };
                    folded.map_err(TemporalError::incompatible)?;
                }
                Entry::DecisionSignal(signal) => _ = decided.insert(signal.call),
                Entry::Closed(_) => scheduler = None,
                Entry::Sleep | Entry::Continued(_) | Entry::Other => {}
            }
        }
        let pending = scheduler.iter().flat_map(Scheduler::pending);
        Ok(pending.filter(|call| !decided.contains(&call.id)).collect())
    }

    /// Decides on a [pending](Self::pending) call, and returns once Temporal has stored the
    /// decision. If two processes decide at once, the run's `Decided` event tells which held.
    ///
    /// # Errors
    /// If the call waits for no decision, or the server cannot be reached.
    pub async fn decide(
        &self,
        call: impl Into<String>,
        decision: Decision,
    ) -> Result<(), TemporalError> {
        let signal = DecisionSignal { version: FormatVersion::FIRST, call: call.into(), decision };
        check_payload("the decision", &signal)?;
        let waiting: Vec<_> = self.pending().await?.into_iter().map(|call| call.id).collect();
        if !waiting.contains(&signal.call) {
            let DecisionSignal { call, .. } = signal;
            return Err(TemporalError::invalid(format!(
                "the call `{call}` does not wait for a decision; these do: {waiting:?}"
            )));
        }
        let signal = serde_json::to_value(signal).map_err(TemporalError::invalid)?;
        let workflow = workflow(&self.client, &self.id, None);
        let sent = workflow.signal(AgentWorkflow::decide, signal, Default::default()).await;
        sent.map_err(|error| {
            TemporalError::of_sdk(&format!("decide for the run `{}`", self.id), error)
        })
    }

    /// Asks the run to end with [`Outcome::Cancelled`], even if it is paused. Its calls are
    /// cancelled. A run that has ended stays as it is.
    ///
    /// # Errors
    /// If there is no such run, or the server cannot be reached.
    pub async fn cancel(&self) -> Result<(), TemporalError> {
        // This makes sure that the workflow is a run, and not another of the namespace's.
        describe(&self.client, &self.id).await?;
        let sent = workflow(&self.client, &self.id, None).cancel(Default::default()).await;
        sent.map_err(|error| TemporalError::of_sdk(&format!("cancel the run `{}`", self.id), error))
    }
}

fn run_of(events: Vec<Event>) -> Result<Run, TemporalError> {
    Ok(Scheduler::after(&events).map_err(TemporalError::incompatible)?.into_run(events))
}

/// How the run ended or paused, if `event` tells.
fn ending(event: &Event) -> Option<&Outcome> {
    let EventKind::Ended { outcome, .. } = &event.kind else { return None };
    event.parent.is_none().then_some(outcome)
}

/// The next events, with the reader if more will follow.
async fn next_batch(
    reader: Option<Reader>,
) -> Result<Option<(Vec<Event>, Option<Reader>)>, TemporalError> {
    let Some(mut reader) = reader else { return Ok(None) };
    while let Some(entry) = reader.next().await? {
        match entry {
            Entry::Events(events) => {
                let goes_on = events
                    .last()
                    .and_then(ending)
                    .is_none_or(|outcome| *outcome == Outcome::Paused);
                return Ok(Some((events, goes_on.then_some(reader))));
            }
            Entry::Closed(reason) => return Err(TemporalError::failed(reason, None)),
            Entry::Start(_)
            | Entry::DecisionSignal(_)
            | Entry::Sleep
            | Entry::Continued(_)
            | Entry::Other => {}
        }
    }
    Ok(None)
}

/// The stream of a run's [events](RunHandle::events). It ends with an error if the server cannot
/// be reached, or the workflow closes before the run's last event.
#[must_use = "a stream does nothing until it is polled"]
pub struct Events(BoxStream<'static, Result<Event, TemporalError>>);

impl Stream for Events {
    type Item = Result<Event, TemporalError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
