use std::{fmt, sync::Arc, time::Duration};

use super::Agent;
use crate::{
    Context, Knowledge, Registry, builtin,
    config::{Config, Handoff},
    event::{Observer, micros},
    memory::Memory,
    model::{Cost, Model},
};

/// Sets up an [`Agent`].
#[must_use]
pub struct AgentBuilder(pub(super) Config);

impl AgentBuilder {
    pub(super) fn new(model: Arc<dyn Model>) -> Self {
        Self(Config::new(model))
    }

    /// Names the agent in events and spans.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.0.name = name.into();
        self
    }

    /// Uses these skills, and not the global registry's.
    pub fn registry(mut self, registry: Registry) -> Self {
        self.0.registry = Some(registry);
        self
    }

    /// Sets the system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        let prompt = Arc::<str>::from(prompt.into());
        self.0.system = Arc::new(move |_| prompt.clone());
        self
    }

    /// Works out the system prompt from the application's values, once at the start of each run.
    pub fn system_from(
        mut self,
        prompt: impl Fn(&Context) -> String + Send + Sync + 'static,
    ) -> Self {
        self.0.system = Arc::new(move |context| prompt(context).into());
        self
    }

    /// Puts a value, such as a database pool, in the [`Context`] of every run.
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.0.context = self.0.context.with(value);
        self
    }

    /// Recalls from `memory` before each run, and remembers each question with its answer, within
    /// the run's [scope](super::RunBuilder::scope).
    pub fn memory(mut self, memory: impl Memory) -> Self {
        self.0.memory = Some(Arc::new(memory));
        self
    }

    /// Shows the model passages of `knowledge` with each question, as numbered sources to
    /// [cite](crate::Run::citations), and gives it a skill, `search_documents`, to look for more.
    /// Call it again for more knowledge. The agent never writes to any.
    pub fn knowledge(mut self, knowledge: impl Knowledge) -> Self {
        self.0.knowledge.sources.push(Arc::new(knowledge));
        self
    }

    /// Gives the agent another model, which a [`before_turn`](Self::before_turn) hook, or a run on
    /// Temporal, can pick by `name`.
    pub fn named_model(mut self, name: impl Into<String>, model: impl Model) -> Self {
        self.0.named_models.push((name.into(), Arc::new(model)));
        self
    }

    /// Lets the model pass the conversation to `agent`, through a skill that is named
    /// `transfer_to_` and that agent's name. Its answer is then the run's, it has the
    /// conversation's next runs too, and it can hand the conversation back.
    ///
    /// This agent's guards, policy, observers and limits stay in force.
    pub fn handoff(mut self, agent: Agent, description: impl Into<String>) -> Self {
        let skill = builtin::transfer(&agent.0.name, &description.into());
        self.0.handoffs.push(Handoff { skill, agent: agent.0 });
        self
    }

    /// Withholds the skills that hand a conversation on, once a run has used them this many times.
    /// The default is 4.
    pub fn max_handoffs(mut self, handoffs: u32) -> Self {
        self.0.max_handoffs = handoffs;
        self
    }

    /// Shows `observer` each event of this agent's runs, and of their sub-agents.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.0.observers.push(Arc::new(observer));
        self
    }

    /// Puts messages, arguments and results in `tracing` spans, which otherwise leave them out.
    pub fn trace_content(mut self, enabled: bool) -> Self {
        self.0.trace_content = enabled;
        self
    }

    /// Ends a run after this many turns of the model. The default is 20.
    pub fn max_iterations(mut self, turns: u32) -> Self {
        self.0.limits.iterations = turns;
        self
    }

    /// Asks the model no more once a run has spent this many tokens, in and out, sub-agents'
    /// included. There is no default.
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.0.limits.tokens = Some(tokens);
        self
    }

    /// Asks the model no more once a run has [cost](crate::Run::cost) this much, sub-agents and
    /// summaries included. A run then refuses to start if one of its models has no price. There is
    /// no default.
    pub fn max_cost(mut self, cost: Cost) -> Self {
        self.0.limits.cost = Some(cost);
        self
    }

    /// Ends a run after this long, not counting pauses. There is no default.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.0.limits.time = Some(micros(time));
        self
    }

    /// Ends a run after this many turns in a row that only repeat a recent turn's calls and get
    /// the same results. The default is 3.
    pub fn max_repeats(mut self, turns: u32) -> Self {
        self.0.limits.repeats = turns;
        self
    }

    /// Runs at most this many of a turn's calls at once. The default is 8.
    pub fn max_concurrent_calls(mut self, calls: usize) -> Self {
        self.0.limits.concurrency = calls;
        self
    }

    /// Cuts the middle out of a result's text, down to this many bytes, and tells the model so. The default is 50,000.
    /// The limit is never more than the tokens of the context.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.0.limits.result_bytes = bytes;
        self
    }

    /// Keeps the whole of each result that is cut, up to `max_bytes` for a run, and gives the model
    /// a skill, `read_result`, to page through it or search it.
    pub fn keep_long_results(mut self, max_bytes: usize) -> Self {
        self.0.keep_bytes = max_bytes;
        self
    }

    /// Allows this many bytes of images and attachments in the user's message, and in each result.
    /// A message with more is refused, and a result loses them and says so. The default is 64 MiB.
    pub fn max_image_bytes(mut self, bytes: usize) -> Self {
        self.0.max_image_bytes = bytes;
        self
    }

    /// Recalls at most about this many tokens into a run. The default is 1,000.
    pub fn max_recall_tokens(mut self, tokens: usize) -> Self {
        self.0.limits.recall_tokens = tokens;
        self
    }

    /// Shows at most about this many tokens of passages with a question, and for each search. The
    /// default is 1,500. The limit is never more than half of the context.
    pub fn max_knowledge_tokens(mut self, tokens: usize) -> Self {
        self.0.knowledge.tokens = tokens;
        self
    }

    /// Keeps requests within this many tokens. The default is what the model reports.
    pub fn max_context_tokens(mut self, tokens: usize) -> Self {
        self.0.limits.context_tokens = Some(tokens);
        self
    }

    /// Has the model summarise the messages that no longer fit, which are otherwise just dropped.
    pub fn summarize(mut self, enabled: bool) -> Self {
        self.0.limits.summarize = enabled;
        self
    }

    /// Shows the model at most this many skills. From a larger registry it is shown up to ten that
    /// fit the first request, and two with which to search for and call the rest. The default is 64.
    pub fn max_skills(mut self, skills: usize) -> Self {
        self.0.max_skills = skills;
        self
    }

    /// Gives up on a call after this long, unless its skill has a timeout of its own or is an
    /// agent. The default is two minutes.
    pub fn skill_timeout(mut self, timeout: Duration) -> Self {
        self.0.skill_timeout = timeout;
        self
    }

    /// The agent.
    pub fn build(mut self) -> Agent {
        let Config { name, handoffs, hand_back, hooks, .. } = &mut self.0;
        let way_back = "Hand the conversation back, when the request is not one for you.";
        *hand_back = (!handoffs.is_empty()).then(|| builtin::transfer(name, way_back));
        hooks.apply_timeout();
        Agent(Arc::new(self.0))
    }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder").field("name", &self.0.name).finish_non_exhaustive()
    }
}
