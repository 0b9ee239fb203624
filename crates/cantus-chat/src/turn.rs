use std::fmt;

use cantus_core::{Agent, Conversation, Message, Run, RunBuilder};

use crate::{
    ChatError, Result,
    hold::Hold,
    log::{Log, Opening},
    record::Loaded,
};

/// The right to add one run to a [`Chat`](crate::Chat), or to resume its newest. It lasts until that
/// run ends, pauses or is dropped.
#[must_use = "dropping a turn gives it up"]
pub struct Turn {
    hold: Hold,
    newest: u32,
    /// The run that a new one follows.
    parent: Option<Loaded>,
    message_id: Option<String>,
}

impl Turn {
    pub(crate) fn new(hold: Hold, last: Option<Loaded>) -> Self {
        let newest = last.as_ref().map_or(0, |last| last.number);
        Self { hold, newest, parent: last, message_id: None }
    }

    /// The run that this turn follows or resumes. No one else can change it meanwhile.
    pub fn last_run(&self) -> Option<&Run> {
        self.parent.as_ref().map(|parent| &parent.run)
    }

    /// Branches the chat, so that the new run takes the place of the run `number` and all after it.
    /// That is how a message is edited or answered again. The old branch stays stored.
    ///
    /// # Errors
    /// If there is no such run, or the store fails.
    pub async fn instead_of(self, number: u32) -> Result<Self> {
        match self.hold.chat.parent_of(number).await? {
            0 => Ok(Self { parent: None, ..self }),
            parent => self.after(parent).await,
        }
    }

    /// Has the new run follow the run `number`, which may be on an old branch.
    ///
    /// # Errors
    /// If there is no such run, or the store fails.
    pub async fn after(self, number: u32) -> Result<Self> {
        Ok(Self { parent: Some(self.hold.chat.load(number).await?), ..self })
    }

    /// Stores the id that the client has for the user's message.
    #[cfg(feature = "web")]
    pub(crate) fn with_message_id(self, id: impl Into<String>) -> Result<Self> {
        let id = id.into();
        crate::store::check_text("a message's id", &id, crate::store::MAX_ID_BYTES)?;
        Ok(Self { message_id: Some(id), ..self })
    }

    /// A run that answers `message`, with the chat's history and with the user as its memory's scope.
    /// Calls that still wait in the run before it never run.
    pub fn run(self, agent: &Agent, message: impl Into<Message>) -> RunBuilder {
        let conversation = self.last_run().map_or_else(Conversation::new, Run::conversation);
        let (user, cancel) = (self.hold.chat.key.user.clone(), self.hold.holder.cancel.clone());
        let opening = Opening {
            parent: self.parent.map(|parent| (parent.number, parent.history)),
            message_id: self.message_id,
        };
        let log = Log::new(self.hold, self.newest + 1, 0, Some(opening));
        agent.run(message).conversation(conversation).scope(user).cancel_on(cancel).log(log)
    }

    /// Goes on with the newest run, after a pause, a failure or a crash. Give it your
    /// [decisions](RunBuilder::decide).
    ///
    /// # Errors
    /// If the chat has no run, or this turn has branched it.
    pub fn resume(self, agent: &Agent) -> Result<RunBuilder> {
        let last = self.parent.filter(|parent| parent.number == self.newest);
        let last = last.ok_or_else(|| ChatError::no_such("run to resume"))?;
        let cancel = self.hold.holder.cancel.clone();
        let log = Log::new(self.hold, last.number, last.batches, None);
        Ok(agent.resume(last.run).cancel_on(cancel).log(log))
    }

    /// The number of the chat's newest run, or 0.
    #[cfg(any(feature = "terminal", feature = "web"))]
    pub(crate) fn newest(&self) -> u32 {
        self.newest
    }

    /// The newest run, if it failed. Trying again resumes it, so that its effects are not repeated.
    #[cfg(any(feature = "terminal", feature = "web"))]
    pub(crate) fn failed_run(&self) -> Option<&Run> {
        self.last_run().filter(|run| matches!(run.outcome(), cantus_core::Outcome::Failed(_)))
    }

    /// The run `number`, if it is the newest and its process has left it unfinished.
    #[cfg(feature = "web")]
    pub(crate) fn broken_run(&self, number: u32) -> Option<&Run> {
        self.last_run().filter(|run| {
            self.newest == number && *run.outcome() == cantus_core::Outcome::Unfinished
        })
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Turn").field("chat", &self.hold.chat).finish_non_exhaustive()
    }
}
