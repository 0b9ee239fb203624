//! Keeps long computations off the async runtime.

use std::future::ready;

use futures_util::future::Either;
use tokio::{runtime::Handle, task::JoinHandle};

/// So many bytes of text are parsed or tokenized in about a millisecond. For less, a trip to
/// another thread costs more than it spares.
pub(crate) const INLINE_BYTES: usize = 16 << 10;

/// Does `work` on a blocking thread if it `is_long` and there is a runtime to spare. Otherwise it
/// does it at once, and gives a small future.
pub(crate) fn offload_if<T: Send + 'static>(
    is_long: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> + Send {
    match is_long.then(Handle::try_current).and_then(Result::ok) {
        Some(runtime) => Either::Left(join(runtime.spawn_blocking(work))),
        None => Either::Right(ready(work())),
    }
}

async fn join<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
