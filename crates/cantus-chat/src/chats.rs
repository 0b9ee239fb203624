use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use crate::{
    Chat, Result,
    hold::Holder,
    lock,
    record::Histories,
    store::{self, Key, Store},
};

/// Every user's chats. Clones are cheap and share everything.
///
/// Needs the feature `chats`.
///
/// ```no_run
/// # use cantus_chat::Chats;
/// # async fn example(agent: cantus_core::Agent) -> Result<(), Box<dyn std::error::Error>> {
/// let chat = Chats::open("chats.db")?.chat("mei", "order-1217");
/// chat.take_turn().await?.run(&agent, "Where is my order?").await?;
/// let run = chat.take_turn().await?.run(&agent, "Cancel it").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Chats(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) store: Box<dyn Store>,
    /// Who has the turn of each chat, in this process.
    pub(crate) holders: Mutex<HashMap<Key, Arc<Holder>>>,
    pub(crate) histories: Histories,
}

/// A line in a user's list of chats.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatInfo {
    /// Its id, among its user's chats.
    pub id: String,
    /// The start of its first message, unless it has been [renamed](Chat::rename).
    pub title: String,
    /// When a run last wrote to it.
    pub updated: SystemTime,
}

impl Chats {
    /// Chats in RAM.
    pub fn new() -> Self {
        Self::on(store::Ram::default())
    }

    /// Chats in an SQLite file, which is made if it is missing. One process holds it at a time.
    ///
    /// Needs the feature `sqlite`.
    ///
    /// # Errors
    /// If the file cannot be opened, is in use, or holds something else.
    #[cfg(feature = "sqlite")]
    pub fn open(path: impl AsRef<std::path::Path>) -> Result<Self> {
        store::Sqlite::open(path.as_ref()).map(Self::on)
    }

    /// Chats on Postgres, which any number of processes can share, with each other and with a memory.
    ///
    /// Needs the feature `postgres`.
    ///
    /// # Errors
    /// If the URL is wrong, the server cannot be reached, or the tables are of a newer release.
    #[cfg(feature = "postgres")]
    pub async fn connect(url: &str) -> Result<Self> {
        let postgres = store::Postgres::connect(url).await?;
        let chats = Self::on(postgres.clone());
        tokio::spawn(crate::hold::renew_leases(Arc::downgrade(&chats.0), postgres));
        Ok(chats)
    }

    fn on(store: impl Store) -> Self {
        let (holders, histories) = (Mutex::default(), Histories::new());
        Self(Arc::new(Shared { store: Box::new(store), holders, histories }))
    }

    /// The chat of `user` that has this `id`, which you choose. It is stored from its first run on.
    pub fn chat(&self, user: impl Into<String>, id: impl Into<String>) -> Chat {
        Chat { shared: self.0.clone(), key: Key { user: user.into(), chat: id.into() } }
    }

    /// The chats of `user`, the most recently updated first.
    ///
    /// # Errors
    /// If the store fails.
    pub async fn list(&self, user: &str) -> Result<Vec<ChatInfo>> {
        store::check_text("a user's name", user, store::MAX_USER_BYTES)?;
        self.0.store.list(user).await
    }

    /// [Deletes](Chat::delete) every chat of `user`. What a memory holds of them stays there.
    ///
    /// # Errors
    /// As for `delete`.
    pub async fn delete_all(&self, user: &str) -> Result<()> {
        // A chat whose first run has only just begun is not listed yet.
        let mut ids = BTreeSet::from_iter(
            lock(&self.0.holders).keys().filter(|key| key.user == user).map(|key| key.chat.clone()),
        );
        ids.extend(self.list(user).await?.into_iter().map(|chat| chat.id));
        for id in ids {
            self.chat(user, id).delete().await?;
        }
        Ok(())
    }
}

impl Default for Chats {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Chats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chats").finish_non_exhaustive()
    }
}
