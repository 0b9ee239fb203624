//! The calls of one turn, from the model's reply until each has its result.

use std::sync::Arc;

use serde_json::Value;

use super::{Action, Next, OutOfOrder, prompts};
use crate::{
    Answer, Call, CallResult, Decision, Failure, Message, Output, Part, Role,
    event::{CheckedCall, EventKind, Outcome, Recovery, Source},
    json::{json_text, json_value},
    knowledge,
    trust::Evidence,
};

#[derive(Clone, Debug)]
pub(super) struct Turn(pub(super) Vec<Slot>);

#[derive(Clone, Debug)]
pub(super) struct Slot {
    /// The name that the model called, which its result must carry.
    pub(super) asked: String,
    /// What runs, which a hook or a person may have changed.
    pub(super) call: Arc<Call>,
    pub(super) state: State,
    pub(super) recovery: Recovery,
    pub(super) has_started: bool,
    /// The arguments that a person gave in place of the model's.
    pub(super) edited: Option<String>,
    /// The arguments that a person was shown, and allowed.
    pub(super) approved: Option<Arc<str>>,
    pub(super) is_sequential: bool,
    pub(super) is_polling: bool,
    /// Where its values came from, while it waits for approval.
    pub(super) sources: Vec<Source>,
    /// The answer to what its skill last asked.
    pub(super) answer: Option<Arc<Answer>>,
}

#[derive(Clone, Debug)]
pub(super) enum State {
    Unchecked,
    /// It holds the arguments as JSON text, which a `Value` can take a hundred times the room of.
    NeedsApproval(Arc<str>),
    Ready,
    Running,
    SubAgentPaused,
    /// It waits for its result from outside.
    Deferred {
        arguments: Value,
        details: Value,
        is_question: bool,
    },
    /// It was given this result, which the hooks have yet to see.
    Answered(Vec<Part>),
    /// The machine knows the result, and has yet to record it.
    Settled(CallResult),
    Done(CallResult),
}

impl Turn {
    /// The calls of `message`, if it has any.
    pub(super) fn of(message: &Message) -> Option<Self> {
        let slots = message.calls().map(|call| Slot {
            asked: call.name.clone(),
            call: Arc::new(call.clone()),
            state: State::Unchecked,
            recovery: Recovery::Report,
            has_started: false,
            edited: None,
            approved: None,
            is_sequential: false,
            is_polling: false,
            sources: Vec::new(),
            answer: None,
        });
        Some(Self(slots.collect())).filter(|turn| !turn.0.is_empty())
    }

    /// Every call is checked before any runs, so that a hook can stop the turn as a whole.
    pub(super) fn next(&self, concurrency: usize, last_number: impl Fn() -> u32) -> Next {
        let (mut running, mut ready) = (0, None);
        let (mut follows_open, mut follows_sequential) = (false, false);
        for slot in &self.0 {
            match &slot.state {
                State::Settled(result) => {
                    return Next::Record(EventKind::call_ended(result.clone()));
                }
                State::Unchecked => {
                    let approved = slot.edited.is_some();
                    let (call, evidence) = (slot.call.clone(), Evidence::default());
                    return Next::Perform(Action::Check { call, approved, evidence });
                }
                State::Answered(parts) => {
                    let (call, parts) = (slot.call.clone(), parts.clone());
                    return Next::Perform(Action::Finish { call, parts });
                }
                State::Done(_) => continue,
                State::Ready if follows_sequential || slot.is_sequential && follows_open => {}
                State::Ready => ready = ready.or(Some(slot)),
                State::Running => running += 1,
                State::NeedsApproval(_) | State::SubAgentPaused | State::Deferred { .. } => {}
            }
            (follows_open, follows_sequential) = (true, follows_sequential || slot.is_sequential);
        }
        match ready {
            Some(slot) if running < concurrency.max(1) => {
                let (call, approved) = (slot.call.clone(), slot.approved.clone());
                let last_number = if call.name == knowledge::SEARCH { last_number() } else { 0 };
                let (recovery, answer) = (slot.recovery, slot.answer.clone());
                Next::Perform(Action::Run { call, recovery, approved, last_number, answer })
            }
            _ if running > 0 => Next::Wait,
            _ => Next::Record(EventKind::Ended { outcome: Outcome::Paused }),
        }
    }

    /// Gives the first open call the result that says why it has no other.
    pub(super) fn abandon(&self, outcome: &Outcome) -> EventKind {
        // A result from outside cannot be had again, so it waits for the resume.
        let waits =
            |slot: &Slot| matches!(slot.state, State::Answered(_)) && outcome.is_resumable();
        let open = self.0.iter().find(|slot| !matches!(slot.state, State::Done(_)) && !waits(slot));
        match open {
            Some(slot) => EventKind::call_ended(slot.result_if_ended(outcome)),
            None => EventKind::Ended { outcome: outcome.clone() },
        }
    }

    pub(super) fn apply(&mut self, kind: &EventKind) -> Result<(), OutOfOrder> {
        let (EventKind::CallChecked { id, .. }
        | EventKind::Decided { id, .. }
        | EventKind::CallStarted { id }
        | EventKind::CallPaused { id }
        | EventKind::CallDeferred { id, .. }
        | EventKind::CallAnswered { id, .. }
        | EventKind::CallEnded { result: CallResult { id, .. }, .. }) = kind
        else {
            return Err(OutOfOrder("calls were waiting for their results"));
        };
        let slot = self.0.iter_mut().find(|slot| slot.call.id == *id);
        slot.ok_or(OutOfOrder("the turn has no such call"))?.apply(kind)
    }

    /// Sorts out the calls whose driver went away.
    pub(super) fn resume(&mut self) {
        for slot in &mut self.0 {
            slot.state = match (&slot.state, slot.recovery) {
                (State::Running, Recovery::Report) => {
                    State::Settled(prompts::interrupted(&slot.call))
                }
                (State::Running | State::SubAgentPaused, _) => State::Ready,
                _ => continue,
            };
        }
    }

    pub(super) fn is_running(&self) -> bool {
        self.0.iter().any(|slot| matches!(slot.state, State::Running))
    }

    /// Whether the call `id` is under way.
    pub(super) fn is_running_call(&self, id: &str) -> bool {
        self.0.iter().any(|slot| slot.call.id == id && matches!(slot.state, State::Running))
    }

    pub(super) fn is_polling(&self) -> bool {
        self.0.iter().any(|slot| slot.is_polling)
    }

    /// Gives each call that has not started the result that `result_of` has for it, if any.
    pub(super) fn settle(&mut self, result_of: impl Fn(&Call) -> Option<CallResult>) {
        for slot in &mut self.0 {
            if matches!(slot.state, State::Unchecked | State::NeedsApproval(_) | State::Ready)
                && !slot.has_started
                && let Some(result) = result_of(&slot.call)
            {
                slot.state = State::Settled(result);
            }
        }
    }

    /// The calls that wait for a decision or a result.
    pub(super) fn pending(&self) -> impl Iterator<Item = &Slot> {
        let waits =
            |slot: &&Slot| matches!(slot.state, State::NeedsApproval(_) | State::Deferred { .. });
        self.0.iter().filter(waits)
    }

    /// The results in call order, once all are in.
    pub(super) fn take_results(&mut self) -> Option<Message> {
        let is_complete = self.0.iter().all(|slot| matches!(slot.state, State::Done(_)));
        is_complete.then(|| Message::new(Role::Skill, self.0.drain(..).map(Slot::into_part)))
    }

    pub(super) fn results_so_far(&self) -> Message {
        Message::new(Role::Skill, self.0.iter().cloned().map(Slot::into_part))
    }
}

impl Slot {
    /// A pending call as it is shown, with its arguments only if they are wanted.
    pub(super) fn shown(&self, with_arguments: bool) -> CheckedCall {
        let mut shown = CheckedCall::new(&self.call, Value::Null);
        shown.needs_result = matches!(self.state, State::Deferred { .. });
        if !with_arguments {
            return shown;
        }
        if let State::NeedsApproval(arguments) = &self.state {
            (shown.arguments, shown.sources) = (json_value(arguments), self.sources.clone());
        } else if let State::Deferred { arguments, details, .. } = &self.state {
            (shown.arguments, shown.details) = (arguments.clone(), details.clone());
        }
        shown
    }

    fn apply(&mut self, kind: &EventKind) -> Result<(), OutOfOrder> {
        self.state = match (kind, &mut self.state) {
            (_, State::Done(_)) => return Err(OutOfOrder("the call already had its result")),
            (EventKind::CallEnded { result, .. }, _) => {
                self.approved = None;
                State::Done(result.clone())
            }
            (
                EventKind::CallChecked {
                    rewritten,
                    arguments,
                    needs_approval,
                    recovery,
                    sequential,
                    polling,
                    sources,
                    ..
                },
                State::Unchecked,
            ) => {
                if let Some(rewritten) = rewritten {
                    self.call = Arc::new(Call { id: self.call.id.clone(), ..rewritten.clone() });
                }
                (self.recovery, self.is_sequential, self.is_polling) =
                    (*recovery, *sequential, *polling);
                self.sources = if *needs_approval { sources.clone() } else { Vec::new() };
                match needs_approval {
                    true => State::NeedsApproval(
                        serde_json::to_string(arguments).unwrap_or_default().into(),
                    ),
                    false => State::Ready,
                }
            }
            (EventKind::Decided { decision, .. }, State::NeedsApproval(shown)) => {
                let shown = shown.clone();
                self.decide(decision, shown)
            }
            (EventKind::CallStarted { .. }, State::Ready) => {
                self.has_started = true;
                State::Running
            }
            (EventKind::CallPaused { .. }, State::Running) => State::SubAgentPaused,
            (EventKind::CallDeferred { arguments, details, is_question, .. }, State::Running) => {
                let (arguments, details) = (arguments.clone(), details.clone());
                State::Deferred { arguments, details, is_question: *is_question }
            }
            (
                EventKind::CallAnswered { parts, .. },
                State::Deferred { details, is_question: true, .. },
            ) => {
                let value = Output::from(parts.clone()).into_value();
                self.answer = Some(Arc::new(Answer { question: details.take(), value }));
                State::Ready
            }
            (EventKind::CallAnswered { parts, .. }, State::Deferred { .. }) => {
                State::Answered(parts.clone())
            }
            (
                EventKind::Decided {
                    decision: Decision::Deny(reason) | Decision::Stop(reason),
                    ..
                },
                State::Deferred { .. },
            ) => State::Settled(prompts::unanswered(&self.call, reason)),
            _ => return Err(OutOfOrder("the call was not waiting for it")),
        };
        Ok(())
    }

    fn decide(&mut self, decision: &Decision, shown: Arc<str>) -> State {
        match decision {
            Decision::Allow => {
                self.approved = Some(shown);
                State::Ready
            }
            Decision::Change(arguments) => {
                self.edited = Some(json_text(arguments));
                Arc::make_mut(&mut self.call).arguments =
                    json_text(&self.with_shown_defaults(arguments.clone(), json_value(&shown)));
                State::Unchecked
            }
            Decision::Deny(reason) | Decision::Stop(reason) => {
                State::Settled(prompts::denied(&self.call, reason))
            }
        }
    }

    /// A parameter that both the model and the person left out keeps the default that was shown.
    fn with_shown_defaults(&self, mut arguments: Value, shown: Value) -> Value {
        if let (Value::Object(given), Value::Object(shown), Ok(Value::Object(sent))) =
            (&mut arguments, shown, serde_json::from_str(&self.call.arguments))
        {
            for (key, default) in shown {
                if !default.is_null() && !sent.contains_key(&key) {
                    given.entry(key).or_insert(default);
                }
            }
        }
        arguments
    }

    fn result_if_ended(&self, outcome: &Outcome) -> CallResult {
        match &self.state {
            State::Settled(result) | State::Done(result) => result.clone(),
            State::Unchecked
            | State::NeedsApproval(_)
            | State::Ready
            | State::Running
            | State::Deferred { .. }
            | State::Answered(_)
            | State::SubAgentPaused => match self.has_started {
                true => prompts::interrupted(&self.call),
                false => CallResult::failed(&self.call, Failure::NotRun, prompts::not_run(outcome)),
            },
        }
    }

    fn into_part(self) -> Part {
        let mut result = if let State::Done(result) = self.state {
            result
        } else {
            self.result_if_ended(&Outcome::Paused)
        };
        result.name = self.asked;
        if let Some(arguments) = &self.edited {
            result.parts.insert(0, prompts::edited(arguments));
        }
        Part::Result(result)
    }
}
