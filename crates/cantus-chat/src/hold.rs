//! Who has a chat's turn. In one process a map decides, and between processes a lease in the store.

use std::{
    collections::hash_map::Entry,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use cantus_core::{BoxFuture, Cancel};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::{Chat, ChatError, Result, lock};

pub(crate) struct Holder {
    /// Names its lease.
    pub(crate) token: i64,
    pub(crate) cancel: Cancel,
    /// Whether it has been dropped, and only finishes writing.
    is_leaving: AtomicBool,
    gone: CancellationToken,
}

/// A chat's turn, until this is dropped.
pub(crate) struct Hold {
    pub(crate) chat: Chat,
    pub(crate) holder: Arc<Holder>,
    /// What to finish before the next holder reads the chat.
    pub(crate) last_write: std::sync::Mutex<Option<BoxFuture<'static, ()>>>,
    runtime: Handle,
}

impl Hold {
    pub(crate) async fn take(chat: &Chat) -> Result<Self> {
        chat.store()?;
        chat.settled().await;
        let holder = Arc::new(Holder {
            token: fastrand::i64(..),
            cancel: Cancel::new(),
            is_leaving: false.into(),
            gone: CancellationToken::new(),
        });
        match lock(&chat.shared.holders).entry(chat.key.clone()) {
            Entry::Occupied(_) => return Err(ChatError::busy()),
            Entry::Vacant(free) => free.insert(holder.clone()),
        };
        let (last_write, runtime) = (Default::default(), Handle::current());
        let hold = Self { chat: chat.clone(), holder, last_write, runtime };
        let is_ours = chat.shared.store.lease(&chat.key, hold.holder.token).await?;
        is_ours.then_some(hold).ok_or_else(ChatError::busy)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.holder.gone.is_cancelled() {
            return;
        }
        self.holder.is_leaving.store(true, Relaxed);
        let last_write = lock(&self.last_write).take();
        // A runtime that is shutting down drops the task, which must still free the chat.
        let leaving = Leaving(self.chat.clone(), self.holder.clone());
        self.runtime.spawn(async move {
            if let Some(write) = last_write {
                write.await;
            }
            let Leaving(chat, holder) = &leaving;
            if let Err(error) = chat.shared.store.release(holder.token).await {
                tracing::warn!(%error, "a chat stays busy until its lease runs out");
            }
        });
    }
}

/// Frees the chat in this process when it is dropped.
pub(crate) struct Leaving(pub(crate) Chat, pub(crate) Arc<Holder>);

impl Drop for Leaving {
    fn drop(&mut self) {
        let Self(chat, holder) = self;
        let mut holders = lock(&chat.shared.holders);
        if holders.get(&chat.key).is_some_and(|current| Arc::ptr_eq(current, holder)) {
            holders.remove(&chat.key);
        }
        holder.gone.cancel();
    }
}

impl Chat {
    /// Waits for a holder that has been dropped to finish leaving.
    pub(crate) async fn settled(&self) {
        let holder = lock(&self.shared.holders).get(&self.key).cloned();
        if let Some(holder) = holder.filter(|holder| holder.is_leaving.load(Relaxed)) {
            holder.gone.cancelled().await;
        }
    }

    #[cfg(feature = "web")]
    pub(crate) async fn is_busy(&self) -> Result<bool> {
        let is_held_here = lock(&self.shared.holders).contains_key(&self.key);
        Ok(is_held_here || self.store()?.is_leased(&self.key).await?)
    }
}

/// Keeps this process's leases, and passes on the stops that other processes ask for.
#[cfg(feature = "postgres")]
pub(crate) async fn renew_leases(
    chats: std::sync::Weak<crate::chats::Shared>,
    postgres: crate::store::Postgres,
) {
    use std::collections::HashMap;

    while let Some(chats) = chats.upgrade() {
        let by_token = |holder: &Arc<Holder>| (holder.token, holder.cancel.clone());
        let held: HashMap<_, _> = lock(&chats.holders).values().map(by_token).collect();
        drop(chats);
        if !held.is_empty() {
            match postgres.renew(held.keys().copied().collect()).await {
                Ok(stopped) => {
                    stopped.iter().filter_map(|it| held.get(it)).for_each(Cancel::cancel)
                }
                Err(error) => tracing::warn!(%error, "cannot renew the leases on chats"),
            }
        }
        tokio::time::sleep(crate::store::RENEW_INTERVAL).await;
    }
}
