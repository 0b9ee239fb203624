//! What an agent is made of. The builder fills it in, and drivers read it.

use std::{fmt, sync::Arc, time::Duration};

use serde_json::Value;

use crate::{
    Context, Message, Output, Registry, Skill,
    event::{Limits, Observer},
    hooks::Hooks,
    json::plain_text,
    knowledge::{self, retrieval::Retrieval},
    memory::Memory,
    model::Model,
    run::output::OutputType,
    selection::Selector,
};

type SystemPrompt = dyn Fn(&Context) -> Arc<str> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) name: String,
    pub(crate) model: Arc<dyn Model>,
    pub(crate) named_models: Vec<(String, Arc<dyn Model>)>,
    pub(crate) registry: Option<Registry>,
    pub(crate) system: Arc<SystemPrompt>,
    pub(crate) memory: Option<Arc<dyn Memory>>,
    pub(crate) knowledge: Retrieval,
    pub(crate) context: Context,
    pub(crate) hooks: Hooks,
    pub(crate) observers: Vec<Arc<dyn Observer>>,
    pub(crate) handoffs: Vec<Handoff>,
    /// The skill with which the agents that it hands off to hand the conversation back.
    pub(crate) hand_back: Option<Skill>,
    pub(crate) max_handoffs: u32,
    pub(crate) keep_bytes: usize,
    pub(crate) streams_unchecked: bool,
    pub(crate) limits: Limits,
    pub(crate) selector: Selector,
    pub(crate) max_skills: usize,
    pub(crate) max_image_bytes: usize,
    pub(crate) skill_timeout: Duration,
    pub(crate) trace_content: bool,
}

/// An agent that another can pass its conversation to, and the skill that does it.
#[derive(Clone)]
pub(crate) struct Handoff {
    pub(crate) skill: Skill,
    pub(crate) agent: Arc<Config>,
}

/// The agent behind a skill.
pub(crate) struct SubAgent {
    pub(crate) agent: Arc<Config>,
    pub(crate) typed: Option<Typed>,
}

/// The type that a sub-agent answers with, and how an answer becomes its call's result.
#[derive(Clone, Copy)]
pub(crate) struct Typed {
    pub(crate) output: OutputType,
    pub(crate) read: fn(&str) -> Result<Output, String>,
}

impl SubAgent {
    pub(crate) fn behind(skill: &Skill) -> Option<&Self> {
        skill.extension()?.downcast_ref()
    }

    /// The message that it gets for a call with `arguments`.
    pub(crate) fn request(&self, arguments: &Value) -> Message {
        Message::user(plain_text(if self.typed.is_some() {
            arguments
        } else {
            &arguments["request"]
        }))
    }

    pub(crate) fn result(&self, answer: &str) -> Result<Output, String> {
        self.typed.map_or_else(|| Ok(answer.into()), |typed| (typed.read)(answer))
    }
}

impl Config {
    pub(crate) fn new(model: Arc<dyn Model>) -> Self {
        Self {
            name: "agent".into(),
            model,
            named_models: Vec::new(),
            registry: None,
            system: Arc::new(|_| Arc::default()),
            memory: None,
            knowledge: Retrieval::default(),
            context: Context::new(),
            hooks: Hooks::default(),
            observers: Vec::new(),
            handoffs: Vec::new(),
            hand_back: None,
            max_handoffs: 4,
            keep_bytes: 0,
            streams_unchecked: false,
            limits: Limits::default(),
            selector: Selector::default(),
            max_skills: 64,
            max_image_bytes: 64 << 20,
            skill_timeout: Duration::from_secs(120),
            trace_content: false,
        }
    }

    pub(crate) fn registry(&self) -> Registry {
        self.registry.clone().unwrap_or_else(crate::get_registry)
    }

    pub(crate) fn named_model(&self, name: &str) -> Option<&dyn Model> {
        self.named_models.iter().rfind(|(known, _)| known == name).map(|(_, model)| &**model)
    }

    pub(crate) fn require_model(&self, name: &str) -> Result<&dyn Model, String> {
        self.named_model(name).ok_or_else(|| {
            let known = Vec::from_iter(self.named_models.iter().map(|(known, _)| known));
            format!("the agent `{}` has no model named `{name}`; it has {known:?}", self.name)
        })
    }

    /// Whether the agent, or one that a conversation can be handed on to, has the skill `name`.
    pub(crate) fn team_has_skill(&self, name: &str) -> bool {
        let has =
            |handoff: &Handoff| handoff.skill.name() == name || handoff.agent.team_has_skill(name);
        self.has_skill(name) || self.handoffs.iter().any(has)
    }

    pub(crate) fn has_skill(&self, name: &str) -> bool {
        self.registry().get(name).is_some() || name == knowledge::SEARCH && self.has_knowledge()
    }

    pub(crate) fn has_knowledge(&self) -> bool {
        !self.knowledge.sources.is_empty()
    }

    /// Whether the agent, one of its skills or an agent below it keeps memories.
    pub(crate) fn uses_scope(self: &Arc<Self>) -> bool {
        self.team().iter().any(|agent| {
            agent.memory.is_some() || agent.registry().skills().iter().any(Skill::is_scoped)
        })
    }

    pub(crate) fn models(&self) -> impl Iterator<Item = &dyn Model> {
        let named = self.named_models.iter().map(|(_, model)| model);
        [&self.model].into_iter().chain(named).map(|model| &**model)
    }

    /// This agent, and every sub-agent and handoff below it.
    pub(crate) fn team(self: &Arc<Self>) -> Vec<Arc<Self>> {
        let mut agents = vec![self.clone()];
        let mut visited = 0;
        while let Some(agent) = agents.get(visited).cloned() {
            let skills = agent.registry().skills();
            let sub_agents = skills.iter().filter_map(SubAgent::behind).map(|behind| &behind.agent);
            for below in sub_agents.chain(agent.handoffs.iter().map(|handoff| &handoff.agent)) {
                if !agents.iter().any(|known| Arc::ptr_eq(known, below)) {
                    agents.push(below.clone());
                }
            }
            visited += 1;
        }
        agents
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("name", &self.name)
            .field("model", &self.model.name())
            .finish_non_exhaustive()
    }
}
