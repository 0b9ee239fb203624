//! Finishes what a run has started when its owner stops polling it.
//!
//! A future that is not polled keeps whatever it holds, such as a lock or a pooled connection, and
//! so stalls other runs. Spawning the run would mend that, but would hide the owner's task-local
//! values from its skills, and make dropping it take effect only later. So the owner polls the run,
//! and a second task steps in only when the owner has been woken and does not come.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    pin::Pin,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures_util::task::AtomicWaker;
use tokio::{runtime::Handle, sync::Notify, task::AbortHandle};
use tracing::instrument::WithSubscriber;

use crate::{BoxFuture, lock};

/// How long the owner has to answer a wake-up.
const GRACE: Duration = Duration::from_millis(5);

/// Open while a run may start new work: its owner is polling it, and has taken all its events.
#[derive(Clone, Default)]
pub(crate) struct Gate(Arc<AtomicBool>);

impl Gate {
    pub(super) fn is_open(&self) -> bool {
        self.0.load(SeqCst)
    }

    pub(super) fn set(&self, is_open: bool) {
        self.0.store(is_open, SeqCst);
    }
}

/// A run's future, which goes on with its [`Gate`] closed while its owner is away.
pub(crate) struct Backstop<T> {
    run: Arc<Mutex<Run<T>>>,
    signal: Arc<Signal>,
    gate: Gate,
    task: Option<AbortHandle>,
}

struct Run<T> {
    future: Option<BoxFuture<'static, T>>,
    output: Option<std::thread::Result<T>>,
}

/// The run's waker, which tells both the owner and the second task.
#[derive(Default)]
struct Signal {
    owner: AtomicWaker,
    woken: Notify,
    /// Whether the run has been woken since its owner last polled it.
    is_due: AtomicBool,
    owner_polls: AtomicU64,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_due.store(true, SeqCst);
        self.owner.wake();
        self.woken.notify_one();
    }
}

impl<T> Run<T> {
    /// A panic is kept for the owner, whoever was polling.
    fn poll(&mut self, signal: &Arc<Signal>) {
        let Some(future) = &mut self.future else { return };
        let waker = Waker::from(signal.clone());
        let poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
        self.output = match catch_unwind(AssertUnwindSafe(poll)) {
            Ok(Poll::Pending) => return,
            Ok(Poll::Ready(output)) => Some(Ok(output)),
            Err(panic) => Some(Err(panic)),
        };
        self.future = None;
    }
}

impl<T: Send + 'static> Backstop<T> {
    pub(crate) fn new(future: BoxFuture<'static, T>, gate: Gate) -> Self {
        let run = Arc::new(Mutex::new(Run { future: Some(future), output: None }));
        Self { run, signal: Arc::default(), gate, task: None }
    }

    /// Polls the run for its owner. It may start new work if the owner `is_caught_up`, which is
    /// asked once nobody else is polling.
    pub(crate) fn poll_run(
        &mut self,
        cx: &Context<'_>,
        is_caught_up: impl FnOnce() -> bool,
    ) -> Poll<T> {
        let mut run = lock(&self.run);
        self.signal.owner.register(cx.waker());
        self.signal.is_due.store(false, SeqCst);
        self.signal.owner_polls.fetch_add(1, SeqCst);
        self.gate.set(is_caught_up());
        run.poll(&self.signal);
        self.gate.set(false);
        if let Some(output) = run.output.take() {
            drop(run);
            return Poll::Ready(output.unwrap_or_else(|panic| resume_unwind(panic)));
        }
        if self.task.is_none()
            && let Ok(runtime) = Handle::try_current()
        {
            let task = stand_in(self.run.clone(), self.signal.clone()).with_current_subscriber();
            self.task = Some(runtime.spawn(task).abort_handle());
        }
        Poll::Pending
    }
}

async fn stand_in<T>(run: Arc<Mutex<Run<T>>>, signal: Arc<Signal>) {
    let mut away_after = None;
    loop {
        signal.woken.notified().await;
        let polls = signal.owner_polls.load(SeqCst);
        if !signal.is_due.load(SeqCst) {
            continue;
        }
        if away_after != Some(polls) {
            tokio::time::sleep(GRACE).await;
        }
        if signal.owner_polls.load(SeqCst) == polls {
            away_after = Some(polls);
            lock(&run).poll(&signal);
        }
    }
}

impl<T: Send + 'static> Future for Backstop<T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        self.poll_run(cx, || true)
    }
}

impl<T> Drop for Backstop<T> {
    fn drop(&mut self) {
        let Some(task) = &self.task else { return };
        task.abort();
        // If the run's own code drops it from within that task, the abort will free it.
        if tokio::task::try_id() != Some(task.id()) {
            let future = lock(&self.run).future.take();
            drop(future);
        }
    }
}
