use std::{
    fmt, mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use tokio::sync::mpsc::UnboundedSender;

use super::{Gate, Host};
use crate::{
    JournalError,
    config::Config,
    event::{Event, EventLog},
    journal::Writer,
};

/// Keeps the events of a run and its sub-agents, in one order, for the `Run`, its journal and its log.
pub(crate) struct Recorder {
    events: Vec<Event>,
    journal: Option<Writer>,
    log: Option<Log>,
    /// Whether either has events that no flush has been started for.
    is_dirty: bool,
}

pub(crate) struct Log(pub(crate) Box<dyn EventLog>);

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("EventLog")
    }
}

impl Recorder {
    pub(crate) fn new(past: Vec<Event>, journal: Option<Writer>, log: Option<Log>) -> Self {
        Self { events: past, journal, log, is_dirty: false }
    }

    pub(super) fn keep(&mut self, event: Event) {
        self.journal.iter().for_each(|journal| journal.append(&event));
        self.log.iter().for_each(|Log(log)| log.append(&event));
        self.is_dirty = self.is_stored();
        self.events.push(event);
    }

    fn is_stored(&self) -> bool {
        self.journal.is_some() || self.log.is_some()
    }

    pub(super) fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    /// Writes the journal and the log, if there is either, when what this gives is awaited.
    pub(super) fn flush(
        &mut self,
        durably: bool,
    ) -> Option<crate::BoxFuture<'static, Result<(), JournalError>>> {
        self.is_dirty = false;
        if !self.is_stored() {
            return None;
        }
        let journal = self.journal.as_ref().map(|journal| journal.flush(durably));
        let log = self.log.as_ref().map(|Log(log)| log.flush(durably));
        Some(Box::pin(async {
            if let Some(flush) = journal {
                flush.await?;
            }
            let Some(flush) = log else { return Ok(()) };
            flush.await.map_err(JournalError::of_log)
        }))
    }

    /// Leaves the journal and the log as they stand.
    pub(super) fn close(&mut self) {
        (self.journal, self.log) = (None, None);
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        mem::take(&mut self.events)
    }
}

/// Whoever polls a run, and the way to its stream if it has one.
#[derive(Clone, Default)]
pub(crate) struct Reader {
    pub(crate) stream: Option<UnboundedSender<Event>>,
    pub(crate) gate: Gate,
    /// For a run within a skill, the run that called the skill.
    pub(crate) host: Option<Arc<Host>>,
}

/// Whoever sees a run live: its stream, the run whose skill started it, and the observers of its
/// agent and of that one's callers.
#[derive(Clone, Default)]
pub(super) struct Watchers {
    stream: Option<(UnboundedSender<Event>, Gate)>,
    host: Option<Arc<Host>>,
    agents: Vec<Arc<Config>>,
}

impl Watchers {
    pub(super) fn of(reader: &Reader) -> Self {
        let stream = reader.stream.clone().map(|stream| (stream, reader.gate.clone()));
        Self { stream, host: reader.host.clone(), agents: Vec::new() }
    }

    pub(super) fn and(mut self, agent: &Arc<Config>) -> Self {
        let is_known = self.agents.iter().any(|known| Arc::ptr_eq(known, agent));
        if !agent.observers.is_empty() && !is_known {
            self.agents.push(agent.clone());
        }
        self
    }

    /// Watching never changes a run, so a closed stream or an observer's panic is ignored.
    pub(super) fn show(&self, event: &Event) {
        if let Some((stream, gate)) = &self.stream
            && !stream.is_closed()
        {
            gate.set(false);
            let _ = stream.send(event.clone());
        }
        if let Some(host) = &self.host {
            host.forward(event);
        }
        for observer in self.agents.iter().flat_map(|agent| &agent.observers) {
            let _ = catch_unwind(AssertUnwindSafe(|| observer.observe(event)));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.stream.is_none() && self.host.is_none() && self.agents.is_empty()
    }
}
