//! Asks the hooks on a user's message, on a turn and on an answer.

use serde_json::Value;

use super::Performer;
use crate::{
    Decision, Message,
    event::{EventKind, Outcome, TurnSettings},
    hooks::Hook,
    json::plain_text,
    machine::{Input, replace_text},
    model::Request,
};

impl Performer {
    /// After a handoff, only the new agent's own guards have yet to see the message.
    pub(super) async fn check_input(&self, message: Message, input: Input) -> EventKind {
        let asked = if input == Input::HandedQuestion { 1 } else { usize::MAX };
        let mut agents = Vec::from_iter(self.agents().take(asked));
        agents.reverse();
        let guards = Vec::from_iter(agents.iter().flat_map(|agent| &agent.hooks.input));
        let decision = self.ask_guards(&guards, message, replace_text).await;
        EventKind::InputChecked { decision, is_steering: input == Input::Steering }
    }

    /// The guards of the agent that the run was started on have the last word.
    pub(super) async fn guard_answer(&self, answer: String) -> EventKind {
        let guards = Vec::from_iter(self.agents().flat_map(|agent| &agent.hooks.answer));
        let replace = |answer: &mut String, text: &Value| *answer = plain_text(text);
        EventKind::AnswerGuarded { decision: self.ask_guards(&guards, answer, replace).await }
    }

    /// Each guard sees what the ones before it made of `subject`.
    async fn ask_guards<T: Clone>(
        &self,
        guards: &[&Hook<T>],
        mut subject: T,
        replace: fn(&mut T, &Value),
    ) -> Decision {
        let mut decision = Decision::Allow;
        for guard in guards {
            match guard.ask(subject.clone(), self.context().for_call("")).await {
                Decision::Allow => {}
                Decision::Change(value) => {
                    let text = plain_text(&value).into();
                    replace(&mut subject, &text);
                    decision = Decision::Change(text);
                }
                refusal @ (Decision::Deny(_) | Decision::Stop(_)) => return refusal,
            }
        }
        decision
    }

    pub(super) async fn plan_turn(&self, step: u32, request: Request) -> EventKind {
        let stop = |reason| EventKind::Stopping { outcome: Outcome::Stopped(reason) };
        let mut settings = TurnSettings::default();
        for hook in &self.agent().hooks.turn {
            match hook.ask((step, request.clone()), self.context().for_call("")).await {
                Decision::Allow => {}
                Decision::Change(value) => match serde_json::from_value(value) {
                    Ok(later) => settings = settings.and(later),
                    Err(error) => {
                        return stop(format!("`before_turn` gave no `TurnSettings`: {error}"));
                    }
                },
                Decision::Deny(reason) | Decision::Stop(reason) => return stop(reason),
            }
        }
        EventKind::TurnPlanned { settings }
    }
}
