//! The agents around a performer: those that handed the conversation to it, and those below it.

use std::sync::Arc;

use super::{Host, Performer};
use crate::{
    Registry, Skill,
    config::{Config, SubAgent},
    event::{CheckedCall, Choices, HookPoints},
    hooks::Hook,
    memory::Memory,
    model::Model,
};

impl Performer {
    /// This agent, and then each that passed the conversation on, back to the run's first.
    pub(super) fn agents(&self) -> impl Iterator<Item = &Arc<Config>> {
        self.lineage().map(Self::agent)
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |performer| {
            performer.previous.as_ref().map(|(_, from)| &**from)
        })
    }

    /// The skills that led from the run's first agent to this one.
    pub(super) fn route(&self) -> Vec<String> {
        let steps = self.lineage().filter_map(|performer| performer.previous.as_ref());
        let mut route = Vec::from_iter(steps.map(|(name, _)| name.clone()));
        route.reverse();
        route
    }

    /// The performer that the handoffs and sub-agents in `path` lead to.
    ///
    /// # Errors
    /// If one of them is not there.
    pub fn at(&self, path: &[String]) -> Result<Self, String> {
        path.iter().try_fold(self.clone(), |performer, name| {
            performer.below(name).ok_or_else(|| {
                format!(
                    "the agent `{}` has no sub-agent or handoff `{name}`",
                    performer.agent().name
                )
            })
        })
    }

    pub(super) fn below(&self, name: &str) -> Option<Self> {
        self.handoff(name).or_else(|| self.sub_agent(name))
    }

    pub(super) fn sub_agent(&self, name: &str) -> Option<Self> {
        SubAgent::behind(&self.agent().registry().get(name)?).map(|behind| self.calling(behind))
    }

    pub(super) fn calling(&self, SubAgent { agent, typed }: &SubAgent) -> Self {
        let (inherited, output) =
            (self.policies().cloned().collect(), typed.map(|typed| typed.output));
        Self { inherited, output, ..Self::new(agent.clone(), self.context()) }
    }

    /// For a run within a call of the run `host`.
    pub(crate) fn inside(self, host: Option<&Arc<Host>>) -> Self {
        Self { inherited: host.map(|host| host.policies.clone()).unwrap_or_default(), ..self }
    }

    /// The agent that the skill `name` hands the conversation on to.
    pub(super) fn handoff(&self, name: &str) -> Option<Self> {
        let handoff = self.agent().handoffs.iter().find(|handoff| handoff.skill.name() == name)?;
        Some(Self {
            previous: Some((name.to_owned(), Arc::new(self.clone()))),
            inherited: self.inherited.clone(),
            output: self.output,
            ..Self::new(handoff.agent.clone(), self.context())
        })
    }

    /// The agent that the skill `name` hands the conversation on or back to.
    pub(super) fn transfer(&self, name: &str) -> Option<Self> {
        match self.way_back() {
            Some((skill, previous)) if skill.name() == name => Some(previous.clone()),
            Some(_) | None => self.handoff(name),
        }
    }

    fn way_back(&self) -> Option<(&Skill, &Self)> {
        let (_, previous) = self.previous.as_ref()?;
        Some((previous.agent().hand_back.as_ref()?, previous))
    }

    /// The skills that hand the conversation on or back, as far as the run's `choices` allow.
    pub(super) fn transfers(&self, choices: &Choices) -> impl Iterator<Item = &Skill> {
        let on = self.agent().handoffs.iter().map(|handoff| &handoff.skill);
        on.filter(|skill| choices.allows(skill.name()))
            .chain(self.way_back().map(|(skill, _)| skill))
    }

    /// The agent's own skills, as far as the run's `choices` allow.
    pub(super) fn registry(&self, choices: &Choices) -> Registry {
        let registry = self.agent().registry();
        match &choices.skills {
            Some(names) => registry.only(names),
            None => registry,
        }
    }

    /// The skill that searches the agent's knowledge, if the run's `choices` allow it.
    pub(super) fn knowledge_skill(&self, choices: &Choices) -> Option<Skill> {
        self.agent().knowledge.skill().filter(|skill| choices.allows(skill.name()))
    }

    /// The model that the run picked, if this agent has one of that name, or else its own.
    pub(super) fn model(&self, picked: Option<&str>) -> &dyn Model {
        let standing = self.context().stand_in().and_then(|stand_in| stand_in.model());
        let picked = picked.and_then(|name| self.agent().named_model(name));
        standing.or(picked).unwrap_or(&*self.agent().model)
    }

    /// The agent's own memory, or else that of the nearest agent before it.
    pub(super) fn memory(&self) -> Option<&dyn Memory> {
        self.agents().find_map(|agent| agent.memory.as_deref())
    }

    /// Every policy that binds this agent, with the outermost last.
    pub(super) fn policies(&self) -> impl Iterator<Item = &Hook<CheckedCall>> {
        self.agents().flat_map(|agent| &agent.hooks.policies).chain(&self.inherited)
    }

    pub(super) fn hook_points(&self) -> HookPoints {
        HookPoints {
            input: self.agents().any(|agent| !agent.hooks.input.is_empty()),
            handed_input: false,
            turn: !self.agent().hooks.turn.is_empty(),
            answer: self.agents().any(|agent| !agent.hooks.answer.is_empty()),
        }
    }

    /// Whether no text may be shown before a guard has passed it.
    pub(super) fn holds_text(&self) -> bool {
        self.agents().any(|agent| !agent.hooks.answer.is_empty() && !agent.streams_unchecked)
    }
}
