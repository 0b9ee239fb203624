use std::{fmt, sync::Arc, time::Duration};

use cantus_core::{Run, event::Event};
use tokio::time::{Instant, sleep};

use crate::{
    ChatError, ChatErrorKind, Result, Turn,
    chats::Shared,
    hold::Hold,
    lock,
    store::{self, Key, Store},
};

/// How long deleting waits for a run to stop. It outlasts the lease of a process that has died.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);
const STOP_POLL: Duration = Duration::from_millis(20);

/// One of a user's chats: a run for each of their messages, numbered from 1.
#[derive(Clone)]
pub struct Chat {
    pub(crate) shared: Arc<Shared>,
    pub(crate) key: Key,
}

/// A run in a chat's [history](Chat::history).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredRun {
    /// Its number in the chat.
    pub number: u32,
    /// The id that a web client gave its message, or else the run's own.
    pub message_id: String,
    /// Its events. The first lacks the conversation before the run, which [`Chat::run`] has.
    pub events: Vec<Event>,
}

/// # Errors
/// Each of these fails if the store does, or if an id is empty or too long.
impl Chat {
    /// Its id, among its user's chats.
    pub fn id(&self) -> &str {
        &self.key.chat
    }

    /// Takes the right to add to the chat, which one caller has at a time, in any process.
    ///
    /// # Errors
    /// With [`Busy`](ChatErrorKind::Busy) if another has it.
    pub async fn take_turn(&self) -> Result<Turn> {
        let hold = Hold::take(self).await?;
        let last = self.load_last().await?;
        Ok(Turn::new(hold, last))
    }

    /// The runs that lead to the newest one, oldest first. Those that were
    /// [replaced](Turn::instead_of) are left out.
    pub async fn history(&self) -> Result<Vec<StoredRun>> {
        self.load_branch().await
    }

    /// A whole run, to inspect or replay, whether or not it has been replaced.
    pub async fn run(&self, number: u32) -> Result<Run> {
        Ok(self.load(number).await?.run)
    }

    /// The newest run. It may be paused, or [unfinished](cantus_core::Outcome::Unfinished).
    pub async fn last_run(&self) -> Result<Option<Run>> {
        Ok(self.load_last().await?.map(|last| last.run))
    }

    /// Cancels the run that has the turn, if one has. In another process that takes up to a second.
    pub async fn stop(&self) -> Result<()> {
        let holder = lock(&self.shared.holders).get(&self.key).cloned();
        holder.inspect(|holder| holder.cancel.cancel());
        self.store()?.request_stop(&self.key).await
    }

    /// Sets the title.
    pub async fn rename(&self, title: &str) -> Result<()> {
        store::check_text("a title", title, store::MAX_TITLE_BYTES)?;
        let is_found = self.store()?.rename(&self.key, title).await?;
        is_found.then_some(()).ok_or_else(|| ChatError::no_such("such chat"))
    }

    /// Stops the chat's run, and deletes the chat with all its branches.
    pub async fn delete(&self) -> Result<()> {
        let deadline = Instant::now() + STOP_TIMEOUT;
        let hold = loop {
            match Hold::take(self).await {
                Err(error) if error.kind() == ChatErrorKind::Busy && Instant::now() < deadline => {
                    self.stop().await?;
                    sleep(STOP_POLL).await;
                }
                hold => break hold?,
            }
        };
        self.shared.histories.remove(&self.key);
        self.store()?.delete(&self.key).await?;
        drop(hold);
        self.settled().await;
        Ok(())
    }

    /// The store, once the ids are known to fit in it.
    pub(crate) fn store(&self) -> Result<&dyn Store> {
        store::check_text("a user's name", &self.key.user, store::MAX_USER_BYTES)?;
        store::check_text("a chat's id", &self.key.chat, store::MAX_ID_BYTES)?;
        Ok(&*self.shared.store)
    }
}

impl fmt::Debug for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat").field("user", &self.key.user).field("id", &self.key.chat).finish()
    }
}
