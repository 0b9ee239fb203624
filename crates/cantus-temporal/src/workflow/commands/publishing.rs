//! Puts a run's events in the history for clients, and before the agent's observers.

use std::{
    collections::VecDeque,
    future::poll_fn,
    task::{Context, Poll, ready},
};

use cantus_core::{
    driver::{FormatVersion, Path, json_size},
    event::Event,
};
use futures_util::{FutureExt, future::LocalBoxFuture};
use temporalio_sdk::WorkflowResult;

use super::{Commands, Place, local_options};
use crate::{
    activities::Activities,
    wire::{Batch, MAX_PAYLOAD},
};

#[derive(Default)]
pub(super) struct Outbox<'a> {
    events: VecDeque<(Path, Event)>,
    /// An activity that shows a batch, and the bytes written up to it. There is one at a time, so
    /// that observers see events in order.
    showing: Option<(LocalBoxFuture<'a, ()>, usize)>,
}

impl Outbox<'_> {
    /// As many events as fit in a payload, and their bytes.
    fn take_batch(&mut self) -> Option<(Batch, usize)> {
        let mut bytes = json_size(self.events.front()?);
        let mut count = 1;
        for size in self.events.iter().skip(1).map(json_size) {
            if bytes + size > MAX_PAYLOAD {
                break;
            }
            (bytes, count) = (bytes + size, count + 1);
        }
        let events: Vec<_> = self.events.drain(..count).collect();
        let version = FormatVersion::of(events.iter().map(|(_, event)| event));
        Some((Batch { version, events }, bytes))
    }
}

impl Commands<'_> {
    pub(in crate::workflow) fn queue_event(&mut self, path: Path, event: Event) {
        self.outbox.events.push_back((path, event));
    }

    /// Publishes what is queued, as far as that needs no wait for a worker. One may be slow to
    /// come, as when the run's own calls take every slot, and the run must still heed its limits.
    pub(in crate::workflow) async fn publish(&mut self, place: Place) -> WorkflowResult<()> {
        while self.outbox.showing.is_none()
            && let Some((batch, bytes)) = self.outbox.take_batch()
        {
            self.make_room(bytes).await;
            if place == Place::Here {
                self.ctx
                    .execute_local_activity(Activities::publish, batch, local_options())
                    .await?;
            } else {
                let shown =
                    self.ctx.execute_activity(Activities::show, batch, self.quick_options());
                // Even if it fails, the history has the events.
                self.outbox.showing = Some((shown.map(drop).boxed_local(), self.written));
            }
        }
        Ok(())
    }

    /// Publishes all that is queued, and waits until it has been shown.
    pub(in crate::workflow) async fn flush(&mut self, place: Place) -> WorkflowResult<()> {
        loop {
            self.publish(place).await?;
            if self.outbox.showing.is_none() {
                return Ok(());
            }
            poll_fn(|cx| self.poll_shown(cx)).await;
        }
    }

    /// Ready once for each batch that an activity has shown.
    pub(super) fn poll_shown(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some((shown, written)) = &mut self.outbox.showing else { return Poll::Pending };
        ready!(shown.poll_unpin(cx));
        self.sent = self.sent.max(*written);
        self.outbox.showing = None;
        Poll::Ready(())
    }
}
