//! The threads that sync skills run on.
//!
//! tokio's blocking pool would do, but a runtime waits for it when dropped, so one hung skill
//! would keep the process from exiting. These threads are detached.

use std::{
    io,
    sync::{Mutex, mpsc},
    thread::{self, ThreadId},
    time::{Duration, Instant},
};

use tokio::sync::{Semaphore, oneshot};

use crate::lock;

/// How many calls run at once. One that was given up no longer counts, so hung skills cannot
/// starve the rest.
static PERMITS: Semaphore = Semaphore::const_new(512);

/// The most recently used is last, so that spare threads go unused and end.
static IDLE: Mutex<Vec<(ThreadId, mpsc::Sender<Job>)>> = Mutex::new(Vec::new());

const IDLE_LIFETIME: Duration = Duration::from_secs(10);

/// Waking a sleeping thread costs more than a whole step of the loop, so each side of a hand-off
/// watches this long before it sleeps.
const WORKER_WATCH: Duration = Duration::from_micros(50);
const CALLER_WATCH: Duration = Duration::from_micros(5);

/// Does the work, calls its argument to mark the thread idle, and only then delivers the result,
/// so that the caller's next call finds the same thread.
type Job = Box<dyn FnOnce(&dyn Fn()) + Send>;

/// Runs `work` on another thread, within the caller's tokio runtime and tracing span.
pub(super) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let _permit = PERMITS.acquire().await.map_err(io::Error::other)?;
    let (sender, mut receiver) = oneshot::channel();
    let (runtime, span) = (tokio::runtime::Handle::try_current().ok(), tracing::Span::current());
    submit(Box::new(move |mark_idle| {
        let _runtime = runtime.as_ref().map(tokio::runtime::Handle::enter);
        let result = span.in_scope(work);
        drop(span);
        mark_idle();
        _ = sender.send(result);
    }))?;
    match watch(CALLER_WATCH, std::hint::spin_loop, || receiver.try_recv().ok()) {
        Some(result) => Ok(result),
        None => receiver.await.map_err(io::Error::other),
    }
}

fn submit(mut job: Job) -> io::Result<()> {
    let worker = lock(&IDLE).pop();
    if let Some((_, mailbox)) = worker {
        match mailbox.send(job) {
            Ok(()) => return Ok(()),
            Err(mpsc::SendError(unsent)) => job = unsent,
        }
    }
    thread::Builder::new().name("cantus-skill".into()).spawn(|| serve(job)).map(drop)
}

fn serve(mut job: Job) {
    let id = thread::current().id();
    let (mailbox, jobs) = mpsc::channel();
    loop {
        job(&|| lock(&IDLE).push((id, mailbox.clone())));
        let mut next = watch(WORKER_WATCH, thread::yield_now, || jobs.try_recv().ok());
        job = loop {
            if let Some(job) = next.take().or_else(|| jobs.recv_timeout(IDLE_LIFETIME).ok()) {
                break job;
            }
            // If this thread is not listed, a caller has just taken it and a job is on its way.
            let mut idle = lock(&IDLE);
            if let Some(index) = idle.iter().position(|(listed, _)| *listed == id) {
                idle.remove(index);
                return;
            }
        };
    }
}

fn watch<T>(limit: Duration, pause: fn(), mut ready: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < limit {
        if let Some(value) = ready() {
            return Some(value);
        }
        pause();
    }
    None
}
