use std::time::Duration;

use cantus_core::{
    BoxFuture, Conversation, Message, Run,
    driver::{NewRun, Overrides, RunInput, new_run_id},
    memory::Scope,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use temporalio_client::{WorkflowIdReusePolicy, WorkflowStartOptions};

use super::{Client, RunHandle, check_payload};
use crate::{
    TemporalError,
    wire::{ActivityPolicy, Input, Start},
    workflow::AgentWorkflow,
};

/// What Temporal's SQL stores take. Its default is 1,000.
const MAX_ID_BYTES: usize = 255;

/// A run that has yet to start. Await it for the [`Run`], or [`start`](Self::start) it for a
/// handle. Once it has started, it goes on whatever becomes of this process.
#[derive(Debug)]
#[must_use = "a run does nothing until it is awaited or started"]
pub struct RunBuilder {
    client: Client,
    queue: String,
    id: Option<String>,
    new_run: NewRun,
    policy: ActivityPolicy,
    /// Why the answer's type cannot be shown to a model.
    fault: Option<String>,
}

impl RunBuilder {
    pub(super) fn new(client: Client, queue: String, input: Message) -> Self {
        let new_run = NewRun { input: RunInput::new(input), overrides: Overrides::default() };
        let policy = ActivityPolicy { heartbeat: Duration::from_secs(30), attempts: 10 };
        Self { client, queue, id: None, new_run, policy, fault: None }
    }

    /// Names the run and its workflow, so that a request that is sent twice starts it once.
    /// The id has 1 to 255 bytes and no slash. The default is random.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Goes on from the history of earlier runs.
    pub fn conversation(mut self, conversation: Conversation) -> Self {
        self.new_run.input.conversation = conversation;
        self
    }

    /// Says whose memories the run may touch.
    pub fn scope(mut self, scope: impl Into<Scope>) -> Self {
        self.new_run.input.scope = Some(scope.into().to_string());
        self
    }

    /// Has the model answer with a `T`, which [`Run::output`] then gives. The worker checks the
    /// answer against `T`'s schema, and a wrong one goes back to the model, up to twice.
    pub fn answer_as<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        self.fault = self.new_run.input.answer_as::<T>().err();
        self
    }

    /// Asks the model that the worker's agent has under this
    /// [name](cantus_core::AgentBuilder::named_model).
    pub fn named_model(mut self, name: impl Into<String>) -> Self {
        self.new_run.input.choices.model = Some(name.into());
        self
    }

    /// Lets the run see and call only the skills and handoffs with these names.
    pub fn skills(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.new_run.input.choices.skills = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Adds to the system prompt, for this run.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.new_run.input.choices.instructions = Some(instructions.into());
        self
    }

    /// Overrides the agent's limit on the model's turns.
    pub fn max_iterations(mut self, turns: u32) -> Self {
        self.new_run.overrides.iterations = Some(turns);
        self
    }

    /// Overrides the agent's limit on tokens.
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.new_run.overrides.tokens = Some(tokens);
        self
    }

    /// Overrides the agent's limit on cost.
    pub fn max_cost(mut self, cost: cantus_core::model::Cost) -> Self {
        self.new_run.overrides.cost = Some(cost);
        self
    }

    /// Overrides the agent's limit on time. Waiting for a worker counts once the run has begun,
    /// and waiting for approval does not.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.new_run.overrides.set_time(time);
        self
    }

    /// Takes a worker for dead when it has been silent this long. A call hears of its
    /// cancellation within a sixth of it. The default is 30 seconds, and the range is a second to
    /// an hour.
    pub fn heartbeat_timeout(mut self, timeout: Duration) -> Self {
        self.policy.heartbeat = timeout.clamp(Duration::from_secs(1), Duration::from_secs(3_600));
        self
    }

    /// Tries this many times what is safe to repeat: the model, the memory, hooks and idempotent
    /// skills. The waits between double from a second to a minute. The default is 10.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.policy.attempts = attempts.clamp(1, i32::MAX.unsigned_abs());
        self
    }

    /// Starts the run, and returns once Temporal has stored it.
    ///
    /// # Errors
    /// If the id is taken, the input is too large, or the server cannot be reached.
    pub async fn start(self) -> Result<RunHandle, TemporalError> {
        let Self { client, queue, id, new_run, policy, fault } = self;
        if let Some(fault) = fault {
            return Err(TemporalError::invalid(fault));
        }
        let id = id.unwrap_or_else(|| new_run_id().to_string());
        if !(1..=MAX_ID_BYTES).contains(&id.len()) || id.contains('/') {
            let rule = format!("a run's id must have 1 to {MAX_ID_BYTES} bytes and no slash");
            return Err(TemporalError::invalid(rule));
        }
        let input =
            Input { version: new_run.version(), policy, start: Start::New(Box::new(new_run)) };
        check_payload("the input with its conversation", &input)?;
        let options = WorkflowStartOptions::new(queue, &id)
            .id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate);
        let started = client.sdk().start_workflow(AgentWorkflow::run, input, options.build()).await;
        started.map_err(|error| TemporalError::of_sdk(&format!("start the run `{id}`"), error))?;
        Ok(client.attach(id))
    }
}

impl IntoFuture for RunBuilder {
    type Output = Result<Run, TemporalError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.start().await?.wait().await })
    }
}
