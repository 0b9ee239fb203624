//! Finds the longest time for which a runtime of one thread is blocked.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

#[derive(Default)]
pub(crate) struct Longest {
    pub(crate) call: &'static str,
    pub(crate) stall: Duration,
}

impl Longest {
    /// Runs `future` beside a timer of 1 ms, and notes the longest gap between its ticks.
    pub(crate) async fn time<T>(
        &mut self,
        call: &'static str,
        future: impl Future<Output = T>,
    ) -> T {
        let mut future = pin!(future);
        loop {
            let start = Instant::now();
            let output = tokio::time::timeout(Duration::from_millis(1), &mut future).await;
            if start.elapsed() > self.stall {
                (self.call, self.stall) = (call, start.elapsed());
            }
            if let Ok(output) = output {
                return output;
            }
        }
    }
}
