//! An agent: a model, its skills and its rules, ready to run.

mod builder;
pub(crate) mod hooks;
mod run_builder;
pub(crate) mod selection;
mod stream;
mod sub_agent;
pub(crate) mod typed;

use std::{fmt, sync::Arc, time::Duration};

pub use self::{
    builder::AgentBuilder,
    run_builder::{Resumable, RunBuilder},
    stream::RunStream,
};
use self::{hooks::Hooks, run_builder::Start};
use crate::{
    Context, Message, Registry, Run,
    driver::Replay,
    event::{Limits, Observer},
    memory::Memory,
    model::Model,
};

/// A model that can call skills. Clones are cheap and share everything, and any number of runs
/// can go at once.
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<Config>);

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
    pub(crate) max_skills: usize,
    pub(crate) skill_timeout: Duration,
    pub(crate) trace_content: bool,
}

impl Agent {
    /// An agent with the skills of the [global registry](crate::get_registry).
    pub fn new(model: impl Model) -> Self {
        Self::builder(model).build()
    }

    /// Starts to set up an agent.
    pub fn builder(model: impl Model) -> AgentBuilder {
        AgentBuilder::new(Box::new(model))
    }

    /// A run that answers `input`. Await it, or watch its [events](RunBuilder::events).
    pub fn run(&self, input: impl Into<Message>) -> RunBuilder {
        RunBuilder::new(self.clone(), Start::New(input.into()))
    }

    /// Goes on with a [`Run`], a [`Journal`](crate::Journal) or a [`Fork`](crate::Fork).
    ///
    /// Calls that have ended are not run again. One that had started is run again, with the same
    /// id, only if its skill is idempotent; otherwise the model is told that its outcome is
    /// unknown. A run that has ended for good comes back as it is. The application's values are
    /// never stored, so supply them again.
    pub fn resume(&self, from: impl Into<Resumable>) -> RunBuilder {
        RunBuilder::new(self.clone(), from.into().0)
    }

    /// Goes through a recorded run with today's code, and reports
    /// the first point where it differs. The model is never asked.
    pub fn replay(&self, run: &Run) -> Replay {
        Replay::new(self.clone(), run.stream().to_vec())
    }

    pub(crate) fn registry(&self) -> Registry {
        self.0.registry.clone().unwrap_or_else(crate::get_registry)
    }

    /// The agent's limits, with the model's context where none was set.
    pub(crate) fn limits(&self) -> Limits {
        let Config { limits, model, .. } = &*self.0;
        limits.within(limits.context_tokens.or_else(|| model.context_size()))
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Config { name, model, .. } = &*self.0;
        f.debug_struct("Agent")
            .field("name", name)
            .field("model", &model.name())
            .finish_non_exhaustive()
    }
}
