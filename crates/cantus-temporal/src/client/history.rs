//! Reads a run from its workflow's history, across the executions that continue one another.

#![expect(
    clippy::wildcard_enum_match_arm,
    reason = "most of Temporal's own events mean nothing here"
)]

use std::time::Duration;

use cantus_core::event::Event;
use futures_util::{FutureExt, StreamExt};
use serde::de::DeserializeOwned;
use temporalio_client::{
    HistoryEventFilterType, NamespacedClient, WorkflowExecutionDescription, WorkflowExecutionInfo,
    WorkflowFetchHistoryOptions, WorkflowHandle, WorkflowHistory, errors::WorkflowInteractionError,
};
use temporalio_common::protos::{
    coresdk::common::extract_local_activity_marker_details,
    temporal::api::{
        common::v1::Payloads,
        history::v1::{History, HistoryEvent, history_event::Attributes},
    },
};

use super::Client;
use crate::{
    TemporalError, TemporalErrorKind,
    wire::{Batch, DecisionSignal, Input, Start},
    workflow::AgentWorkflow,
};

/// A request for each of a step's six batches of events would cost the server nearly as much as
/// the step. A reader that is in no hurry lets them gather this long.
const GATHERING: Duration = Duration::from_millis(400);

/// What an event of Temporal's means for the run.
pub(crate) enum Entry {
    Start(Box<Start>),
    Events(Vec<Event>),
    DecisionSignal(DecisionSignal),
    /// The workflow goes on by itself when the timer fires.
    Sleep,
    /// The id of the next execution.
    Continued(String),
    /// The workflow is over, for this reason.
    Closed(String),
    Other,
}

impl Entry {
    pub(crate) fn of(event: HistoryEvent) -> Result<Self, TemporalError> {
        let Some(attributes) = event.attributes else { return Ok(Self::Other) };
        Ok(match attributes {
            Attributes::WorkflowExecutionStartedEventAttributes(started) => {
                Self::Start(Box::new(first::<Input>(started.input)?.start))
            }
            Attributes::MarkerRecordedEventAttributes(mut marker) => {
                match extract_local_activity_marker_details(&mut marker.details) {
                    (Some(data), Some(result)) if data.activity_type == "cantus.publish" => {
                        Self::events(parse(&result.data)?)
                    }
                    _ => Self::Other,
                }
            }
            Attributes::ActivityTaskScheduledEventAttributes(activity)
                if activity.activity_type.as_ref().is_some_and(|of| of.name == "cantus.show") =>
            {
                Self::events(first(activity.input)?)
            }
            Attributes::WorkflowExecutionSignaledEventAttributes(signal)
                if signal.signal_name == "cantus.decide" =>
            {
                first(signal.input).map_or(Self::Other, Self::DecisionSignal)
            }
            Attributes::TimerStartedEventAttributes(_) => Self::Sleep,
            Attributes::WorkflowExecutionContinuedAsNewEventAttributes(continued) => {
                Self::Continued(continued.new_execution_run_id)
            }
            Attributes::WorkflowExecutionFailedEventAttributes(failed) => {
                Self::Closed(failed.failure.unwrap_or_default().message)
            }
            Attributes::WorkflowExecutionTerminatedEventAttributes(terminated) => {
                Self::Closed(format!("the workflow was terminated: {}", terminated.reason))
            }
            Attributes::WorkflowExecutionTimedOutEventAttributes(_) => {
                Self::Closed("the workflow timed out".into())
            }
            Attributes::WorkflowExecutionCompletedEventAttributes(_)
            | Attributes::WorkflowExecutionCanceledEventAttributes(_) => {
                Self::Closed("the workflow has ended".into())
            }
            _ => Self::Other,
        })
    }

    fn events(batch: Batch) -> Self {
        Self::Events(batch.events.into_iter().map(|(_, event)| event).collect())
    }
}

fn first<T: DeserializeOwned>(payloads: Option<Payloads>) -> Result<T, TemporalError> {
    parse(payloads.unwrap_or_default().payloads.first().map_or(&[], |payload| &payload.data))
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, TemporalError> {
    serde_json::from_slice(json).map_err(TemporalError::incompatible)
}

/// The workflow of the run `id`, at `execution` or else at its newest.
pub(super) fn workflow(
    client: &Client,
    id: &str,
    execution: Option<String>,
) -> WorkflowHandle<temporalio_client::Client, AgentWorkflow> {
    let info = WorkflowExecutionInfo::builder().namespace(client.sdk().namespace()).workflow_id(id);
    WorkflowHandle::new(client.sdk().clone(), info.maybe_run_id(execution).build())
}

/// How much of a history to read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Span {
    /// The newest execution, as far as it has come.
    Newest,
    /// Every execution, as far as they have come.
    SoFar,
    /// Every execution, with what is yet to come.
    Live,
    /// As `Live`, but only an execution's end comes at once.
    Batched,
}

pub(super) struct Reader {
    client: Client,
    id: String,
    span: Span,
    history: WorkflowHistory,
    /// Yields when `execution` has closed.
    closing: Option<WorkflowHistory>,
    execution: String,
    /// The id of the last event of Temporal's that was read from `execution`.
    position: i64,
    /// How the server last described the newest execution.
    newest: WorkflowExecutionDescription,
}

impl Reader {
    pub(super) async fn open(client: &Client, id: &str, span: Span) -> Result<Self, TemporalError> {
        let newest = describe(client, id).await?;
        let execution = match (span, &newest.raw().workflow_execution_info) {
            (Span::SoFar | Span::Live | Span::Batched, Some(info))
                if !info.first_run_id.is_empty() =>
            {
                &info.first_run_id
            }
            _ => newest.run_id(),
        };
        let (history, execution) = (fetch(client, id, execution, span), execution.to_owned());
        let closing = closing(client, id, &execution, span);
        Ok(Self {
            client: client.clone(),
            id: id.to_owned(),
            span,
            history,
            closing,
            execution,
            position: 0,
            newest,
        })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Entry>, TemporalError> {
        let Some(event) = self.next_event().await else { return Ok(None) };
        let event = event
            .map_err(|error| self.explain(TemporalError::of_sdk(&reading(&self.id), error)))?;
        self.position = event.event_id;
        let entry = Entry::of(event)?;
        if let Entry::Continued(execution) = &entry {
            self.history = fetch(&self.client, &self.id, execution, self.span);
            self.closing = closing(&self.client, &self.id, execution, self.span);
            (self.execution, self.position) = (execution.clone(), 0);
        }
        Ok(Some(entry))
    }

    async fn next_event(&mut self) -> Option<Result<HistoryEvent, WorkflowInteractionError>> {
        if let Some(at_hand) = self.history.next().now_or_never() {
            return at_hand;
        }
        if !self.is_behind()
            && let Some(closing) = &mut self.closing
            && tokio::time::timeout(GATHERING, closing.next()).await.is_ok()
        {
            self.closing = None;
        }
        self.history.next().await
    }

    /// Whether the server is known to have more.
    fn is_behind(&self) -> bool {
        self.newest.run_id() == self.execution && self.position < self.length()
    }

    /// Whether all has been read, and no worker has anything to do.
    pub(super) async fn is_at_rest(&mut self) -> Result<bool, TemporalError> {
        if self.is_behind() {
            return Ok(false);
        }
        self.newest = describe(&self.client, &self.id).await?;
        let is_read = self.newest.run_id() == self.execution && self.position >= self.length();
        let newest = self.newest.raw();
        Ok(is_read
            && newest.pending_workflow_task.is_none()
            && newest.pending_activities.is_empty())
    }

    fn length(&self) -> i64 {
        self.newest.history_length().try_into().unwrap_or(i64::MAX)
    }

    fn explain(&self, error: TemporalError) -> TemporalError {
        if error.kind() != TemporalErrorKind::NotFound || self.newest.run_id() == self.execution {
            return error;
        }
        let message =
            format!("the first events of the run `{}` are past the namespace's retention", self.id);
        TemporalError::new(TemporalErrorKind::NotFound, message)
    }
}

/// The events of the executions that the server still has, oldest first.
pub(super) async fn export(client: &Client, id: &str) -> Result<History, TemporalError> {
    let mut executions = Vec::new();
    let mut execution = describe(client, id).await?.run_id().to_owned();
    while !execution.is_empty() {
        let events = match fetch(client, id, &execution, Span::SoFar).into_events().await {
            Err(WorkflowInteractionError::NotFound(_)) if !executions.is_empty() => break,
            events => events.map_err(|error| TemporalError::of_sdk(&reading(id), error))?,
        };
        execution = match events.first().and_then(|first| first.attributes.as_ref()) {
            Some(Attributes::WorkflowExecutionStartedEventAttributes(started)) => {
                started.continued_execution_run_id.clone()
            }
            _ => String::new(),
        };
        executions.push(events);
    }
    Ok(History { events: executions.into_iter().rev().flatten().collect() })
}

fn fetch(client: &Client, id: &str, execution: &str, span: Span) -> WorkflowHistory {
    let waits = matches!(span, Span::Live | Span::Batched);
    let options = WorkflowFetchHistoryOptions::builder().wait_new_event(waits);
    workflow(client, id, Some(execution.to_owned())).fetch_history(options.build())
}

fn closing(client: &Client, id: &str, execution: &str, span: Span) -> Option<WorkflowHistory> {
    let options = WorkflowFetchHistoryOptions::builder()
        .wait_new_event(true)
        .event_filter_type(HistoryEventFilterType::CloseEvent);
    (span == Span::Batched)
        .then(|| workflow(client, id, Some(execution.to_owned())).fetch_history(options.build()))
}

pub(super) async fn describe(
    client: &Client,
    id: &str,
) -> Result<WorkflowExecutionDescription, TemporalError> {
    let described = workflow(client, id, None).describe(Default::default()).await;
    let described = described.map_err(|error| TemporalError::of_sdk(&reading(id), error))?;
    match described.workflow_type() {
        "cantus.run" => Ok(described),
        other => Err(TemporalError::new(
            TemporalErrorKind::NotFound,
            format!("`{id}` is no run of cantus's, but a `{other}` workflow"),
        )),
    }
}

fn reading(id: &str) -> String {
    format!("read the run `{id}`")
}
