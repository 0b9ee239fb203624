//! The agent loop, as a state machine that does no I/O and reads no clock.
//!
//! The scheduler asks [`Machine::next`] what to do, and gives what happened to
//! [`Machine::record`]. Events alone change the machine, so folding a run's events with
//! [`Machine::apply`] rebuilds it at any point.

mod action;
mod citing;
mod guards;
mod history;
mod kept;
mod offer;
pub(crate) mod prompts;
mod stored;
mod tree;
mod trust;
mod turn;

use std::{collections::BTreeSet, sync::Arc};

pub use self::{action::Next, tree::Resolution};
pub(crate) use self::{
    action::{Action, Input},
    guards::replace_text,
    history::{drop_opaque, fingerprint, has_opaque},
    stored::StoredTree,
    tree::{Tree, is_below, is_same, sub_agent_id},
};
use self::{
    history::History,
    kept::Kept,
    turn::{Slot, Turn},
};
use crate::{
    Call, CallResult, Decision, Message, Role, builtin,
    event::{Allowance, Event, EventKind, HookPoints, Limits, Outcome, Setup, TurnSettings},
    model::{Finish, Reply, Usage},
};

/// How many answers may miss the type that was asked for before the run gives up.
const MAX_WRONG_ANSWERS: u32 = 3;

const MIN_REMEMBER_MICROS: u64 = 2_000_000;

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
    hooks: HookPoints,
    /// Whether the last message is the loop's own, and sends the model back.
    is_correcting: bool,
    /// The steering messages that have yet to join the history.
    inbox: Vec<Message>,
    /// Whether the history ends on an answer, which stands unless one of those joins it.
    is_answer_held: bool,
    /// The marks of the answers in the history that no guard has passed.
    withheld: Vec<u64>,
    /// What the hooks last changed, and for which turn.
    plan: TurnSettings,
    planned_step: u32,
    /// The skill that hands the conversation on once the turn's calls have ended.
    handoff: Option<String>,
    handoffs: u32,
    kept: Kept,
    /// What had been streamed of a reply that never ended.
    cut_short: Option<String>,
    untrusted: BTreeSet<String>,
}

#[derive(Clone, Debug)]
enum Phase {
    CheckingInput,
    Recalling,
    Retrieving,
    Asking { overflowed: bool },
    Calling(Turn),
    GuardingAnswer,
    CheckingAnswer,
    Citing(String),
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
            phase: match (setup.hooks.input, setup.memory) {
                (true, _) => Phase::CheckingInput,
                (false, true) => Phase::Recalling,
                (false, false) => Phase::retrieving_if(setup.knowledge),
            },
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
            hooks: setup.hooks,
            is_correcting: false,
            inbox: Vec::new(),
            is_answer_held: false,
            withheld: Vec::new(),
            plan: TurnSettings::default(),
            planned_step: 0,
            handoff: None,
            handoffs: 0,
            kept: Kept::default(),
            cut_short: None,
            untrusted: setup.untrusted.clone(),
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
        if self.ended.is_some() {
            return Next::Done;
        }
        if let Some(kind) = self.interruption(now) {
            return Next::Record(kind);
        }
        match &self.phase {
            Phase::CheckingInput => self.check_question(),
            Phase::Recalling => Next::Perform(Action::Recall),
            Phase::Retrieving => Next::Perform(self.retrieve()),
            Phase::Asking { overflowed } => self.before_turn(*overflowed),
            Phase::Calling(_) if self.stopping.is_some() => Next::Wait,
            Phase::Calling(turn) => turn.next(self.limits.concurrency, || self.last_number()),
            Phase::GuardingAnswer => Next::Perform(Action::GuardAnswer(self.history.answer())),
            Phase::CheckingAnswer => Next::Perform(Action::CheckAnswer(self.history.answer())),
            Phase::Citing(answer) => Next::Record(self.cite(answer)),
            Phase::Remembering(answer) => {
                Next::Perform(Action::Remember(self.for_another_reader(answer)))
            }
            Phase::Answered(_) => Next::Record(EventKind::Ended { outcome: Outcome::Answered }),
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

    /// When the driver must give up on a memory that does not take the answer. That has a little
    /// time even past the deadline, since the answer has been paid for.
    pub(crate) fn remember_deadline(&self) -> Option<u64> {
        let left = self.limits.time?.saturating_sub(self.elapsed).max(MIN_REMEMBER_MICROS);
        let is_remembering = matches!(self.phase, Phase::Remembering(_)) && self.ended.is_none();
        (is_remembering && self.stopping.is_none()).then(|| self.last_time.saturating_add(left))
    }

    /// Makes an event of what happened at `time`, and applies it.
    pub(crate) fn record(&mut self, mut kind: EventKind, time: u64) -> Result<Event, OutOfOrder> {
        if let EventKind::Replied(reply) = &mut kind {
            self.history.give_unique_ids(&self.run, reply);
        } else if let EventKind::CallEnded { kept, .. } = &mut kind {
            kept.take_if(|whole| self.kept.bytes() + whole.len() > self.setup.keep_bytes);
        }
        let event = Event { run: self.run.clone(), parent: self.parent.clone(), time, kind };
        self.apply(&event)?;
        Ok(event)
    }

    /// Takes in the next event of this run.
    pub(crate) fn apply(&mut self, event: &Event) -> Result<(), OutOfOrder> {
        let is_from_outside = matches!(
            event.kind,
            EventKind::Resumed { .. } | EventKind::Decided { .. } | EventKind::CallAnswered { .. }
        );
        let steers_a_pause =
            matches!(event.kind, EventKind::Steered { .. }) && self.ended.is_some();
        if !is_from_outside && !steers_a_pause {
            if self.ended.is_some() {
                return Err(OutOfOrder("the run had ended"));
            }
            self.elapsed = self.elapsed.saturating_add(event.time.saturating_sub(self.last_time));
        }
        self.last_time = event.time;
        self.advance(&event.kind)
    }

    fn advance(&mut self, kind: &EventKind) -> Result<(), OutOfOrder> {
        let (accepts_steering, has_due_steering) =
            (self.accepts_steering(), self.due_steering().is_some());
        match (kind, &mut self.phase) {
            (EventKind::Resumed { limits, hooks, .. }, phase) => {
                if self.ended.take().is_some_and(|outcome| !outcome.is_resumable()) {
                    return Err(OutOfOrder("the run had ended for good"));
                }
                self.stopping.take_if(|outcome| outcome.is_resumable());
                (self.limits, self.hooks, self.cut_short) = (*limits, *hooks, None);
                if let Phase::Calling(turn) = phase {
                    turn.resume();
                }
            }
            (EventKind::Steered { message, .. }, _) if accepts_steering => {
                self.inbox.push(message.clone())
            }
            (EventKind::InputChecked { decision, is_steering: false }, Phase::CheckingInput) => {
                self.take_question(decision)
            }
            (EventKind::InputChecked { decision, is_steering: true }, _) if has_due_steering => {
                self.take_steering(decision)
            }
            (EventKind::TurnPlanned { settings }, Phase::Asking { .. }) => self.take_plan(settings),
            (EventKind::HandedOff(next), Phase::Asking { .. }) => self.take_handoff(next),
            (EventKind::CutShort { text }, Phase::Asking { .. }) => {
                self.cut_short = Some(text.clone())
            }
            (EventKind::AnswerGuarded { decision }, Phase::GuardingAnswer) => {
                self.take_guarded_answer(decision)
            }
            (EventKind::Recalled { memories }, Phase::Recalling) => {
                if !memories.is_empty() {
                    self.history.add_to_question(prompts::recalled(memories));
                }
                self.phase = Phase::retrieving_if(self.setup.knowledge);
            }
            (EventKind::Retrieved { passages }, Phase::Retrieving) => self.take_passages(passages),
            (EventKind::Cited { .. }, Phase::Citing(_)) => self.give_answer(),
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

    fn before_turn(&self, overflowed: bool) -> Next {
        if let Some(via) = self.handoff.clone() {
            return Next::Perform(Action::HandOff { via, request: self.history.question().text() });
        }
        if let Some(message) = self.due_steering() {
            return self.check_steering(message);
        }
        match self.limit_reached() {
            Some(outcome) => Next::Record(EventKind::Ended { outcome }),
            None => self.compact(overflowed).unwrap_or_else(|| Next::Perform(self.ask())),
        }
    }

    fn limit_reached(&self) -> Option<Outcome> {
        if self.repeats >= self.limits.repeats.max(1) {
            Some(Outcome::Repeating)
        } else if self.steps >= self.limits.iterations {
            Some(Outcome::OutOfIterations)
        } else {
            Allowance::of(&self.limits).after(self.usage).outcome()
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

    fn ask(&self) -> Action {
        let (step, request, can_shorten) =
            (self.steps + 1, self.request(), self.history.can_shorten());
        match self.settings_of(step) {
            None if self.hooks.turn => Action::PlanTurn { step, request, can_shorten },
            settings => {
                let model = settings.and_then(|settings| settings.model.clone());
                Action::Ask { step, request, can_shorten, model }
            }
        }
    }

    fn take_reply(&mut self, reply: &Reply) {
        (self.steps, self.is_correcting) = (self.steps + 1, false);
        self.usage += reply.usage.unwrap_or_default();
        let message = Message::new(Role::Assistant, reply.parts.iter().cloned());
        let turn = Turn::of(&message);
        let has_calls = turn.is_some();
        let is_empty = !has_calls && message.text().trim().is_empty();
        let goes_on = reply.finish == Finish::Paused && !reply.parts.is_empty();
        if self.hooks.answer && !has_calls {
            self.withheld.push(guards::mark(&message));
        }
        if goes_on || !is_empty {
            self.history.push(message);
        }
        self.phase = turn.map_or(ASKING, Phase::Calling);
        match &reply.finish {
            Finish::Truncated => self.stopping = Some(Outcome::Truncated),
            Finish::Refused(reason) => self.stopping = Some(Outcome::Refused(reason.clone())),
            Finish::Complete | Finish::Paused | Finish::Other(_) => {
                if has_calls || goes_on {
                    self.settle_withheld();
                } else if is_empty {
                    self.stopping = Some(Outcome::Empty);
                } else if self.hooks.answer {
                    self.phase = Phase::GuardingAnswer;
                } else {
                    self.check_type();
                }
            }
        }
    }

    fn check_type(&mut self) {
        match self.setup.output {
            Some(_) => self.phase = Phase::CheckingAnswer,
            None => self.accept_answer(),
        }
    }

    fn accept_answer(&mut self) {
        self.is_answer_held = !self.inbox.is_empty();
        match (self.is_answer_held, self.setup.knowledge) {
            (true, _) => self.phase = ASKING,
            (false, true) => self.phase = Phase::Citing(self.history.answer()),
            (false, false) => self.give_answer(),
        }
    }

    fn give_answer(&mut self) {
        let answer = self.history.answer();
        self.phase =
            if self.setup.memory { Phase::Remembering(answer) } else { Phase::Answered(answer) };
    }

    fn reject_answer(&mut self, error: &str) {
        self.phase = ASKING;
        self.wrong_answers += 1;
        if self.wrong_answers < MAX_WRONG_ANSWERS {
            self.correct(prompts::mend_answer(error));
        } else {
            self.stopping = Some(Outcome::InvalidOutput(error.to_owned()));
        }
    }

    fn correct(&mut self, correction: Message) {
        self.history.push(correction);
        (self.phase, self.is_correcting) = (ASKING, true);
    }

    /// Refuses the turn's calls to skills that were not offered, or no longer are.
    fn settle_withheld(&mut self) {
        if self.may_withhold(self.steps)
            && let Phase::Calling(turn) = &self.phase
        {
            let mut turn = turn.clone();
            turn.settle(|call| {
                self.withholds(self.steps, &call.name).then(|| prompts::not_offered(call))
            });
            self.phase = Phase::Calling(turn);
        }
    }

    fn after_call_event(&mut self, kind: &EventKind) {
        if let EventKind::CallEnded { result, usage, kept, .. } = kind {
            self.usage += usage.unwrap_or_default();
            self.untrusted.extend(result.untrusted.then(|| result.name.clone()));
            self.kept.0.extend(kept.clone().map(|whole| (result.id.clone(), whole)));
            if result.failure.is_none() && self.setup.handoffs.offers(&result.name) {
                self.handoff.get_or_insert_with(|| result.name.clone());
                self.settle_withheld();
            }
        } else if let EventKind::CallChecked { rewritten: Some(_), .. } = kind {
            self.settle_withheld();
        }
        if let EventKind::CallEnded { stop: Some(reason), .. }
        | EventKind::Decided { decision: Decision::Stop(reason), .. } = kind
        {
            self.stopping.get_or_insert_with(|| Outcome::Stopped(reason.clone()));
        }
        let Phase::Calling(turn) = &mut self.phase else { return };
        if let EventKind::CallChecked { id, arguments: Some(arguments), .. } = kind
            && builtin::is_in_use(&self.setup, builtin::READ_RESULT)
        {
            let is_reading = |call: &Call| call.id == *id && call.name == builtin::READ_RESULT;
            let (max_bytes, untrusted) = (self.limits.result_bytes, !self.untrusted.is_empty());
            turn.settle(|call| {
                is_reading(call)
                    .then(|| CallResult { untrusted, ..self.kept.read(call, arguments, max_bytes) })
            });
        }
        let is_polling = turn.is_polling();
        if let Some(mut results) = turn.take_results() {
            self.kept.add_hints(&mut results);
            self.history.push(results);
            let is_repeat = !is_polling && self.history.repeats_recent_turn();
            self.repeats = if is_repeat { self.repeats + 1 } else { 0 };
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

    fn pending(&self) -> impl Iterator<Item = &Slot> {
        let turn = if let Phase::Calling(turn) = &self.phase { Some(turn) } else { None };
        turn.into_iter().flat_map(Turn::pending)
    }

    pub(crate) fn answer(&self) -> Option<&str> {
        let (Phase::Citing(answer) | Phase::Remembering(answer) | Phase::Answered(answer)) =
            &self.phase
        else {
            return None;
        };
        Some(answer)
    }

    /// The text of the model's last turn, whether or not it stands as the answer.
    pub(crate) fn last_answer(&self) -> String {
        self.history.answer()
    }

    pub(crate) fn is_asking(&self) -> bool {
        matches!(self.phase, Phase::Asking { .. })
    }

    pub(crate) fn cut_short(&self) -> Option<&str> {
        self.cut_short.as_deref()
    }

    /// The hooks that are asked now.
    pub(crate) fn hooks(&self) -> HookPoints {
        self.hooks
    }

    /// Whether a skill started this run, and drives it by itself.
    fn is_within_a_skill(&self) -> bool {
        self.parent.is_some() && self.setup.call.is_none()
    }

    fn is_running_call(&self, id: &str) -> bool {
        matches!(&self.phase, Phase::Calling(turn) if turn.is_running_call(id))
    }

    /// The history for the next run. Each call has a result, even in an open turn, and what a guard
    /// has not passed is left out.
    pub(crate) fn messages(&self) -> Arc<Vec<Message>> {
        let mut history = History {
            call_ids: Default::default(),
            steered: Vec::new(),
            messages: self.history.messages.clone(),
            ..self.history
        };
        if let Phase::Calling(turn) = &self.phase {
            history.push(turn.results_so_far());
        } else if let Phase::CheckingInput = self.phase {
            Arc::make_mut(&mut history.messages).truncate(history.question);
        }
        if let Some(text) = &self.cut_short {
            history.push(prompts::cut_short(text));
        }
        if !self.hooks.input {
            self.inbox.iter().for_each(|message| history.push_user(message.clone()));
        }
        if self.was_prompted_otherwise() {
            history.drop_opaque();
        }
        if !self.withheld.is_empty() {
            self.hide_withheld(Arc::make_mut(&mut history.messages).as_mut_slice());
        }
        history.messages
    }
}
