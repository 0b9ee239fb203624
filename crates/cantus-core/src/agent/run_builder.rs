use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::{Agent, RunStream, typed::OutputType};
use crate::{
    BoxFuture, Cancel, Cause, Context, Conversation, Fork, Journal, Message, Run, RunError,
    driver::{Brief, Performer, Recorder, Sitting, new_run_id},
    event::{Decision, Event, EventKind, Limits, Outcome, Setup, micros},
    journal::Writer,
    machine::Tree,
    memory::Scope,
};

/// A run that has yet to start. Await it for the [`Run`], or watch its [`events`](Self::events).
/// Dropping either future cancels the run and its calls.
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
    conversation: Conversation,
    scope: Option<String>,
    output: Option<OutputType>,
    journal: Option<Journal>,
    decisions: Vec<(String, Decision)>,
    iterations: Option<u32>,
    tokens: Option<u64>,
    time: Option<Duration>,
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

    /// Runs with the values, the scope and the cancellation of a skill's call.
    pub(super) fn within(mut self, context: Context) -> Self {
        self.options.context = context;
        self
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
    pub fn answer_as<T: DeserializeOwned + JsonSchema>(mut self) -> Self {
        self.options.output = Some(OutputType::of::<T>());
        self
    }

    /// Writes the run to a journal that holds no run yet. A resumed [`Run`] or a [`Fork`] is
    /// written from its first event.
    pub fn journal(mut self, journal: impl Into<Journal>) -> Self {
        self.options.journal = Some(journal.into());
        self
    }

    /// Decides on one of a resumed run's [pending](Run::pending) calls.
    pub fn decide(mut self, id: impl Into<String>, decision: Decision) -> Self {
        self.options.decisions.push((id.into(), decision));
        self
    }

    /// Ends the run, with its events and [`Outcome::Cancelled`], when `cancel` is thrown.
    pub fn cancel_on(mut self, cancel: Cancel) -> Self {
        self.options.context = self.options.context.with_cancel(cancel);
        self
    }

    /// Overrides the [agent's limit](super::AgentBuilder::max_iterations). A resumed run's earlier
    /// turns count.
    pub fn max_iterations(mut self, turns: u32) -> Self {
        self.options.iterations = Some(turns);
        self
    }

    /// Overrides the [agent's limit](super::AgentBuilder::max_total_tokens).
    pub fn max_total_tokens(mut self, tokens: u64) -> Self {
        self.options.tokens = Some(tokens);
        self
    }

    /// Overrides the [agent's limit](super::AgentBuilder::max_time).
    pub fn max_time(mut self, time: Duration) -> Self {
        self.options.time = Some(time);
        self
    }

    /// The run as a live stream of events, with the reply's text as it is written.
    pub fn events(self) -> RunStream {
        let (sender, receiver) = unbounded_channel();
        RunStream::new(Box::pin(self.execute(Some(sender))), receiver)
    }

    async fn execute(self, live: Option<UnboundedSender<Event>>) -> Result<Run, RunError> {
        let Self { agent, start, mut options } = self;
        let performer = Performer::new(agent, &options.context).with_output(options.output);
        let (past, writer) = match start {
            Start::New(input) => {
                let setup = options.setup(&performer, input)?;
                let recorder = Recorder::new(Vec::new(), options.create_journal(&[]).await?, live);
                let sitting = Sitting::new(performer.in_scope(&setup.scope), &recorder);
                let machine = sitting.start(new_run_id(), None, setup)?;
                return sitting.finish(machine).await;
            }
            Start::Run(run) => (run.into_events(), None),
            Start::Fork(fork) => {
                (fork.into_events(&new_run_id(), |old| performer.renew(old))?, None)
            }
            Start::Journal(_) if options.journal.is_some() => {
                return Err(
                    Cause::invalid("a run that resumes a journal goes on in that journal").into()
                );
            }
            Start::Journal(journal) => {
                let (writer, run) = Writer::reopen(journal).await.map_err(Cause::from)?;
                (run.into_events(), Some(writer))
            }
        };
        let tree = Tree::of(&past).map_err(Cause::out_of_order)?;
        let openers = options.openers(&performer, &tree);
        let writer = match (&openers, writer) {
            (Ok(_), None) => options.create_journal(&past).await,
            (_, writer) => Ok(writer),
        };
        match openers.and_then(|openers| Ok((openers, writer?))) {
            Ok((openers, writer)) => {
                let recorder = Recorder::new(past, writer, live);
                let performer = performer.in_scope(&tree.root.setup().scope);
                Sitting::new(performer, &recorder).resume(tree, openers).await
            }
            Err(cause) => Err(RunError::new(cause, Some(Run::new(past, tree.root)))),
        }
    }
}

impl Options {
    fn setup(&mut self, performer: &Performer, input: Message) -> Result<Setup, Cause> {
        if let Some((id, _)) = self.decisions.first() {
            return Err(Cause::Invalid(format!("a new run has no call `{id}` to decide on")));
        }
        let brief = Brief {
            input,
            conversation: std::mem::take(&mut self.conversation),
            scope: self.scope.take(),
            output: None,
        };
        let setup = performer.setup(brief)?;
        Ok(Setup { limits: self.limits(setup.limits), ..setup })
    }

    fn limits(&self, base: Limits) -> Limits {
        Limits {
            iterations: self.iterations.unwrap_or(base.iterations),
            tokens: self.tokens.or(base.tokens),
            time: self.time.map(micros).or(base.time),
            ..base
        }
    }

    /// What a resume records first, each with its run. Nothing, if the run has ended for good.
    fn openers(
        &mut self,
        performer: &Performer,
        tree: &Tree,
    ) -> Result<Vec<(Arc<str>, EventKind)>, Cause> {
        let root = &tree.root;
        if let Some(scope) = self.scope.as_ref().filter(|scope| **scope != root.setup().scope) {
            return Err(Cause::Invalid(format!("the run to resume is not in the scope `{scope}`")));
        }
        let resumed = performer.resumed(self.limits(root.limits()));
        let goes_on = root.outcome().is_none_or(Outcome::is_resumable);
        let mut openers = Vec::from_iter(goes_on.then(|| (root.id().clone(), resumed)));
        openers.extend(tree.decide(std::mem::take(&mut self.decisions)).map_err(Cause::Invalid)?);
        Ok(openers)
    }

    async fn create_journal(&mut self, past: &[Event]) -> Result<Option<Arc<Writer>>, Cause> {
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
        Box::pin(self.execute(None))
    }
}
