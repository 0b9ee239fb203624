use std::io;

use super::Event;
use crate::BoxFuture;

/// Stores a run's events as it goes, as a [`Journal`](crate::Journal) does in a file. A run that is
/// rebuilt from them, with `Run::try_from`, resumes with the same guarantees.
///
/// The run drops its log when it ends, pauses or is dropped.
pub trait EventLog: Send + Sync + 'static {
    /// Takes the next event, without blocking.
    fn append(&self, event: &Event);

    /// Writes all that was appended, so that it outlasts the process, and with `durably` the
    /// machine. The run waits for this before a skill acts, and fails if this does.
    ///
    /// Flushes may overlap or be dropped, and the events must still be stored in order, with no gap.
    fn flush(&self, durably: bool) -> BoxFuture<'static, io::Result<()>>;
}
