use std::{
    mem,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use tokio::sync::mpsc::UnboundedSender;

use super::Clock;
use crate::{
    Agent, JournalError,
    event::{Event, EventKind},
    journal::Writer,
    lock,
    machine::Machine,
    model::Deltas,
};

/// Takes the events of a run and its sub-agents, in one order, to the list that the run keeps and
/// to its journal.
pub(crate) struct Recorder {
    pub(super) clock: Clock,
    events: Mutex<Vec<Event>>,
    journal: Option<Arc<Writer>>,
    live: Option<UnboundedSender<Event>>,
}

impl Recorder {
    pub(crate) fn new(
        past: Vec<Event>,
        journal: Option<Arc<Writer>>,
        live: Option<UnboundedSender<Event>>,
    ) -> Self {
        Self { clock: Clock::new(), events: Mutex::new(past), journal, live }
    }

    pub(super) fn watchers(&self) -> Watchers {
        Watchers { live: self.live.clone(), agents: Vec::new() }
    }

    pub(super) fn keep(&self, event: Event) {
        if let Some(journal) = &self.journal {
            journal.append(&event);
        }
        lock(&self.events).push(event);
    }

    pub(super) async fn flush(&self, durably: bool) -> Result<(), JournalError> {
        match &self.journal {
            Some(journal) => Box::pin(journal.flush(durably)).await,
            None => Ok(()),
        }
    }

    pub(super) fn take_events(&self) -> Vec<Event> {
        mem::take(&mut lock(&self.events))
    }
}

/// Whoever sees a run live: its stream, and the observers of its agent and of that one's callers.
#[derive(Clone, Default)]
pub(super) struct Watchers {
    live: Option<UnboundedSender<Event>>,
    agents: Vec<Agent>,
}

impl Watchers {
    pub(super) fn and(mut self, agent: &Agent) -> Self {
        let is_known = self.agents.iter().any(|known| Arc::ptr_eq(&known.0, &agent.0));
        if !agent.0.observers.is_empty() && !is_known {
            self.agents.push(agent.clone());
        }
        self
    }

    /// Watching never changes a run, so a closed stream or an observer's panic is let pass.
    pub(super) fn show(&self, event: &Event) {
        if let Some(live) = &self.live {
            let _ = live.send(event.clone());
        }
        for observer in self.agents.iter().flat_map(|agent| &agent.0.observers) {
            let _ = catch_unwind(AssertUnwindSafe(|| observer.observe(event)));
        }
    }

    pub(super) fn deltas(&self, machine: &Machine, clock: Clock) -> Deltas {
        if self.live.is_none() && self.agents.is_empty() {
            return Deltas::default();
        }
        let (watchers, run, parent) =
            (self.clone(), machine.id().clone(), machine.parent().cloned());
        Deltas::new(move |delta| {
            let (run, parent) = (run.clone(), parent.clone());
            watchers.show(&Event { run, parent, time: clock.now(), kind: EventKind::Delta(delta) });
        })
    }
}
