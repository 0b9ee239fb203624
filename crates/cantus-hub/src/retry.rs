//! How long trouble is waited out.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::error::ErrorCause;

/// Before the hub has sent anything, the likely trouble is a machine with no network.
const PATIENCE_AT_FIRST: Duration = Duration::from_secs(3);
const PATIENCE_UNDER_WAY: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(15);

/// Repeats `attempt` through transient failures. Patience is renewed whenever `bytes_done` passes
/// its highest value, so a server that sends the same bytes again and again gains nothing.
pub(crate) fn with_retries<T>(
    mut under_way: bool,
    bytes_done: impl Fn() -> u64,
    mut attempt: impl FnMut() -> Result<T, ErrorCause>,
) -> Result<T, ErrorCause> {
    let (mut most, mut failing_since, mut pause) = (bytes_done(), None, FIRST_PAUSE);
    loop {
        let cause = match attempt() {
            Err(cause) if cause.is_transient() => cause,
            outcome => return outcome,
        };
        if bytes_done() > most {
            (under_way, most, failing_since, pause) = (true, bytes_done(), None, FIRST_PAUSE);
        }
        let patience = if under_way { PATIENCE_UNDER_WAY } else { PATIENCE_AT_FIRST };
        if failing_since.get_or_insert_with(Instant::now).elapsed() > patience {
            return Err(cause);
        }
        thread::sleep(pause);
        pause = MAX_PAUSE.min(pause * 2);
    }
}
