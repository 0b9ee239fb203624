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

/// The text of a run's replies as it is written. If the run ends without an answer, the last item
/// is an error that says why and holds the run. Dropping it cancels the run.
#[derive(Debug)]
#[must_use = "a run does nothing until its stream is polled"]
pub struct TextStream(pub(super) Option<RunStream>);

impl Stream for TextStream {
    type Item = Result<String, RunError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Some(events) = &mut self.0 else { return Poll::Ready(None) };
        while let Some(event) = std::task::ready!(Pin::new(&mut *events).poll_next(cx)) {
            if let Some(text) = event.text_delta() {
                return Poll::Ready(Some(Ok(text.to_owned())));
            }
        }
        let Some(RunStream { state: State::Finished(result), .. }) = self.0.take() else {
            return Poll::Ready(None);
        };
        Poll::Ready(result.and_then(Run::into_answer).err().map(Err))
    }
}
