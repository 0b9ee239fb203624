use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use cantus_core::{
    CheckedCall, Decision, Message, Output, Run,
    driver::{FormatVersion, Resolution, Scheduler, json_size, new_run_id},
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
    TemporalError, TemporalErrorKind,
    wire::{DecisionSignal, Start, SteeringSignal},
    workflow::AgentWorkflow,
};

/// With an activity's largest result, this stays under the 2 MB that the server lets come in
/// during one workflow task.
const MAX_STEERING: usize = 150_000;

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
            // Steering does not end a pause.
            let last =
                events.iter().rfind(|event| !matches!(event.kind, EventKind::Steered { .. }));
            match last.and_then(Event::ending) {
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

    /// The calls that wait for a [decision](Self::decide) or a [result](Self::give_result), and
    /// have none on its way.
    ///
    /// # Errors
    /// If the run's history cannot be read.
    pub async fn pending(&self) -> Result<Vec<CheckedCall>, TemporalError> {
        // An approval may take longer than Temporal keeps the run's earlier executions.
        let mut reader = Reader::open(&self.client, &self.id, Span::Newest).await?;
        let (mut scheduler, mut decided) = (None, Vec::new());
        while let Some(entry) = reader.next().await? {
            match entry {
                Entry::Start(start) => {
                    if let Start::Continued { state, decisions, .. } = *start {
                        scheduler = Some(Scheduler::from(*state));
                        decided.extend(decisions);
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
                    // A decision that lost a race must not pass for one on the call's next wait.
                    for call in events.iter().filter_map(decided_call) {
                        decided.retain(|signal: &DecisionSignal| signal.call != call);
                    }
                }
                Entry::DecisionSignal(signal) => decided.push(signal),
                Entry::Closed(_) => scheduler = None,
                Entry::Sleep | Entry::Continued(_) | Entry::Other => {}
            }
        }
        let pending = scheduler.iter().flat_map(Scheduler::pending);
        // A call that was approved may then wait for its result.
        let is_resolved = |call: &CheckedCall| {
            let is_for_it = |signal: &&DecisionSignal| signal.call == call.id;
            let fits = |signal: &DecisionSignal| {
                signal.resolution.find(&call.id, std::slice::from_ref(call)).is_ok()
            };
            decided.iter().filter(is_for_it).any(fits)
        };
        Ok(pending.filter(|call| !is_resolved(call)).collect())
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
        self.resolve(call.into(), Resolution::Decision(decision)).await
    }

    /// Gives its result to a [pending](Self::pending) call that
    /// [needs one](CheckedCall::needs_result), and returns once Temporal has stored it.
    ///
    /// # Errors
    /// If the call waits for no result, or the server cannot be reached.
    pub async fn give_result(
        &self,
        call: impl Into<String>,
        output: impl Into<Output>,
    ) -> Result<(), TemporalError> {
        self.resolve(call.into(), output.into().into()).await
    }

    async fn resolve(&self, call: String, resolution: Resolution) -> Result<(), TemporalError> {
        let is_result = matches!(resolution, Resolution::Result(_));
        let signal =
            DecisionSignal { version: FormatVersion::second_if(is_result), call, resolution };
        check_payload(if is_result { "the result" } else { "the decision" }, &signal)?;
        signal
            .resolution
            .find(&signal.call, &self.pending().await?)
            .map_err(TemporalError::invalid)?;
        let signal = serde_json::to_value(signal).map_err(TemporalError::invalid)?;
        let workflow = workflow(&self.client, &self.id, None);
        let sent = workflow.signal(AgentWorkflow::decide, signal, Default::default()).await;
        sent.map_err(|error| {
            TemporalError::of_sdk(&format!("decide for the run `{}`", self.id), error)
        })
    }

    /// Sends a user's message into the run, paused or not, for the model's next turn. It returns
    /// once a worker has recorded the message.
    ///
    /// # Errors
    /// [`TooLate`](TemporalErrorKind::TooLate) if the run has its answer or has ended. Also if the
    /// message is over 150 kB, or the server cannot be reached.
    pub async fn steer(&self, message: impl Into<Message>) -> Result<(), TemporalError> {
        let sent = new_run_id().to_string();
        let (version, message) = (FormatVersion::second_if(true), message.into());
        let signal = SteeringSignal { version, receipt: sent.clone(), message };
        let bytes = json_size(&signal);
        if bytes > MAX_STEERING {
            return Err(TemporalError::invalid(format!(
                "the message takes {bytes} bytes, and steering may take {MAX_STEERING}"
            )));
        }
        let mut reader = Reader::open(&self.client, &self.id, Span::Live).await?;
        let signal = serde_json::to_value(signal).map_err(TemporalError::invalid)?;
        let workflow = workflow(&self.client, &self.id, None);
        let signalled = workflow.signal(AgentWorkflow::steer, signal, Default::default()).await;
        // The server knows no open workflow of this id once the run has ended.
        let refusal = signalled
            .map_err(|error| TemporalError::of_sdk(&format!("steer the run `{}`", self.id), error));
        refusal.or_else(|error| {
            if error.kind() == TemporalErrorKind::NotFound { Ok(()) } else { Err(error) }
        })?;
        let is_receipt = |event: &Event| matches!(&event.kind, EventKind::Steered { receipt: Some(receipt), .. } if *receipt == sent);
        while let Some(entry) = reader.next().await? {
            if matches!(&entry, Entry::Events(events) if events.iter().any(is_receipt)) {
                return Ok(());
            }
        }
        let message = format!("the message came too late for the run `{}`", self.id);
        Err(TemporalError::new(TemporalErrorKind::TooLate, message))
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

/// The call that `event` decides on, by the id that it had while pending.
fn decided_call(event: &Event) -> Option<String> {
    let EventKind::Decided { id, .. } = &event.kind else { return None };
    Some(event.run.split_once('/').map_or_else(|| id.clone(), |(_, path)| format!("{path}/{id}")))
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
                    .and_then(Event::ending)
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
