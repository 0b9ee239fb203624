//! What a call reaches of its run, through its `Context`: it reports progress there, and the agents
//! that it runs send their events there.

use std::{
    any::Any,
    mem,
    sync::{Arc, Mutex},
    task::Waker,
};

use futures_util::task::AtomicWaker;

use super::{Clock, new_run_id, recorder::Watchers};
use crate::{
    Context,
    event::{Allowance, CheckedCall, Event, EventKind},
    hooks::Hook,
    lock,
    machine::{is_below, sub_agent_id},
    model::Delta,
    skill::ReportProgress,
};

/// The events of the agents that skills are running, until the driver takes them.
#[derive(Default)]
pub(super) struct Mailbox {
    events: Mutex<Vec<Event>>,
    driver: AtomicWaker,
}

impl Mailbox {
    pub(super) fn take(&self) -> Vec<Event> {
        mem::take(&mut lock(&self.events))
    }

    /// Whether there is something to take. If not, `waker` is woken when there is.
    pub(super) fn is_ready(&self, waker: &Waker) -> bool {
        self.driver.register(waker);
        !lock(&self.events).is_empty()
    }
}

/// One run, as its calls see it.
pub(crate) struct Host {
    pub(super) run: Arc<str>,
    pub(super) parent: Option<Arc<str>>,
    pub(crate) clock: Clock,
    pub(super) watchers: Watchers,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) policies: Vec<Hook<CheckedCall>>,
    /// Whether a guard, here or above, must pass an answer before any text is shown.
    pub(super) holds_text: bool,
    pub(super) allowance: Mutex<Allowance>,
}

impl Host {
    /// The run that gave `context` to a call.
    pub(crate) fn of(context: &Context) -> Option<Arc<Self>> {
        let host: Arc<dyn Any + Send + Sync> = context.host()?.clone();
        host.downcast().ok()
    }

    /// An id for a run within the call `call`, which may start any number, and again after a crash.
    pub(crate) fn nested_id(&self, call: &str) -> Arc<str> {
        format!("{}/{call}/{}", self.run, &new_run_id()[..12]).into()
    }

    /// Whether `run` is one that the call `call` started.
    pub(crate) fn started(&self, call: &str, run: &str) -> bool {
        is_below(&sub_agent_id(&self.run, call), run)
    }

    pub(super) fn show(&self, delta: Delta) {
        let (run, parent, time) = (self.run.clone(), self.parent.clone(), self.clock.now());
        self.watchers.show(&Event { run, parent, time, kind: EventKind::Delta(delta) });
    }

    /// Takes an event of a run within one of this run's calls.
    pub(super) fn forward(&self, event: &Event) {
        if let Some(usage) = event.kind.own_usage() {
            let mut allowance = lock(&self.allowance);
            *allowance = allowance.after(usage);
        }
        let parent = event.parent.clone().or_else(|| Some(self.run.clone()));
        lock(&self.mailbox.events).push(Event { parent, ..event.clone() });
        self.mailbox.driver.wake();
    }
}

impl ReportProgress for Host {
    fn report_progress(&self, call: &str, message: String) {
        self.show(Delta::Progress { id: call.to_owned(), message });
    }
}
