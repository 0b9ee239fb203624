//! Where a run stands after each event: its clock, and the calls that have no result yet.
//!
//! Every view is built on this, so they agree on times. It accepts events in any order, since a run
//! is often inspected because something went wrong. It forgets each call as it ends, which bounds
//! its memory.

use std::{collections::BTreeMap, mem, sync::Arc};

use cantus_core::{
    event::{Decision, Event, EventKind, Outcome},
    model::Delta,
};
use serde_json::Value;

use crate::{
    agent_state::{AgentState, Input},
    terminal::clip,
};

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
    /// Microseconds of waiting since the last end.
    idle: u64,
    last_time: u64,
    root: AgentState,
    /// The runs that skills started and that may go on, by their ids, `run/call/random`.
    nested: BTreeMap<String, AgentState>,
    /// By `run/call`, which is also the id of the run of a sub-agent that answers the call.
    calls: BTreeMap<String, OpenCall>,
    calls_seen: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct OpenCall {
    /// Counts the calls of the run and its sub-agents, from 1.
    pub(crate) number: u64,
    pub(crate) name: Arc<str>,
    /// How often its skill was started, or resumed after a crash.
    pub(crate) starts: u32,
    pub(crate) is_coerced: bool,
    /// The arguments that an approver gave in place of the model's.
    pub(crate) changed_to: Option<Arc<Value>>,
    pub(crate) awaits_approval: bool,
    pub(crate) awaits_result: bool,
    /// Whether it is part of a run that a skill started, which only that skill can resume.
    pub(crate) is_within_a_skill: bool,
    /// Whether it waits for a call of its sub-agent.
    pub(crate) is_paused: bool,
    /// The depth of the agent that made it.
    depth: usize,
    nested_runs: u64,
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
        self.awaits_result = matches!(kind, EventKind::CallDeferred { .. });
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
            EventKind::Decided { decision: Decision::Change(arguments), .. } => {
                self.changed_to = Some(Arc::new(arguments.clone()));
            }
            EventKind::CallPaused { .. } => self.is_paused = true,
            EventKind::CallEnded { result, .. } if *self.name != result.name => {
                self.name = clip(&result.name, MAX_NAME).into();
            }
            EventKind::Started(_)
            | EventKind::Resumed { .. }
            | EventKind::Recalled { .. }
            | EventKind::Retrieved { .. }
            | EventKind::Cited { .. }
            | EventKind::Compacted { .. }
            | EventKind::Asked { .. }
            | EventKind::Delta(_)
            | EventKind::Overflowed { .. }
            | EventKind::Replied(_)
            | EventKind::Decided { .. }
            | EventKind::CallDeferred { .. }
            | EventKind::CallAnswered { .. }
            | EventKind::CallEnded { .. }
            | EventKind::Steered { .. }
            | EventKind::InputChecked { .. }
            | EventKind::TurnPlanned { .. }
            | EventKind::HandedOff(_)
            | EventKind::AnswerGuarded { .. }
            | EventKind::CutShort { .. }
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
    /// For a run that a skill started, its place among those of the same call, from 1.
    pub(crate) ordinal: u64,
    /// Whether a skill started this run, or one above it.
    pub(crate) is_within_a_skill: bool,
    /// The message that was sent or checked.
    pub(crate) input: Option<Input>,
    /// For a sub-agent's event, the call that it is part of.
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
        let caller = (!path.is_empty()).then(|| caller_key(event, event.run.len() - path.len()));
        // Where the caller is unknown, each part of the id is taken for a sub-agent.
        let depth = path.matches('/').count();
        let mut context = EventContext { depth, now: self.running, ..EventContext::default() };
        if let EventKind::Delta(delta) = &event.kind {
            self.place_delta(&event.run, caller, delta, &mut context);
        } else {
            self.tick(event, &mut context);
            self.advance_agent(event, caller, &mut context);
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
        let gap = event.time.saturating_sub(self.last_time);
        let resumes = context.depth == 0 && matches!(event.kind, EventKind::Resumed { .. });
        // A resume on another machine can set the time back. The events of a run that a skill
        // started can come late, and their time has then been counted.
        self.last_time = if resumes { event.time } else { self.last_time.max(event.time) };
        if resumes || self.outcome.is_some() {
            self.idle = self.idle.saturating_add(gap);
            self.waiting = self.waiting.saturating_add(gap);
        } else {
            self.running = self.running.saturating_add(gap);
        }
        context.now = self.running;
        if resumes {
            (self.outcome, context.waited) = (None, mem::take(&mut self.idle));
            self.calls.values_mut().for_each(|call| call.stop_clock(context.now));
        } else if let (0, EventKind::Ended { outcome, .. }) = (context.depth, &event.kind) {
            self.outcome = Some(outcome.clone());
        }
    }

    /// A delta changes nothing, so that a live run reads as its journal does.
    fn place_delta(
        &self,
        run: &str,
        caller: Option<&str>,
        delta: &Delta,
        context: &mut EventContext,
    ) {
        let Delta::Progress { id, .. } = delta else { return };
        if let Some(caller) = caller.and_then(|key| self.calls.get(key)) {
            (context.depth, context.caller) = (caller.depth + 1, Some(caller.clone()));
            context.ordinal = self.nested.get(run).map_or(0, |agent| agent.ordinal);
        }
        context.calls.extend(self.calls.get(&format!("{run}/{id}")).cloned());
    }

    fn advance_agent(&mut self, event: &Event, caller: Option<&str>, context: &mut EventContext) {
        let Some(key) = caller else { return self.root.advance(&event.kind, context) };
        let (is_nested, known) = (key != &*event.run, self.nested.get(&*event.run).copied());
        context.depth = context.depth.saturating_sub(1 + usize::from(is_nested));
        let caller = self.call(key.to_owned(), context);
        context.depth = caller.depth + 1;
        context.is_within_a_skill = is_nested || caller.is_within_a_skill;
        context.caller = Some(caller.clone());
        if !is_nested {
            return caller.sub_agent.advance(&event.kind, context);
        }
        caller.nested_runs += u64::from(known.is_none());
        let mut agent = known.unwrap_or(AgentState::nth(caller.nested_runs));
        agent.advance(&event.kind, context);
        if matches!(&event.kind, EventKind::Ended { outcome, .. } if !outcome.is_resumable()) {
            self.nested.remove(&*event.run);
        } else if self.nested.insert(event.run.to_string(), agent).is_none()
            && self.nested.len() > MAX_OPEN_CALLS
        {
            self.nested.pop_first();
        }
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
            | EventKind::CallDeferred { id, .. }
            | EventKind::CallAnswered { id, .. }
            | EventKind::CallPaused { id, .. } => id,
            EventKind::CallEnded { result, .. } => &result.id,
            EventKind::Started(_)
            | EventKind::Resumed { .. }
            | EventKind::Recalled { .. }
            | EventKind::Retrieved { .. }
            | EventKind::Cited { .. }
            | EventKind::Compacted { .. }
            | EventKind::Asked { .. }
            | EventKind::Delta(_)
            | EventKind::Overflowed { .. }
            | EventKind::Steered { .. }
            | EventKind::InputChecked { .. }
            | EventKind::TurnPlanned { .. }
            | EventKind::HandedOff(_)
            | EventKind::AnswerGuarded { .. }
            | EventKind::CutShort { .. }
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
            let EventContext { depth, is_within_a_skill, .. } = *context;
            OpenCall { number: self.calls_seen, depth, is_within_a_skill, ..OpenCall::default() }
        })
    }

    fn forget(&mut self, key: String, context: &mut EventContext) {
        self.calls.remove(&key);
        if !self.calls.is_empty() || !self.nested.is_empty() {
            // All keys that start with `key/`, since `0` is the character after `/`.
            let below = format!("{key}/")..format!("{key}0");
            self.nested.extract_if(below.clone(), |_, _| true).for_each(drop);
            let lost = self.calls.extract_if(below, |_, _| true);
            context.cut_off.extend(lost.map(|(_, call)| OpenCall { awaits_result: false, ..call }));
        }
    }
}

/// The key of the call that a sub-agent's event is part of. Its run is `parent/call`, or
/// `parent/call/random` if a skill started it. The top-level run's id takes `root_length` bytes.
fn caller_key(event: &Event, root_length: usize) -> &str {
    let parent = event.parent.as_deref().filter(|parent| parent.len() >= root_length);
    let is_below_parent =
        |key: &&str| key.rsplit_once('/').is_some_and(|(run, _)| Some(run) == parent);
    event.run.rsplit_once('/').map(|(key, _)| key).filter(is_below_parent).unwrap_or(&event.run)
}
