//! Where chats are kept: a title, and records that are only ever added.

#[cfg(feature = "postgres")]
mod postgres;
mod ram;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::{future::ready, ops::RangeInclusive, time::SystemTime};

use cantus_core::BoxFuture;

#[cfg(feature = "postgres")]
pub(crate) use self::postgres::{Postgres, RENEW_INTERVAL};
pub(crate) use self::ram::Ram;
#[cfg(feature = "sqlite")]
pub(crate) use self::sqlite::Sqlite;
use crate::{ChatError, ChatErrorKind, ChatInfo, Result};

/// A user's name is a memory's scope too, and has its limit.
pub(crate) const MAX_USER_BYTES: usize = 1024;
pub(crate) const MAX_ID_BYTES: usize = 256;
pub(crate) const MAX_TITLE_BYTES: usize = 1024;

pub(crate) fn check_text(what: &str, text: &str, max_bytes: usize) -> Result<()> {
    let fits = (1..=max_bytes).contains(&text.len()) && !text.contains('\0');
    fits.then_some(()).ok_or_else(|| {
        let why = format!("{what} must have from 1 to {max_bytes} bytes, and no NUL");
        ChatError::new(ChatErrorKind::Invalid, why)
    })
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) user: String,
    pub(crate) chat: String,
}

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) run: u32,
    pub(crate) batch: u32,
    /// Empty, but for a run's head.
    pub(crate) message_id: String,
    pub(crate) data: String,
}

/// All of it happens, or none.
#[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "only Postgres has leases"))]
pub(crate) struct Write {
    pub(crate) records: Vec<Record>,
    /// For a chat that is new.
    pub(crate) title: String,
    pub(crate) time: SystemTime,
    /// The lease without which it fails.
    pub(crate) token: i64,
    /// Whether that lease ends with it.
    pub(crate) releases: bool,
    /// Whether it, and every write before it, must outlast the machine.
    #[cfg_attr(all(feature = "postgres", not(feature = "sqlite")), expect(dead_code))]
    pub(crate) durably: bool,
}

pub(crate) type Pending<'a, T> = BoxFuture<'a, Result<T>>;

/// What takes one statement, which is the same in every SQL database.
pub(crate) trait Catalog {
    /// Newest first.
    fn list(&self, user: &str) -> Pending<'_, Vec<ChatInfo>>;

    /// Whether the chat is there.
    fn rename(&self, key: &Key, title: &str) -> Pending<'_, bool>;

    /// The number of the newest run, or of the newest for this message. 0 if there is none.
    fn newest(&self, key: &Key, message_id: Option<&str>) -> Pending<'_, u32>;

    /// In order of run and batch.
    fn read(
        &self,
        key: &Key,
        runs: RangeInclusive<u32>,
        batches: RangeInclusive<u32>,
    ) -> Pending<'_, Vec<Record>>;
}

/// The methods on leases do nothing in a store that one process holds.
pub(crate) trait Store: Catalog + Send + Sync + 'static {
    fn delete(&self, key: &Key) -> Pending<'_, ()>;

    fn write(&self, key: &Key, write: Write) -> Pending<'_, ()>;

    /// Takes the chat's lease, unless another process has it.
    fn lease(&self, _: &Key, _token: i64) -> Pending<'_, bool> {
        Box::pin(ready(Ok(true)))
    }

    fn release(&self, _token: i64) -> Pending<'_, ()> {
        Box::pin(ready(Ok(())))
    }

    #[cfg_attr(not(feature = "web"), expect(dead_code, reason = "only the service follows a run"))]
    fn is_leased(&self, _: &Key) -> Pending<'_, bool> {
        Box::pin(ready(Ok(false)))
    }

    /// Asks the lease's holder to cancel its run.
    fn request_stop(&self, _: &Key) -> Pending<'_, ()> {
        Box::pin(ready(Ok(())))
    }
}
