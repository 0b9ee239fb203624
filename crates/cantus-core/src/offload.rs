//! Keeps long computations off the async runtime.

use std::{any::Any, future::ready};

use futures_util::future::Either;
use tokio::{runtime::Handle, task::JoinError};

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
        Some(runtime) => Either::Left(join(spawn_blocking(&runtime, work))),
        None => Either::Right(ready(work())),
    }
}

/// As tokio's, but all work has one type, since tokio's task code is compiled again for each type.
pub fn spawn_blocking<T: Send + 'static, F: FnOnce() -> T + Send + 'static>(
    runtime: &Handle,
    work: F,
) -> impl Future<Output = Result<T, JoinError>> + Send + use<T, F> {
    let work: Box<dyn FnOnce() -> Box<dyn Any + Send> + Send> = Box::new(|| Box::new(work()));
    let task = runtime.spawn_blocking(work);
    async { task.await.map(|output| *output.downcast().expect("the work gives a `T`")) }
}

async fn join<T>(task: impl Future<Output = Result<T, JoinError>>) -> T {
    match task.await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}
