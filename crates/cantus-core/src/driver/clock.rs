use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use crate::event::micros;

/// Microseconds since the Unix epoch, which never step back and which follow tokio's test clock.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    epoch: u64,
    started: Instant,
}

impl Clock {
    pub(crate) fn new() -> Self {
        let epoch = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self { epoch: micros(epoch), started: Instant::now() }
    }

    pub(crate) fn now(&self) -> u64 {
        self.epoch + micros(self.started.elapsed())
    }

    pub(super) async fn reach(&self, time: Option<u64>) {
        match time {
            Some(time) => {
                tokio::time::sleep(Duration::from_micros(time.saturating_sub(self.now()))).await
            }
            None => std::future::pending().await,
        }
    }
}
