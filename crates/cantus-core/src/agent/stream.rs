use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::Stream;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::{
    Run, RunError,
    driver::{Backstop, Clock},
    event::{Event, EventKind, Outcome},
};

/// The events of a run as they happen. Work that has started finishes whether or not this is
/// polled, and new work starts only once the earlier events have been taken. Dropping the stream
/// cancels the run. If the run fails, the last event is an `Ended` that holds the error.
#[must_use = "a run does nothing until its stream is polled"]
pub struct RunStream {
    state: State,
    events: UnboundedReceiver<Event>,
    has_told_failure: bool,
}

enum State {
    Running(Backstop<Result<Run, RunError>>),
    Finished(Result<Run, RunError>),
}

impl RunStream {
    pub(super) fn new(
        run: Backstop<Result<Run, RunError>>,
        events: UnboundedReceiver<Event>,
    ) -> Self {
        Self { state: State::Running(run), events, has_told_failure: false }
    }

    /// Takes the run to its end, if it is not there yet, and gives what awaiting it would have.
    ///
    /// # Errors
    /// If the run failed.
    pub async fn finish(self) -> Result<Run, RunError> {
        drop(self.events);
        match self.state {
            State::Running(run) => run.await,
            State::Finished(result) => result,
        }
    }
}

impl Stream for RunStream {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let this = &mut *self;
        if let State::Running(run) = &mut this.state
            && let Poll::Ready(result) = run.poll_run(cx, || this.events.is_empty())
        {
            this.state = State::Finished(result);
            this.events.close();
        }
        let event = std::task::ready!(this.events.poll_recv(cx));
        match (event, &this.state) {
            (Some(event), _) => {
                let failed = matches!(event.kind, EventKind::Ended { outcome: Outcome::Failed(_) });
                this.has_told_failure = failed && event.parent.is_none();
                Poll::Ready(Some(event))
            }
            (None, State::Finished(Err(error))) if !this.has_told_failure => {
                this.has_told_failure = true;
                Poll::Ready(Some(failure(error)))
            }
            (None, State::Finished(_)) => Poll::Ready(None),
            (None, State::Running(_)) => Poll::Pending,
        }
    }
}

/// Tells of an error that the run itself could not record, as when it never started.
fn failure(error: &RunError) -> Event {
    Event {
        run: error.run().map_or("", Run::id).into(),
        parent: None,
        time: Clock::new().now(),
        kind: EventKind::Ended { outcome: Outcome::Failed(error.to_string()) },
    }
}

impl fmt::Debug for RunStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunStream").finish_non_exhaustive()
    }
}
