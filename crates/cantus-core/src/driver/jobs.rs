//! The work that the tokio driver has under way.

use std::{
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};

use crate::{BoxFuture, Cause, event::EventKind};

/// A task of `run`, or a write of the journal, which belongs to no run and gives no event.
pub(super) struct Job {
    pub(super) run: Arc<str>,
    pub(super) future: BoxFuture<'static, Result<Option<EventKind>, Cause>>,
}

/// A job's run, and what the job gave.
pub(super) type Done = (Arc<str>, Result<Option<EventKind>, Cause>);

impl Future for Job {
    type Output = Done;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Done> {
        self.future.poll_unpin(cx).map(|done| (mem::take(&mut self.run), done))
    }
}

/// Jobs that run side by side, and start in the order that they were pushed.
#[derive(Default)]
pub(super) struct Jobs {
    /// A job is mostly alone, and then needs no queue and no waker of its own.
    oldest: Option<Job>,
    rest: FuturesUnordered<Job>,
}

impl Jobs {
    pub(super) fn is_empty(&self) -> bool {
        self.oldest.is_none() && self.rest.is_empty()
    }

    pub(super) fn push(&mut self, job: Job) {
        match self.is_empty() {
            true => self.oldest = Some(job),
            false => self.rest.push(job),
        }
    }

    /// Drops the jobs of the runs that `is_stopped` picks.
    pub(super) fn stop(&mut self, is_stopped: impl Fn(&str) -> bool) {
        self.oldest.take_if(|job| is_stopped(&job.run));
        self.rest =
            mem::take(&mut self.rest).into_iter().filter(|job| !is_stopped(&job.run)).collect();
    }

    /// The next job to end. With none, it stays pending.
    pub(super) fn poll_done(&mut self, cx: &mut Context<'_>) -> Poll<Done> {
        if let Some(job) = &mut self.oldest
            && let done @ Poll::Ready(_) = job.poll_unpin(cx)
        {
            self.oldest = None;
            return done;
        }
        match self.rest.poll_next_unpin(cx) {
            Poll::Ready(Some(done)) => Poll::Ready(done),
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        }
    }
}
