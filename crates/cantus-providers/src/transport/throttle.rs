//! The user's limits on requests, which all runs of a model share.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until},
};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(crate) struct Throttle {
    slots: Option<Arc<Semaphore>>,
    /// How many requests may start in a minute, and when the latest of that many did.
    rate: Option<(usize, Arc<Mutex<VecDeque<Instant>>>)>,
}

impl Throttle {
    pub(crate) fn limit_concurrency(&mut self, requests: usize) {
        self.slots = Some(Arc::new(Semaphore::new(requests.clamp(1, Semaphore::MAX_PERMITS))));
    }

    pub(crate) fn limit_rate(&mut self, per_minute: usize) {
        self.rate = Some((per_minute.max(1), Arc::default()));
    }

    /// Waits, in order of arrival, until a request may start. It is under way while the permit is held.
    pub(super) async fn admit(&self) -> Option<SemaphorePermit<'_>> {
        let permit = match &self.slots {
            Some(slots) => slots.acquire().await.ok(),
            None => None,
        };
        if let Some((per_minute, starts)) = &self.rate {
            let mut starts = starts.lock().await;
            if starts.len() == *per_minute {
                sleep_until(starts[0] + MINUTE).await;
            }
            while starts.front().is_some_and(|start| start.elapsed() >= MINUTE) {
                starts.pop_front();
            }
            starts.push_back(Instant::now());
        }
        permit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When each of five requests that take ten seconds starts.
    async fn starts(throttle: Throttle) -> Vec<u64> {
        let (first, mut requests) = (Instant::now(), tokio::task::JoinSet::new());
        for throttle in std::iter::repeat_n(throttle, 5) {
            requests.spawn(async move {
                let _permit = throttle.admit().await;
                let start = first.elapsed().as_secs();
                tokio::time::sleep(Duration::from_secs(10)).await;
                start
            });
        }
        requests.join_all().await
    }

    #[tokio::test(start_paused = true)]
    async fn clones_share_both_limits() {
        let mut throttle = Throttle::default();
        throttle.limit_concurrency(2);
        assert_eq!(starts(throttle.clone()).await, [0, 0, 10, 10, 20]);
        throttle.limit_rate(3);
        assert_eq!(starts(throttle).await, [0, 0, 10, 60, 60]);
    }
}
