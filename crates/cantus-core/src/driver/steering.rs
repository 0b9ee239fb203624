//! The way into a run for a user's later messages.

use tokio::sync::{mpsc, oneshot};

use crate::Message;

/// Sends a user's messages into a run while it goes. Get one from
/// [`RunBuilder::steering`](crate::RunBuilder::steering).
#[derive(Clone, Debug)]
pub struct Steering(mpsc::UnboundedSender<Sent>);

pub(crate) type Inbox = mpsc::UnboundedReceiver<Sent>;

/// A message, and where to say what became of it. Dropping that says that it came too late.
pub(crate) type Sent = (Message, oneshot::Sender<Result<(), SteeringError>>);

/// Why a run did not take a message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SteeringError {
    /// The run has its answer, or has paused or ended. Give the message to the next run.
    #[error("the message came too late for the run")]
    TooLate,
    /// The message is past a limit, which this names.
    #[error("{0}")]
    Invalid(String),
}

impl Steering {
    pub(crate) fn new() -> (Self, Inbox) {
        let (sender, inbox) = mpsc::unbounded_channel();
        (Self(sender), inbox)
    }

    /// Sends `message` at once. The model sees it in its next turn, after the calls under way.
    ///
    /// What this gives is ready when the run has recorded the message, on disk if it has a journal.
    /// It need not be awaited, and must not be before the run has started.
    ///
    /// # Errors
    /// If the run does not take the message.
    pub fn send(
        &self,
        message: impl Into<Message>,
    ) -> crate::BoxFuture<'static, Result<(), SteeringError>> {
        let (receipt, received) = oneshot::channel();
        let _ = self.0.send((message.into(), receipt));
        Box::pin(async { received.await.unwrap_or(Err(SteeringError::TooLate)) })
    }
}
