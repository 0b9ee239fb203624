//! A run's totals.

mod decisions;
mod report;
mod skills;

use std::{borrow::Borrow, time::Duration};

use cantus_core::{
    event::{Event, EventKind, Outcome},
    model::{Cost, Usage},
};

use self::{decisions::Decisions, skills::SkillTable};
use crate::run_state::{EventContext, RunState};

/// The totals of a run, gathered one event at a time and in constant memory.
///
/// It displays as the text of [`Inspector::summary`](crate::Inspector::summary), and serialises as
/// the object of `cantus summary --json`. It follows the run of the first event, and leaves out
/// events of other runs.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    state: RunState,
    agent: String,
    /// The agent that the conversation was last handed to.
    handed_to: Option<String>,
    model: String,
    events: u64,
    foreign_events: u64,
    steps: u64,
    resumes: u64,
    sub_agents: u64,
    sub_agent_steps: u64,
    model_time: u64,
    usage: Option<Usage>,
    /// Requests that ended without reporting their usage.
    unreported: u64,
    /// Requests that have not ended.
    open_requests: u64,
    skills: SkillTable,
    decisions: Decisions,
}

impl Summary {
    /// The summary of no events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes in the next event.
    pub fn add(&mut self, event: &Event) {
        self.advance(event);
    }

    /// How the run ended or paused, or [`Outcome::Unfinished`].
    pub fn outcome(&self) -> &Outcome {
        self.state.outcome.as_ref().unwrap_or(&Outcome::Unfinished)
    }

    /// The model's turns, without those of sub-agents.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The calls that the model and its sub-agents made, whether or not they ran.
    pub fn calls(&self) -> u64 {
        self.skills.calls + self.state.open_calls().len() as u64
    }

    /// The calls that failed or were refused.
    pub fn failures(&self) -> u64 {
        self.skills.failures
    }

    /// How long the run ran, which leaves out [waiting](Self::waiting_time).
    pub fn running_time(&self) -> Duration {
        Duration::from_micros(self.state.running)
    }

    /// The time from each pause, end or crash to the resume after it.
    pub fn waiting_time(&self) -> Duration {
        Duration::from_micros(self.state.waiting)
    }

    /// The tokens that the models reported, sub-agents' included. `None` if none did.
    pub fn usage(&self) -> Option<Usage> {
        self.usage
    }

    /// What those tokens cost. `None` if any had no price, or a model reported none.
    pub fn cost(&self) -> Option<Cost> {
        self.usage.filter(|_| self.unreported == 0)?.cost()
    }

    /// The requests whose tokens are missing from [`usage`](Self::usage), because the model did
    /// not report them or never replied.
    pub fn unreported_requests(&self) -> u64 {
        self.unreported + self.open_requests
    }

    pub(crate) fn state(&self) -> &RunState {
        &self.state
    }

    pub(crate) fn run(&self) -> &str {
        self.state.run.as_deref().unwrap_or_default()
    }

    pub(crate) fn advance(&mut self, event: &Event) -> Option<EventContext> {
        let Some(context) = self.state.advance(event) else {
            self.foreign_events += 1;
            return None;
        };
        self.events += 1;
        if context.ends_request {
            self.open_requests = self.open_requests.saturating_sub(1);
            self.model_time = self.model_time.saturating_add(context.elapsed);
            // A request that overflowed was refused, and cost nothing.
            let is_settled =
                matches!(event.kind, EventKind::Replied(_) | EventKind::Overflowed { .. });
            self.unreported += u64::from(!is_settled);
        }
        for call in &context.cut_off {
            self.skills.add(call, None, context.now);
        }
        self.decisions.add(&event.kind);
        let is_root = context.depth == 0;
        match &event.kind {
            EventKind::Started(setup) if is_root => {
                (self.agent, self.model) = (setup.agent.clone(), setup.model.clone());
            }
            EventKind::Started(_) => self.sub_agents += 1,
            EventKind::HandedOff(setup) if is_root => {
                (self.handed_to, self.model) = (Some(setup.agent.clone()), setup.model.clone());
            }
            EventKind::Resumed { model, .. } if is_root => {
                self.resumes += 1;
                self.model.clone_from(model);
            }
            EventKind::Asked { .. } => self.open_requests += 1,
            EventKind::Replied(reply) => {
                *(if is_root { &mut self.steps } else { &mut self.sub_agent_steps }) += 1;
                self.add_usage(reply.usage);
            }
            EventKind::Compacted { summary, usage, .. } if summary.is_some() || usage.is_some() => {
                self.model_time = self.model_time.saturating_add(context.elapsed);
                self.add_usage(*usage);
            }
            // Its usage only repeats what a sub-agent's own events have shown.
            EventKind::CallEnded { result, .. } => {
                if let Some(call) = context.calls.first() {
                    self.skills.add(call, Some(result), context.now);
                }
            }
            EventKind::Resumed { .. }
            | EventKind::Recalled { .. }
            | EventKind::Retrieved { .. }
            | EventKind::Cited { .. }
            | EventKind::Compacted { .. }
            | EventKind::Delta(_)
            | EventKind::Overflowed { .. }
            | EventKind::CallChecked { .. }
            | EventKind::Decided { .. }
            | EventKind::CallStarted { .. }
            | EventKind::CallPaused { .. }
            | EventKind::CallDeferred { .. }
            | EventKind::CallAnswered { .. }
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
        Some(context)
    }

    fn add_usage(&mut self, usage: Option<Usage>) {
        match usage {
            Some(usage) => *self.usage.get_or_insert_default() += usage,
            None => self.unreported += 1,
        }
    }
}

impl<E: Borrow<Event>> FromIterator<E> for Summary {
    fn from_iter<I: IntoIterator<Item = E>>(events: I) -> Self {
        let mut summary = Self::new();
        events.into_iter().for_each(|event| summary.add(event.borrow()));
        summary
    }
}
