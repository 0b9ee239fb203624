//! Where a run stands after each event: its clock, and the calls that have no result yet.
//!
//! Every view is built on this, so they agree on times. It accepts events in any order, since a run
//! is often inspected because something went wrong. It forgets each call as it ends, which bounds
//! its memory.

use std::{collections::BTreeMap, mem, sync::Arc};

use cantus_core::event::{Event, EventKind, Outcome};

use crate::terminal::clip;

/// The most calls that are remembered at once. Past it, old ones count as cut off.
const MAX_OPEN_CALLS: usize = 65_536;

/// The most characters that are kept of a name, which a model may have invented.
pub(crate) const MAX_NAME: usize = 128;

#[derive(Clone, Debug, Default)]
pub(crate) struct RunState {
    /// The id of the first event's run.
    pub(crate) run: Option<Arc<str>>,
    /// How the run ended, unless it was resumed since.
    pub(crate) outcome: Option<Outcome>,
    /// Microseconds of running. Every other time here is read off this clock.
    pub(crate) running: u64,
    /// Microseconds between an end or a crash and the resume after it.
    pub(crate) waiting: u64,
    last_time: u64,
    root: AgentState,
    /// By `run/call`, which is also the id of the run of a sub-agent that answers the call.
    calls: BTreeMap<String, OpenCall>,
    calls_seen: u64,
}

/// The state of the top-level agent or of a sub-agent.
#[derive(Clone, Copy, Debug, Default)]
struct AgentState {
    step: u32,
    last_event: u64,
    awaits_reply: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct OpenCall {
    /// Counts the calls of the run and its sub-agents, from 1.
    pub(crate) number: u64,
    pub(crate) name: Arc<str>,
    /// How often its skill was started, or resumed after a crash.
    pub(crate) starts: u32,
    pub(crate) is_coerced: bool,
    pub(crate) awaits_approval: bool,
    is_paused: bool,
    spent: u64,
    running_since: Option<u64>,
    sub_agent: AgentState,
}

impl OpenCall {
    /// How long its skill has run by `now`, if it ever started.
    pub(crate) fn time(&self, now: u64) -> Option<u64> {
        let running = self.running_since.map_or(0, |since| now.saturating_sub(since));
        (self.starts > 0).then(|| self.spent.saturating_add(running))
    }

    fn stop_clock(&mut self, now: u64) {
        self.spent = self.time(now).unwrap_or(0);
        self.running_since = None;
    }

    fn apply(&mut self, kind: &EventKind, now: u64) {
        self.stop_clock(now);
        self.awaits_approval = false;
        match kind {
            EventKind::CallChecked { rewritten, coercions, needs_approval, .. } => {
                if let Some(rewritten) = rewritten {
                    self.name = clip(&rewritten.name, MAX_NAME).into();
                }
                self.is_coerced |= !coercions.is_empty();
                self.awaits_approval = *needs_approval;
            }
            EventKind::CallStarted { .. } => {
                self.starts =
                    self.starts.saturating_add(u32::from(!mem::take(&mut self.is_paused)));
                self.running_since = Some(now);
            }
            EventKind::CallPaused { .. } => self.is_paused = true,
            EventKind::CallEnded { result, .. } if *self.name != result.name => {
                self.name = clip(&result.name, MAX_NAME).into();
            }
            EventKind::Started(_)
            | EventKind::Resumed { .. }
            | EventKind::Recalled { .. }
            | EventKind::Compacted { .. }
            | EventKind::Asked { .. }
            | EventKind::Delta(_)
            | EventKind::Overflowed { .. }
            | EventKind::Replied(_)
            | EventKind::Decided { .. }
            | EventKind::CallEnded { .. }
            | EventKind::AnswerChecked { .. }
            | EventKind::Remembered { .. }
            | EventKind::Stopping { .. }
            | EventKind::Ended { .. } => {}
            _ => {}
        }
    }
}

/// An event's place in its run.
#[derive(Debug, Default)]
pub(crate) struct EventContext {
    /// The running time so far.
    pub(crate) now: u64,
    /// How long the run had waited for this event.
    pub(crate) waited: u64,
    /// The running time since the same agent's last event: what a reply or a recall took.
    pub(crate) elapsed: u64,
    /// Whether this ends a request to the model, with or without a reply.
    pub(crate) ends_request: bool,
    pub(crate) step: u32,
    /// The sub-agent's nesting depth, or 0 for the top-level agent.
    pub(crate) depth: usize,
    /// For a sub-agent's event, the call that it answers.
    pub(crate) caller: Option<OpenCall>,
    /// The calls that a reply makes, or the one that the event is about.
    pub(crate) calls: Vec<OpenCall>,
    /// Calls that will get no result, since their sub-agent is gone.
    pub(crate) cut_off: Vec<OpenCall>,
}

impl RunState {
    /// Takes in the next event, unless it belongs to another run.
    pub(crate) fn advance(&mut self, event: &Event) -> Option<EventContext> {
        if self.run.is_none() {
            (self.run, self.last_time) = (Some(event.run.clone()), event.time);
        }
        let path = event.run.strip_prefix(self.run.as_deref()?)?;
        if !path.is_empty() && !path.starts_with('/') {
            return None;
        }
        let mut context =
            EventContext { depth: path.matches('/').count(), ..EventContext::default() };
        self.tick(event, &mut context);
        if !matches!(event.kind, EventKind::Delta(_)) {
            self.advance_agent(event, &mut context);
            self.advance_calls(event, &mut context);
        }
        Some(context)
    }

    /// The calls with no result, oldest first, each with the id that a decision on it takes.
    pub(crate) fn open_calls(&self) -> Vec<(&str, &OpenCall)> {
        let root = self.run.as_ref().map_or(0, |run| run.len() + 1);
        let mut open = Vec::from_iter(self.calls.iter().map(|(key, call)| (&key[root..], call)));
        open.sort_by_key(|(_, call)| call.number);
        open
    }

    fn tick(&mut self, event: &Event, context: &mut EventContext) {
        // A resume on another machine can set the time back.
        let gap = event.time.saturating_sub(mem::replace(&mut self.last_time, event.time));
        let resumes = context.depth == 0 && matches!(event.kind, EventKind::Resumed { .. });
        if resumes || self.outcome.is_some() {
            context.waited = gap;
            self.waiting = self.waiting.saturating_add(gap);
        } else {
            self.running = self.running.saturating_add(gap);
        }
        context.now = self.running;
        if resumes {
            self.outcome = None;
            self.calls.values_mut().for_each(|call| call.stop_clock(context.now));
        } else if let (0, EventKind::Ended { outcome, .. }) = (context.depth, &event.kind) {
            self.outcome = Some(outcome.clone());
        }
    }

    fn advance_agent(&mut self, event: &Event, context: &mut EventContext) {
        let agent = if context.depth == 0 {
            &mut self.root
        } else {
            let caller = self.call(event.run.to_string(), context);
            context.caller = Some(caller.clone());
            &mut caller.sub_agent
        };
        if let EventKind::Asked { step, .. } = event.kind {
            agent.step = step;
        }
        let awaits_reply = matches!(event.kind, EventKind::Asked { .. });
        context.ends_request = mem::replace(&mut agent.awaits_reply, awaits_reply);
        context.elapsed =
            context.now.saturating_sub(mem::replace(&mut agent.last_event, context.now));
        context.step = agent.step;
    }

    fn advance_calls(&mut self, event: &Event, context: &mut EventContext) {
        let key = |id: &str| [&event.run, "/", id].concat();
        let id = match &event.kind {
            EventKind::Replied(reply) => {
                for asked in reply.calls() {
                    let call = self.call(key(&asked.id), context);
                    call.name = clip(&asked.name, MAX_NAME).into();
                    context.calls.push(call.clone());
                }
                return;
            }
            EventKind::CallChecked { id, .. }
            | EventKind::Decided { id, .. }
            | EventKind::CallStarted { id, .. }
            | EventKind::CallPaused { id, .. } => id,
            EventKind::CallEnded { result, .. } => &result.id,
            EventKind::Started(_)
            | EventKind::Resumed { .. }
            | EventKind::Recalled { .. }
            | EventKind::Compacted { .. }
            | EventKind::Asked { .. }
            | EventKind::Delta(_)
            | EventKind::Overflowed { .. }
            | EventKind::AnswerChecked { .. }
            | EventKind::Remembered { .. }
            | EventKind::Stopping { .. }
            | EventKind::Ended { .. } => return,
            _ => return,
        };
        let call = self.call(key(id), context);
        call.apply(&event.kind, context.now);
        context.calls.push(call.clone());
        if matches!(event.kind, EventKind::CallEnded { .. }) {
            self.forget(key(id), context);
        }
    }

    /// The open call `key`, created if need be: the live events of a resumed run refer to calls
    /// that began before them.
    fn call(&mut self, key: String, context: &mut EventContext) -> &mut OpenCall {
        if self.calls.len() >= MAX_OPEN_CALLS && !self.calls.contains_key(&key) {
            context.cut_off.extend(self.calls.pop_first().map(|(_, call)| call));
        }
        self.calls.entry(key).or_insert_with(|| {
            self.calls_seen += 1;
            OpenCall { number: self.calls_seen, ..OpenCall::default() }
        })
    }

    fn forget(&mut self, key: String, context: &mut EventContext) {
        self.calls.remove(&key);
        if !self.calls.is_empty() {
            // All keys that start with `key/`, since `0` is the character after `/`.
            let below = format!("{key}/")..format!("{key}0");
            context.cut_off.extend(self.calls.extract_if(below, |_, _| true).map(|(_, call)| call));
        }
    }
}
