use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::unbounded_channel;

use super::{Agent, RunStream, TextStream};
use crate::{
    BoxFuture, Cancel, Cause, Context, Conversation, Fork, Journal, Message, Output, Registry, Run,
    RunError, Skill,
    driver::{
        Backstop, Clock, Driver, Host, Inbox, Log, MAX_DEPTH, Performer, Reader, Recorder,
        Steering, new_run_id,
    },
    event::{Choices, Decision, Event, EventKind, EventLog, Outcome, Setup},
    journal::Writer,
    machine::{Resolution, Tree},
    memory::Scope,
    model::{Cost, Model},
    run::output::OutputType,
    scheduler::{NewRun, Overrides, RunInput, Scheduler},
    stand_in::{StandIn, Standing},
};

/// A run that has yet to start. Await it for the [`Run`], or watch its [`events`](Self::events).
/// Dropping either future cancels the run and its calls.
///
/// ```no_run
/// # use cantus_core::{Agent};
/// # async fn example(agent: Agent) -> Result<(), Box<dyn std::error::Error>> {
/// let run = agent.run("Close the books").scope("mei").max_iterations(5).journal("run.jsonl").await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use = "a run does nothing until it is awaited or streamed"]
pub struct RunBuilder {
    agent: Agent,
    start: Start,
    options: Options,
}

#[derive(Debug, Default)]
struct Options {
    context: Context,
    cancel: Option<Cancel>,
    conversation: Conversation,
    scope: Option<String>,
    output: Option<OutputType>,
    journal: Option<Journal>,
    log: Option<Log>,
    resolutions: Vec<(String, Resolution)>,
    choices: Choices,
    steering: Option<(Steering, Inbox)>,
    overrides: Overrides,
}

#[derive(Debug)]
pub(super) enum Start {
    New(Message),
    Run(Run),
    Journal(Journal),
    Fork(Fork),
}

/// What [`Agent::resume`] takes: a [`Run`], a [`Journal`] or a [`Fork`].
#[derive(Debug)]
pub struct Resumable(pub(super) Start);

impl From<Run> for Resumable {
    fn from(run: Run) -> Self {
        Self(Start::Run(run))
    }
}

impl From<Journal> for Resumable {
    fn from(journal: Journal) -> Self {
        Self(Start::Journal(journal))
    }
}

impl From<Fork> for Resumable {
    fn from(fork: Fork) -> Self {
        Self(Start::Fork(fork))
    }
}

impl RunBuilder {
    pub(super) fn new(agent: Agent, start: Start) -> Self {
        Self { agent, start, options: Options::default() }
    }

    /// Makes this run part of the call that a skill got `context` for. It has that call's values,
    /// scope and cancellation. Its events and tokens count in the calling run, whose policy and
    /// limits on tokens and cost bind it.
    pub fn within(mut self, context: &Context) -> Self {
        self.options.context = context.under(&self.options.context);
        self
    }

    /// Asks `model` in place of the agent's own. It is not stored, so give it to a resume again.
    pub fn model(mut self, model: impl Model) -> Self {
        Arc::make_mut(&mut self.agent.0).model = Arc::new(model);
        self
    }

    /// Uses these skills in place of the agent's own. They are not stored, so a resume must be
    /// given them again.
    pub fn registry(mut self, registry: Registry) -> Self {
        let agent = Arc::make_mut(&mut self.agent.0);
        (agent.registry, agent.selector) = (Some(registry), Default::default());
        self.options.choices.has_own_registry = true;
        self
    }

    /// Adds skills for this run, such as a browser's tools. None takes the place of one that the run
    /// has already. They are not stored, so a resume can call only those that it is given again.
    #[doc(hidden)]
    pub fn extra_skills(mut self, skills: impl IntoIterator<Item = Skill>) -> Self {
        let mut skills = skills.into_iter().peekable();
        if skills.peek().is_some() {
            let agent = Arc::make_mut(&mut self.agent.0);
            (agent.registry, agent.selector) =
                (Some(agent.registry().and(skills)), Default::default());
        }
        self
    }

    /// For a test, has `stand_in` take the place of models or skills. Give it to a resume again.
    #[doc(hidden)]
    pub fn stand_in(self, stand_in: impl StandIn) -> Self {
        self.with(Standing(Box::new(stand_in)))
    }

    /// Lets the run see and call only the skills and handoffs with these names, whichever agent
    /// has the conversation. A resumed run keeps the list that it had.
    pub fn skills(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.choices.skills = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Adds to the system prompt, for this run. A resumed run keeps the prompt that it had.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.options.choices.instructions = Some(instructions.into());
        self
    }

    /// A handle that sends a user's later messages into this run.
    pub fn steering(&mut self) -> Steering {
        self.options.steering.get_or_insert_with(Steering::new).0.clone()
    }

    /// Puts a value, such as the user's id, in this run's [`Context`].
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.options.context = self.options.context.with(value);
        self
    }

    /// Goes on from the history of earlier runs. A resumed run keeps the one that it had.
    pub fn conversation(mut self, conversation: Conversation) -> Self {
        self.options.conversation = conversation;
        self
    }

    /// Says whose memories the run may touch. The default is the [`Scope`] among its values, or
    /// else the empty one, which all such runs share. A resumed run keeps the scope that it had.
    pub fn scope(mut self, scope: impl Into<Scope>) -> Self {
        self.options.scope = Some(scope.into().to_string());
        self
    }

    /// Has the model answer with a `T`, which [`Run::output`] then gives. The answer is coerced
    /// like a skill's arguments, and a wrong one goes back to the model, up to twice.
    pub fn answer_as<T: DeserializeOwned + JsonSchema>(self) -> Self {
        self.answer_with(Some(OutputType::of::<T>()))
    }

    pub(super) fn answer_with(mut self, output: Option<OutputType>) -> Self {
        self.options.output = output;
        self
    }

    /// Writes the run to a journal that holds no run yet. A resumed [`Run`] or a [`Fork`] is
    /// written from its first event.
    pub fn journal(mut self, journal: impl Into<Journal>) -> Self {
        self.options.journal = Some(journal.into());
        self
    }

    /// Gives `log` each event from here on. Of a resumed run, it must have the earlier ones already.
    pub fn log(mut self, log: impl EventLog) -> Self {
        self.options.log = Some(Log(Box::new(log)));
        self
    }

    /// Decides on one of a resumed run's [pending](Run::pending) calls.
    pub fn decide(mut self, id: impl Into<String>, decision: Decision) -> Self {
        self.options.resolutions.push((id.into(), Resolution::Decision(decision)));
        self
    }

    /// Gives a resumed run the result of a [pending](Run::pending) call that
    /// [needs one](crate::CheckedCall::needs_result). To say that none will come,
    /// [`decide`](Self::decide) on `Deny`.
    pub fn with_result(mut self, id: impl Into<String>, output: impl Into<Output>) -> Self {
        self.options.resolutions.push((id.into(), output.into().into()));
        self
    }

    /// Ends the run, with its events and [`Outcome::Cancelled`], when `cancel` is thrown.
    pub fn cancel_on(mut self, cancel: Cancel) -> Self {
        self.options.cancel = Some(cancel);
        self
    }

    /// Overrides the [agent's limit](super::AgentBuilder::max_iterations). A resumed run's earlier
    /// turns count.
    pub fn max_iterations(mut self, turns: u32) -> Self {
        self.options.overrides.iterations = Some(turns);
        self
    }

    /// Overrides the [agent's limit](super::AgentBuilder::max_total_tokens).
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.options.overrides.tokens = Some(tokens);
        self
    }

    /// Overrides the [agent's limit](super::AgentBuilder::max_cost).
    pub fn max_cost(mut self, cost: Cost) -> Self {
        self.options.overrides.cost = Some(cost);
        self
    }

    /// Overrides the [agent's limit](super::AgentBuilder::max_time).
    pub fn max_time(mut self, time: Duration) -> Self {
        self.options.overrides.set_time(time);
        self
    }

    /// The run as a live stream of events, with the reply's text as it is written.
    pub fn events(self) -> RunStream {
        let (sender, receiver) = unbounded_channel();
        RunStream::new(self.launch(Reader { stream: Some(sender), ..Reader::default() }), receiver)
    }

    /// The run as a live stream of its text alone.
    pub fn text_stream(self) -> TextStream {
        TextStream(Some(self.events()))
    }

    fn launch(self, reader: Reader) -> Backstop<Result<Run, RunError>> {
        let gate = reader.gate.clone();
        let run = async move { Box::pin(self.prepare(reader)).await?.run().await };
        Backstop::new(Box::pin(run), gate)
    }

    async fn prepare(self, mut reader: Reader) -> Result<Driver, RunError> {
        let Self { agent, start, mut options } = self;
        if let Some(cancel) = options.cancel.take() {
            options.context = options.context.with_cancel(cancel);
        }
        reader.host = Host::of(&options.context);
        let performer = agent.performer(&options.context).with_output(options.output);
        let performer = performer.inside(reader.host.as_ref());
        let clock = reader.host.as_ref().map_or_else(Clock::new, |host| host.clock);
        let steering = options.steering.take().map(|(_, inbox)| inbox);
        let (run, writer) = match start {
            Start::New(message) => {
                // Setting up counts towards the run's time.
                let now = clock.now();
                let setup = performer.begin(options.new_run(message)?).await?;
                let scheduler = Scheduler::start(options.run_id()?, Arc::new(setup), now);
                let recorder =
                    Recorder::new(Vec::new(), options.create_journal(&[]).await?, options.log);
                return Ok(Driver::new(scheduler, performer, recorder, reader, steering, clock));
            }
            Start::Run(run) => (run, None),
            Start::Fork(mut fork) => {
                fork.truncate().map_err(Cause::Invalid)?;
                let mut renewed: Vec<Setup> = Vec::new();
                for old in fork.setups() {
                    renewed.push(match renewed.first() {
                        None => performer.renew(&old).await?,
                        Some(first) => performer.renew_handoff(&old, &first.input).await?,
                    });
                }
                let events = fork.into_events(&new_run_id(), renewed).map_err(Cause::Invalid)?;
                let tree = Tree::of(&events).map_err(Cause::out_of_order)?;
                (Run::new(events, tree), None)
            }
            Start::Journal(_) if options.journal.is_some() => {
                return Err(
                    Cause::invalid("a run that resumes a journal goes on in that journal").into()
                );
            }
            Start::Journal(journal) => {
                let (writer, run) = Writer::reopen(journal).await.map_err(Cause::from)?;
                (run, Some(writer))
            }
        };
        let (past, tree) = run.into_parts();
        let mut scheduler = Scheduler::of(tree);
        let openers = options.openers(&performer, &scheduler);
        let writer = match (&openers, writer) {
            (Ok(_), None) => options.create_journal(&past).await,
            (_, writer) => Ok(writer),
        };
        let (openers, writer) = match openers.and_then(|openers| Ok((openers, writer?))) {
            Ok(both) => both,
            Err(cause) => return Err(RunError::new(cause, Some(scheduler.into_run(past)))),
        };
        for (run, kind) in openers {
            scheduler.record(&run, kind, clock.now()).map_err(Cause::out_of_order)?;
        }
        let recorder = Recorder::new(past, writer, options.log);
        Ok(Driver::new(scheduler, performer, recorder, reader, steering, clock))
    }
}

impl Options {
    fn new_run(&mut self, message: Message) -> Result<NewRun, Cause> {
        if let Some((id, _)) = self.resolutions.first() {
            return Err(Cause::Invalid(format!("a new run has no call `{id}` to decide on")));
        }
        let (conversation, scope) = (std::mem::take(&mut self.conversation), self.scope.take());
        let input = RunInput {
            conversation,
            scope,
            choices: std::mem::take(&mut self.choices),
            ..RunInput::new(message)
        };
        Ok(NewRun { input, overrides: self.overrides })
    }

    fn run_id(&self) -> Result<Arc<str>, Cause> {
        let Some(host) = Host::of(&self.context) else { return Ok(new_run_id()) };
        let id = host.nested_id(self.context.call_id());
        // Each level adds the call and the run.
        if id.matches('/').count() > 2 * MAX_DEPTH {
            return Err(Cause::Invalid(format!("agents may run agents only {MAX_DEPTH} deep")));
        }
        Ok(id)
    }

    /// A resume must not seem to narrow a run that it cannot, nor widen one in silence.
    fn check_choices(&self, recorded: &Choices) -> Result<(), Cause> {
        let Choices { skills, instructions, has_own_registry, .. } = &self.choices;
        if recorded.has_own_registry && !has_own_registry {
            return Err(Cause::invalid("the run had its own registry: give the resume one too"));
        }
        if skills.is_some() && *skills != recorded.skills
            || instructions.is_some() && *instructions != recorded.instructions
        {
            return Err(Cause::invalid(
                "a resumed run keeps the `skills` and `instructions` that it had",
            ));
        }
        Ok(())
    }

    /// What a resume records first, each with its run. Nothing, if the run has ended for good.
    fn openers(
        &mut self,
        performer: &Performer,
        scheduler: &Scheduler,
    ) -> Result<Vec<(Arc<str>, EventKind)>, Cause> {
        if let Some(scope) = self.scope.as_ref().filter(|scope| *scope != scheduler.scope()) {
            return Err(Cause::Invalid(format!("the run to resume is not in the scope `{scope}`")));
        }
        if Host::of(&self.context)
            .is_some_and(|host| !host.started(self.context.call_id(), scheduler.id()))
        {
            return Err(Cause::invalid(
                "a run can be resumed `within` only the call that started it",
            ));
        }
        let setup = scheduler.tree().root.setup();
        self.check_choices(&setup.choices)?;
        let performer = performer.at(&setup.handoffs.route).map_err(Cause::Invalid)?;
        let limits = self.overrides.over(scheduler.limits());
        let resumed = performer.resumed(limits, setup.choices.model.as_deref());
        let goes_on = scheduler.outcome().is_none_or(Outcome::is_resumable);
        let mut openers = Vec::from_iter(goes_on.then(|| (scheduler.id().clone(), resumed)));
        let decided = scheduler.resolve(std::mem::take(&mut self.resolutions));
        openers.extend(decided.map_err(Cause::Invalid)?);
        Ok(openers)
    }

    async fn create_journal(&mut self, past: &[Event]) -> Result<Option<Writer>, Cause> {
        let Some(journal) = self.journal.take() else { return Ok(None) };
        let writer = Writer::create(journal).await?;
        past.iter().for_each(|event| writer.append(event));
        Ok(Some(writer))
    }
}

impl IntoFuture for RunBuilder {
    type Output = Result<Run, RunError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.launch(Reader::default()))
    }
}
