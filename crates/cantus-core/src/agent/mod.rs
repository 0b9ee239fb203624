//! An agent: a model, its skills and its rules, ready to run.

mod builder;
mod hooks;
mod run_builder;
mod stream;
mod sub_agent;

use std::{fmt, sync::Arc};

use self::run_builder::Start;
pub use self::{
    builder::AgentBuilder,
    run_builder::{Resumable, RunBuilder},
    stream::{RunStream, TextStream},
};
use crate::{
    Context, Message, Run,
    config::Config,
    driver::{Performer, Replay},
    model::Model,
};

/// A model that can call skills. Clones are cheap and share everything, and any number of runs
/// can go at once.
///
/// ```
/// # use cantus_core::{Agent, testing::ScriptedModel};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let model = ScriptedModel::new().say("你好！");
/// let agent = Agent::builder(model).system("Answer briefly.").build();
/// let run = agent.run("你好").await?;
/// assert_eq!(run.answer(), Some("你好！"));
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Agent(Arc<Config>);

impl Agent {
    /// An agent with the skills of the [global registry](crate::get_registry).
    pub fn new(model: impl Model) -> Self {
        Self::builder(model).build()
    }

    /// Starts to set up an agent.
    pub fn builder(model: impl Model) -> AgentBuilder {
        AgentBuilder::new(Arc::new(model))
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
        Replay::new(self.0.clone(), run.stream().to_vec())
    }

    /// What performs this agent's work for a driver. Its skills see the values of `context`.
    #[doc(hidden)]
    pub fn performer(&self, context: &Context) -> Performer {
        Performer::new(self.0.clone(), context)
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
