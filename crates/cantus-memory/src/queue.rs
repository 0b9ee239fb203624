//! Runs jobs one after another on a blocking thread, in the order in which they were queued.

use std::sync::{Arc, Mutex};

use tokio::runtime::Handle;

use crate::unpoisoned;

pub(crate) trait Job: Send + Sized + 'static {
    /// Runs `jobs` in order. They come together so that they can share a commit.
    fn run_all(jobs: Vec<Self>);
}

/// Holds the jobs that wait, or `None` while no worker runs.
pub(crate) struct Queue<J>(Arc<Mutex<Option<Vec<J>>>>);

impl<J> Default for Queue<J> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<J: Job> Queue<J> {
    pub(crate) fn push(&self, job: J) {
        match &mut *unpoisoned(self.0.lock()) {
            Some(waiting) => return waiting.push(job),
            idle => *idle = Some(vec![job]),
        }
        let worker = Worker { queue: Self(self.0.clone()), has_finished: false };
        match Handle::try_current() {
            Ok(runtime) => drop(cantus_core::spawn_blocking(&runtime, || worker.run())),
            Err(_) => worker.run(),
        }
    }

    /// Whether every job that was queued has run.
    pub(crate) fn is_idle(&self) -> bool {
        unpoisoned(self.0.lock()).is_none()
    }

    /// Takes the jobs that wait. If there are none, the queue becomes idle.
    fn take(&self) -> Option<Vec<J>> {
        let mut waiting = unpoisoned(self.0.lock());
        waiting.take_if(|jobs| jobs.is_empty());
        waiting.as_mut().map(std::mem::take)
    }
}

struct Worker<J> {
    queue: Queue<J>,
    has_finished: bool,
}

impl<J: Job> Worker<J> {
    fn run(mut self) {
        while let Some(jobs) = self.queue.take() {
            J::run_all(jobs);
        }
        self.has_finished = true;
    }
}

impl<J> Drop for Worker<J> {
    /// A runtime that shuts down drops a worker that has not started. Its jobs fail, and the
    /// queue stays usable from other runtimes.
    fn drop(&mut self) {
        if !self.has_finished {
            let abandoned = unpoisoned(self.queue.0.lock()).take();
            drop(abandoned);
        }
    }
}
