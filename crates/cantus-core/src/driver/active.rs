//! What the tokio driver holds for each agent that is at work.

use std::{
    collections::BTreeMap,
    mem,
    sync::{Arc, Mutex},
};

use tracing::Span;

use super::{
    Clock, Performer, Reader,
    host::{Host, Mailbox},
    recorder::Watchers,
    spans,
};
use crate::{
    CallResult, Decision,
    event::{Event, EventKind},
    lock,
    machine::{Machine, is_below, sub_agent_id},
    model::{Delta, Deltas, Usage},
    scheduler::{Delegation, Scheduler},
};

/// The root or a sub-agent, as the agent that now has its conversation.
pub(super) struct Active {
    /// Nothing, if the agent that the run was handed to is no longer there.
    pub(super) performer: Option<Performer>,
    pub(super) host: Arc<Host>,
    pub(super) deltas: Deltas,
    /// The text of the reply that is being written, as far as watchers have seen it.
    streamed: Option<Arc<Mutex<String>>>,
    origin: Origin,
}

/// What an [`Active`] keeps through handoffs.
#[derive(Clone)]
struct Origin {
    /// Of the agent that the run was started on.
    performer: Performer,
    watchers: Watchers,
    /// Whether a guard above this run holds back text.
    holds_text: bool,
    /// What it had spent before, which earlier spans have reported.
    spent: Usage,
    span: Span,
    /// For a sub-agent, the span of the call that it answers.
    call_span: Span,
}

impl Active {
    fn new(origin: Origin, machine: &Machine, clock: Clock, mailbox: &Arc<Mailbox>) -> Arc<Self> {
        let performer = origin.performer.at(&machine.setup().handoffs.route).ok();
        let known = performer.as_ref().unwrap_or(&origin.performer);
        let host = Arc::new(Host {
            run: machine.id().clone(),
            parent: machine.parent().cloned(),
            clock,
            watchers: known.agents().fold(origin.watchers.clone(), Watchers::and),
            mailbox: mailbox.clone(),
            policies: known.policies().cloned().collect(),
            holds_text: origin.holds_text || known.holds_text(),
            allowance: Mutex::default(),
        });
        let is_streamed = !host.holds_text && !host.watchers.is_empty();
        let streamed = is_streamed.then(Arc::<Mutex<String>>::default);
        let deltas = streamed.clone().map_or_else(Deltas::default, |streamed| {
            let host = host.clone();
            Deltas::new(move |delta| {
                if let Delta::Text(text) = &delta {
                    lock(&streamed).push_str(text);
                }
                host.show(delta);
            })
        });
        Arc::new(Self { performer, host, deltas, streamed, origin })
    }

    pub(super) fn span(&self) -> &Span {
        &self.origin.span
    }

    pub(super) fn first_performer(&self) -> &Performer {
        &self.origin.performer
    }

    pub(super) fn take_streamed(&self) -> String {
        self.streamed.as_ref().map(|text| mem::take(&mut *lock(text))).unwrap_or_default()
    }
}

/// The [`Active`] of each run. A sub-agent's is made when it is first needed.
pub(super) struct Actives {
    pub(super) root: Arc<Active>,
    sub_agents: BTreeMap<Arc<str>, Arc<Active>>,
    pub(super) mailbox: Arc<Mailbox>,
    clock: Clock,
}

impl Actives {
    pub(super) fn new(
        scheduler: &Scheduler,
        performer: Performer,
        reader: &Reader,
        clock: Clock,
    ) -> Self {
        let (tree, mailbox) = (scheduler.tree(), Arc::default());
        let origin = Origin {
            watchers: Watchers::of(reader),
            holds_text: false,
            spent: tree.spent(scheduler.id()),
            span: spans::run(performer.agent(), &tree.root),
            call_span: Span::none(),
            performer,
        };
        let root = Active::new(origin, &tree.root, clock, &mailbox);
        Self { root, sub_agents: BTreeMap::new(), mailbox, clock }
    }

    /// Nothing, if `run` is not at work, or its skill is no longer an agent.
    pub(super) fn get(&mut self, scheduler: &Scheduler, run: &Arc<str>) -> Option<Arc<Active>> {
        if scheduler.tree().is_root(run) {
            return Some(self.root.clone());
        }
        if let Some(active) = self.sub_agents.get(run) {
            return Some(active.clone());
        }
        let Delegation { parent, call, .. } = scheduler.delegation(run)?;
        let (caller, machine) = (self.get(scheduler, parent)?, scheduler.tree().get(run)?);
        let calling = caller.performer.as_ref()?;
        let performer = calling.sub_agent(&call.name)?;
        let call_span = caller.span().in_scope(|| spans::call(calling.agent(), call));
        let origin = Origin {
            watchers: caller.host.watchers.clone(),
            holds_text: caller.host.holds_text,
            spent: scheduler.tree().spent(run),
            span: call_span.in_scope(|| spans::run(performer.agent(), machine)),
            call_span,
            performer,
        };
        let active = Active::new(origin, machine, self.clock, &self.mailbox);
        self.sub_agents.insert(run.clone(), active.clone());
        Some(active)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Active>> {
        [&self.root].into_iter().chain(self.sub_agents.values())
    }

    /// The run itself, or else the nearest one above it that is at work.
    pub(super) fn nearest(&mut self, scheduler: &Scheduler, event: &Event) -> Arc<Active> {
        let mut run = Some(&event.run);
        while let Some(id) = run {
            if let Some(active) = self.get(scheduler, id) {
                return active;
            }
            run = scheduler.tree().get(id).and_then(Machine::parent);
        }
        self.root.clone()
    }

    fn is_root_alone(&self, scheduler: &Scheduler) -> bool {
        self.sub_agents.is_empty() && !scheduler.has_sub_agents()
    }

    /// Shows `event`, which `scheduler` has just taken in, and does what follows from it.
    pub(super) fn publish(&mut self, scheduler: &Scheduler, event: &Event) {
        let is_plain = !matches!(event.kind, EventKind::HandedOff(_) | EventKind::Ended { .. });
        if is_plain && self.root.host.watchers.is_empty() && self.is_root_alone(scheduler) {
            return;
        }
        let mut active = self.nearest(scheduler, event);
        let machine = scheduler.tree().get(&event.run).filter(|_| active.host.run == event.run);
        if let (EventKind::HandedOff(_), Some(machine)) = (&event.kind, machine) {
            active = Active::new(active.origin.clone(), machine, self.clock, &self.mailbox);
            *self.sub_agents.get_mut(&event.run).unwrap_or(&mut self.root) = active.clone();
        }
        if matches!(event.kind, EventKind::Delta(_)) && active.host.holds_text {
            return;
        }
        active.host.watchers.show(event);
        let Some(machine) = machine else { return };
        if let EventKind::Replied(_) | EventKind::Overflowed { .. } = event.kind {
            active.take_streamed();
        } else if let EventKind::AnswerGuarded { decision: Decision::Allow | Decision::Change(_) } =
            event.kind
        {
            if active.host.holds_text && !active.origin.holds_text {
                active.host.show(Delta::Text(machine.last_answer()));
            }
        } else if let EventKind::Ended { outcome } = &event.kind {
            let spent = scheduler.tree().spent(&event.run).saturating_sub(active.origin.spent);
            spans::end_run(active.span(), outcome, spent);
        } else if let EventKind::CallEnded { result: CallResult { id, .. }, .. }
        | EventKind::CallPaused { id } = &event.kind
            && !self.sub_agents.is_empty()
        {
            let ended = sub_agent_id(&event.run, id);
            self.sub_agents.retain(|id, _| !is_below(&ended, id));
            if let Some((ended, caller)) =
                self.sub_agents.remove(&ended).zip(active.performer.as_ref())
            {
                spans::end_call(&ended.origin.call_span, caller.agent(), &event.kind);
            }
        }
    }
}
