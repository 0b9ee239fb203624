//! Keeps slow work off the async runtime, and makes it independent of the caller's polling.

use std::{
    sync::{Arc, Mutex},
    task::Poll,
};

use cantus_core::{
    memory::{MemoryError, MemoryErrorKind},
    spawn_blocking,
};
use tokio::{
    runtime::Handle,
    sync::oneshot,
    task::{JoinError, JoinHandle},
};
use tracing::Instrument;

use crate::{Result, unpoisoned};

/// So many bytes can be copied, scanned or freed on the runtime in about a millisecond.
pub(crate) const INLINE_BYTES: usize = 512 << 10;

/// Does `work` off the async runtime. Once begun, it ends even if the caller stops waiting.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(&Handle::current(), work).await.map_err(task_failed)?
}

/// Does `work`, which handles `bytes`, here if they are few and otherwise off the runtime.
pub(crate) async fn blocking_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= INLINE_BYTES { work() } else { blocking(work).await }
}

/// Drops `value`, which holds `bytes`, here if they are few and otherwise off the runtime.
pub(crate) fn drop_off_runtime(bytes: usize, value: impl Send + 'static) {
    if bytes > INLINE_BYTES
        && let Ok(runtime) = Handle::try_current()
    {
        drop(spawn_blocking(&runtime, move || drop(value)));
    }
}

/// Runs `work` to its end whether or not this future is polled again. Dropping it cancels `work`.
pub(crate) async fn in_own_task<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    // Work that never waits is spared the cost of a task.
    let mut work = Box::pin(work);
    let first_poll = std::future::poll_fn(|context| Poll::Ready(work.as_mut().poll(context)));
    if let Poll::Ready(output) = first_poll.await {
        return output;
    }
    let work = Arc::new(Mutex::new(Some(work)));
    let polled = work.clone();
    let task = std::future::poll_fn(move |context| {
        unpoisoned(polled.lock()).as_mut().map_or(Poll::Pending, |work| work.as_mut().poll(context))
    });
    let mut guard = CancelOnDrop { task: tokio::spawn(task.in_current_span()), work };
    (&mut guard.task).await.map_err(|error| match error.try_into_panic() {
        // A panic in the user's embedder reaches the caller, as it would without the task.
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(error) => task_failed(error),
    })?
}

struct CancelOnDrop<T, F> {
    task: JoinHandle<T>,
    work: Arc<Mutex<Option<F>>>,
}

impl<T, F> Drop for CancelOnDrop<T, F> {
    /// An abort takes effect only when the runtime gets to it. Until then the work would keep its
    /// memory's file open, so it is dropped here unless another thread is polling it.
    fn drop(&mut self) {
        self.task.abort();
        if let Ok(mut work) = self.work.try_lock() {
            *work = None;
        }
    }
}

/// Waits for the result of a queued call.
pub(crate) async fn reply<T>(receiver: oneshot::Receiver<Result<T>>) -> Result<T> {
    receiver.await.map_err(|_| stopped())?
}

pub(crate) fn stopped() -> MemoryError {
    MemoryError::new(MemoryErrorKind::Unavailable, "the call was stopped before it ended")
}

pub(crate) fn task_failed(error: JoinError) -> MemoryError {
    MemoryError::new(MemoryErrorKind::Unavailable, error.to_string()).with_source(error)
}
