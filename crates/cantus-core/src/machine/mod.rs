//! The agent loop, as a state machine that does no I/O and reads no clock.
//!
//! The scheduler asks [`Machine::next`] what to do, and gives what happened to
//! [`Machine::record`]. Events alone change the machine, so folding a run's events with
//! [`Machine::apply`] rebuilds it at any point.

mod action;
mod history;
pub(crate) mod prompts;
pub(crate) mod size;
mod stored;
mod tree;
mod turn;

use std::sync::Arc;

use serde_json::Value;

pub use self::action::Next;
pub(crate) use self::{
    action::Action,
    history::{drop_opaque, fingerprint},
    stored::StoredTree,
    tree::{Tree, is_below, sub_agent_id},
};
use self::{history::History, turn::Turn};
use crate::{
    Call, Decision, Message, Role,
    event::{Event, EventKind, Limits, Outcome, Setup},
    model::{Finish, Reply, Request, Usage},
};

/// How many answers may miss the type that was asked for before the run gives up.
const MAX_WRONG_ANSWERS: u32 = 3;

/// The state of one run.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    run: Arc<str>,
    parent: Option<Arc<str>>,
    setup: Arc<Setup>,
    limits: Limits,
    history: History,
    phase: Phase,
    steps: u32,
    /// What the model, and the sub-agents that gave their results, spent.
    usage: Usage,
    /// What the sub-agents that were cut off had spent.
    unreported: Usage,
    repeats: u32,
    wrong_answers: u32,
    /// Microseconds of running, up to `last_time`.
    elapsed: u64,
    last_time: u64,
    /// How the run will end once its open calls have results.
    stopping: Option<Outcome>,
    /// Whether a cancellation or the deadline came while a hook's stop waited for running calls.
    is_aborting: bool,
    ended: Option<Outcome>,
}

#[derive(Clone, Debug)]
enum Phase {
    Recalling,
    Asking { overflowed: bool },
    Calling(Turn),
    CheckingAnswer,
    Remembering(String),
    Answered(String),
}

const ASKING: Phase = Phase::Asking { overflowed: false };

/// An event cannot follow the ones before it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("this event cannot follow the ones before it: {0}")]
pub struct OutOfOrder(pub(crate) &'static str);

impl Machine {
    /// A run that starts from `setup` at `time`.
    pub(crate) fn new(
        run: Arc<str>,
        parent: Option<Arc<str>>,
        setup: &Arc<Setup>,
        time: u64,
    ) -> Self {
        Self {
            run,
            parent,
            setup: setup.clone(),
            limits: setup.limits,
            history: History::new(setup),
            phase: if setup.memory { Phase::Recalling } else { ASKING },
            steps: 0,
            usage: Usage::default(),
            unreported: Usage::default(),
            repeats: 0,
            wrong_answers: 0,
            elapsed: 0,
            last_time: time,
            stopping: None,
            is_aborting: false,
            ended: None,
        }
    }

    /// The machine after a run's first event.
    fn after(started: &Event) -> Result<Self, OutOfOrder> {
        let EventKind::Started(setup) = &started.kind else {
            return Err(OutOfOrder("its run has not started"));
        };
        Ok(Self::new(started.run.clone(), started.parent.clone(), setup, started.time))
    }

    /// What the driver must do at the time `now`, in microseconds since the Unix epoch.
    pub(crate) fn next(&self, now: u64) -> Next {
        let end = |outcome| Next::Record(EventKind::Ended { outcome });
        if self.ended.is_some() {
            return Next::Done;
        }
        if let Some(kind) = self.interruption(now) {
            return Next::Record(kind);
        }
        match &self.phase {
            Phase::Recalling => Next::Perform(Action::Recall),
            Phase::Asking { overflowed } => match self.limit_reached() {
                Some(outcome) => end(outcome),
                None => self.compact(*overflowed).unwrap_or_else(|| self.ask()),
            },
            Phase::Calling(_) if self.stopping.is_some() => Next::Wait,
            Phase::Calling(turn) => turn.next(self.limits.concurrency),
            Phase::CheckingAnswer => Next::Perform(Action::CheckAnswer(self.history.answer())),
            Phase::Remembering(answer) => Next::Perform(Action::Remember(answer.clone())),
            Phase::Answered(_) => end(Outcome::Answered),
        }
    }

    /// What to record at `now` even if an action is under way.
    pub(crate) fn interruption(&self, now: u64) -> Option<EventKind> {
        if self.ended.is_some() {
            return None;
        }
        if let Some(outcome) = &self.stopping {
            let Phase::Calling(turn) = &self.phase else {
                return Some(EventKind::Ended { outcome: outcome.clone() });
            };
            // A hook's stop lets the calls that are under way finish.
            if self.is_aborting || !(matches!(outcome, Outcome::Stopped(_)) && turn.is_running()) {
                return Some(turn.abandon(outcome));
            }
        }
        let is_late = self.deadline().is_some_and(|deadline| now >= deadline);
        is_late.then_some(EventKind::Stopping { outcome: Outcome::OutOfTime })
    }

    /// When the driver must give up waiting and ask [`next`](Self::next) again.
    pub(crate) fn deadline(&self) -> Option<u64> {
        let left = self.limits.time?.saturating_sub(self.elapsed);
        self.answer().is_none().then(|| self.last_time.saturating_add(left))
    }

    /// Makes an event of what happened at `time`, and applies it.
    pub(crate) fn record(&mut self, mut kind: EventKind, time: u64) -> Result<Event, OutOfOrder> {
        if let EventKind::Replied(reply) = &mut kind {
            self.history.give_unique_ids(&self.run, reply);
        }
        let event = Event { run: self.run.clone(), parent: self.parent.clone(), time, kind };
        self.apply(&event)?;
        Ok(event)
    }

    /// Takes in the next event of this run.
    pub(crate) fn apply(&mut self, event: &Event) -> Result<(), OutOfOrder> {
        let ends_a_pause =
            matches!(event.kind, EventKind::Resumed { .. } | EventKind::Decided { .. });
        if !ends_a_pause {
            if self.ended.is_some() {
                return Err(OutOfOrder("the run had ended"));
            }
            self.elapsed = self.elapsed.saturating_add(event.time.saturating_sub(self.last_time));
        }
        self.last_time = event.time;
        self.advance(&event.kind)
    }

    fn advance(&mut self, kind: &EventKind) -> Result<(), OutOfOrder> {
        match (kind, &mut self.phase) {
            (EventKind::Resumed { limits, .. }, phase) => {
                if self.ended.take().is_some_and(|outcome| !outcome.is_resumable()) {
                    return Err(OutOfOrder("the run had ended for good"));
                }
                self.stopping.take_if(|outcome| outcome.is_resumable());
                self.limits = *limits;
                if let Phase::Calling(turn) = phase {
                    turn.resume();
                }
            }
            (EventKind::Recalled { memories }, Phase::Recalling) => {
                self.history.add_recalled(memories);
                self.phase = ASKING;
            }
            (EventKind::Compacted { dropped, summary, usage }, Phase::Asking { .. }) => {
                self.history.compact(*dropped, summary.as_deref())?;
                self.usage += usage.unwrap_or_default();
                self.phase = ASKING;
            }
            (EventKind::Asked { .. } | EventKind::Delta(_), Phase::Asking { .. }) => {}
            (EventKind::Overflowed { .. }, Phase::Asking { overflowed }) => *overflowed = true,
            (EventKind::Replied(reply), Phase::Asking { .. }) => self.take_reply(reply),
            (EventKind::AnswerChecked { error, .. }, Phase::CheckingAnswer) => match error {
                None => self.accept_answer(),
                Some(error) => self.reject_answer(error),
            },
            (EventKind::Remembered {}, Phase::Remembering(answer)) => {
                self.phase = Phase::Answered(std::mem::take(answer))
            }
            // A hook's stop stands, or a resume would go on past it.
            (EventKind::Stopping { .. }, _)
                if matches!(self.stopping, Some(Outcome::Stopped(_))) =>
            {
                self.is_aborting = true
            }
            (EventKind::Stopping { outcome }, _) => self.stopping = Some(outcome.clone()),
            (EventKind::Ended { outcome }, _) => {
                self.stopping = None;
                self.ended = Some(outcome.clone());
            }
            (kind, Phase::Calling(turn)) => {
                turn.apply(kind)?;
                self.after_call_event(kind);
            }
            _ => return Err(OutOfOrder("the run was not waiting for it")),
        }
        Ok(())
    }

    fn limit_reached(&self) -> Option<Outcome> {
        if self.repeats >= self.limits.repeats.max(1) {
            Some(Outcome::Repeating)
        } else if self.steps >= self.limits.iterations {
            Some(Outcome::OutOfIterations)
        } else if self.limits.tokens.is_some_and(|tokens| self.usage.total() >= tokens) {
            Some(Outcome::OutOfTokens)
        } else {
            None
        }
    }

    fn compact(&self, overflowed: bool) -> Option<Next> {
        let tokens = self.history.tokens();
        // A quarter of the context is left for the reply and for the estimate's error. Cutting to
        // half makes compactions rare, since each one spoils the provider's prompt cache.
        let target = match self.limits.context_tokens {
            _ if overflowed => tokens / 2,
            Some(context) if tokens > context - context / 4 => context / 2,
            Some(_) | None => return None,
        };
        let dropped = self.history.cut_point(target)?;
        Some(if self.limits.summarize {
            let request = prompts::summary_request(self.history.dropped_by(dropped), target);
            Next::Perform(Action::Summarize { dropped, request })
        } else {
            Next::Record(EventKind::Compacted { dropped, summary: None, usage: None })
        })
    }

    fn ask(&self) -> Next {
        let request = Request {
            system: self.setup.system.clone(),
            messages: self.history.messages().clone(),
            skills: self.setup.skills.clone(),
            output: self.setup.output.clone(),
            is_correction: self.wrong_answers > 0 && self.history.ends_on_user(),
            skill_search: None,
        };
        let step = self.steps + 1;
        Next::Perform(Action::Ask { step, request, can_shorten: self.history.can_shorten() })
    }

    fn take_reply(&mut self, reply: &Reply) {
        self.steps += 1;
        self.usage += reply.usage.unwrap_or_default();
        let message = Message::new(Role::Assistant, reply.parts.iter().cloned());
        let turn = Turn::of(&message);
        let is_empty = turn.is_none() && message.text().trim().is_empty();
        let goes_on = reply.finish == Finish::Paused && !reply.parts.is_empty();
        if goes_on || !is_empty {
            self.history.push(message);
        }
        self.phase = turn.map_or(ASKING, Phase::Calling);
        match &reply.finish {
            Finish::Truncated => self.stopping = Some(Outcome::Truncated),
            Finish::Refused(reason) => self.stopping = Some(Outcome::Refused(reason.clone())),
            Finish::Complete | Finish::Paused | Finish::Other(_) => match () {
                () if goes_on || matches!(self.phase, Phase::Calling(_)) => {}
                () if is_empty => self.stopping = Some(Outcome::Empty),
                () if self.setup.output.is_some() => self.phase = Phase::CheckingAnswer,
                () => self.accept_answer(),
            },
        }
    }

    fn accept_answer(&mut self) {
        let phase = if self.setup.memory { Phase::Remembering } else { Phase::Answered };
        self.phase = phase(self.history.answer());
    }

    fn reject_answer(&mut self, error: &str) {
        self.phase = ASKING;
        self.wrong_answers += 1;
        if self.wrong_answers < MAX_WRONG_ANSWERS {
            self.history.push(prompts::mend_answer(error));
        } else {
            self.stopping = Some(Outcome::InvalidOutput(error.to_owned()));
        }
    }

    fn after_call_event(&mut self, kind: &EventKind) {
        if let EventKind::CallEnded { usage: Some(usage), .. } = kind {
            self.usage += *usage;
        }
        if let EventKind::CallEnded { stop: Some(reason), .. }
        | EventKind::Decided { decision: Decision::Stop(reason), .. } = kind
        {
            self.stopping.get_or_insert_with(|| Outcome::Stopped(reason.clone()));
        }
        if let Phase::Calling(turn) = &mut self.phase
            && let Some(results) = turn.take_results()
        {
            self.history.push(results);
            self.repeats = if self.history.repeats_recent_turn() { self.repeats + 1 } else { 0 };
            self.phase = ASKING;
        }
    }

    /// The run's id.
    pub(crate) fn id(&self) -> &Arc<str> {
        &self.run
    }

    /// For a sub-agent, the id of the run that called it.
    pub(crate) fn parent(&self) -> Option<&Arc<str>> {
        self.parent.as_ref()
    }

    /// What the run started from.
    pub(crate) fn setup(&self) -> &Arc<Setup> {
        &self.setup
    }

    /// The limits that hold now.
    pub(crate) fn limits(&self) -> Limits {
        self.limits
    }

    /// How the run ended, if it has.
    pub(crate) fn outcome(&self) -> Option<&Outcome> {
        self.ended.as_ref()
    }

    fn pending(&self) -> impl Iterator<Item = (&Call, &Value)> {
        let turn = if let Phase::Calling(turn) = &self.phase { Some(turn) } else { None };
        turn.into_iter().flat_map(Turn::pending)
    }

    pub(crate) fn answer(&self) -> Option<&str> {
        let (Phase::Remembering(answer) | Phase::Answered(answer)) = &self.phase else {
            return None;
        };
        Some(answer)
    }

    /// The history as a provider accepts it: each call has a result, even in an open turn.
    pub(crate) fn messages(&self) -> Arc<Vec<Message>> {
        let mut messages = self.history.messages().clone();
        if let Phase::Calling(turn) = &self.phase {
            Arc::make_mut(&mut messages).push(turn.results_so_far());
        }
        messages
    }
}
