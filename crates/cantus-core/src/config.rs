//! What an agent is made of. The builder fills it in, and drivers read it.

use std::{fmt, sync::Arc, time::Duration};

use crate::{
    Context, Registry, Skill,
    event::{Limits, Observer},
    hooks::Hooks,
    memory::Memory,
    model::Model,
    selection::Selector,
};

type SystemPrompt = dyn Fn(&Context) -> Arc<str> + Send + Sync;

pub(crate) struct Config {
    pub(crate) name: String,
    pub(crate) model: Box<dyn Model>,
    pub(crate) registry: Option<Registry>,
    pub(crate) system: Box<SystemPrompt>,
    pub(crate) memory: Option<Box<dyn Memory>>,
    pub(crate) context: Context,
    pub(crate) hooks: Hooks,
    pub(crate) observers: Vec<Box<dyn Observer>>,
    pub(crate) limits: Limits,
    pub(crate) selector: Selector,
    pub(crate) max_skills: usize,
    pub(crate) max_image_bytes: usize,
    pub(crate) skill_timeout: Duration,
    pub(crate) trace_content: bool,
}

impl Config {
    pub(crate) fn new(model: Box<dyn Model>) -> Self {
        Self {
            name: "agent".into(),
            model,
            registry: None,
            system: Box::new(|_| Arc::default()),
            memory: None,
            context: Context::new(),
            hooks: Hooks::default(),
            observers: Vec::new(),
            limits: Limits::default(),
            selector: Selector::default(),
            max_skills: 64,
            max_image_bytes: 64 << 20,
            skill_timeout: Duration::from_secs(120),
            trace_content: false,
        }
    }

    /// The agent that `skill` was made from.
    pub(crate) fn behind(skill: &Skill) -> Option<Arc<Self>> {
        skill.extension()?.downcast_ref::<Arc<Self>>().cloned()
    }

    pub(crate) fn registry(&self) -> Registry {
        self.registry.clone().unwrap_or_else(crate::get_registry)
    }

    /// The agent's limits, with the model's context where none was set.
    pub(crate) fn limits(&self) -> Limits {
        self.limits.within(self.limits.context_tokens.or_else(|| self.model.context_size()))
    }

    /// Whether the agent, one of its skills or an agent below it keeps memories.
    pub(crate) fn uses_scope(self: &Arc<Self>) -> bool {
        let mut agents = vec![self.clone()];
        let mut visited = 0;
        while let Some(agent) = agents.get(visited) {
            let skills = agent.registry().skills();
            if agent.memory.is_some() || skills.iter().any(Skill::is_scoped) {
                return true;
            }
            for sub_agent in skills.iter().filter_map(Self::behind) {
                if !agents.iter().any(|known| Arc::ptr_eq(known, &sub_agent)) {
                    agents.push(sub_agent);
                }
            }
            visited += 1;
        }
        false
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
