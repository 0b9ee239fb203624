//! What the model is offered in a turn: the prompt and skills of the agent that has the
//! conversation, less what a hook or the limit on handoffs withholds.

use std::sync::Arc;

use super::{Machine, Phase, prompts};
use crate::{
    builtin,
    event::{Setup, TurnSettings},
    model::Request,
};

impl Machine {
    /// The request for the next turn.
    pub(super) fn request(&self) -> Request {
        let mut request = Request {
            system: self.setup.system.clone(),
            messages: self.history.messages().clone(),
            skills: self.setup.skills.clone(),
            output: self.setup.output.clone(),
            is_correction: self.is_correcting,
            ..Request::default()
        };
        let step = self.steps + 1;
        if self.may_withhold(step) {
            let offered = request.skills.iter().filter(|spec| !self.withholds(step, &spec.name));
            request.skills = offered.cloned().collect();
        }
        if let Some(settings) = self.settings_of(step) {
            request.sampling = settings.sampling;
            if let Some(note) = &settings.note {
                request.system = prompts::followed_by(&request.system, note).into();
            }
        }
        request
    }

    pub(super) fn settings_of(&self, step: u32) -> Option<&TurnSettings> {
        (self.planned_step == step).then_some(&self.plan)
    }

    pub(super) fn take_plan(&mut self, settings: &TurnSettings) {
        let prompt =
            |of: &TurnSettings| TurnSettings { sampling: Default::default(), ..of.clone() };
        if prompt(settings) != prompt(&self.plan) {
            self.history.drop_opaque();
        }
        (self.plan, self.planned_step) = (settings.clone(), self.steps + 1);
    }

    /// Whether the last turn's signed reasoning was made under another prompt than the agent's.
    pub(super) fn was_prompted_otherwise(&self) -> bool {
        let TurnSettings { skills, model, note, .. } = &self.plan;
        skills.is_some() || model.is_some() || note.is_some() || self.is_out_of_handoffs()
    }

    pub(super) fn may_withhold(&self, step: u32) -> bool {
        self.settings_of(step).is_some_and(|settings| settings.skills.is_some())
            || self.handoff.is_some()
            || self.is_out_of_handoffs()
    }

    /// Whether the skill `name` cannot be called in the turn `step`.
    pub(super) fn withholds(&self, step: u32, name: &str) -> bool {
        if self.setup.handoffs.offers(name) && (self.handoff.is_some() || self.is_out_of_handoffs())
        {
            return true;
        }
        let only = self.settings_of(step).and_then(|settings| settings.skills.as_ref());
        only.is_some_and(|only| match builtin::is_in_use(&self.setup, name) {
            true => only.is_empty(),
            false => !only.iter().any(|allowed| allowed == name),
        })
    }

    fn is_out_of_handoffs(&self) -> bool {
        let handoffs = &self.setup.handoffs;
        !handoffs.offered.is_empty() && self.handoffs >= handoffs.limit
    }

    /// Goes on as the agent that `next` describes.
    pub(super) fn take_handoff(&mut self, next: &Setup) {
        let Setup { call, forked_from, history, input, .. } = Setup::clone(&self.setup);
        let next = Setup { call, forked_from, history, input, ..next.clone() };
        self.history.change_prompt(&self.setup, &next);
        self.limits = self.limits.within(next.limits.context_tokens);
        self.phase = match next.hooks.handed_input {
            true => Phase::CheckingInput,
            false => Phase::retrieving_if(next.knowledge),
        };
        (self.hooks, self.plan) = (next.hooks, TurnSettings::default());
        (self.handoff, self.handoffs) = (None, self.handoffs + 1);
        self.setup = Arc::new(next);
    }
}
