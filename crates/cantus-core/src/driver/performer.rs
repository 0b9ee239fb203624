use std::{collections::HashSet, sync::Arc};

use tracing::Instrument;

use super::{recorder::Watchers, spans};
use crate::{
    CallResult, Cause, Context, Message, Part, Role,
    config::Config,
    event::{Event, EventKind, Limits, Recollection, Setup},
    machine::{Action, prompts, size},
    memory::{Entry, MAX_TEXT, Query, Scope},
    model::{Deltas, ModelError, ModelErrorKind, Reply, Request},
    offload::{INLINE_BYTES, offload_if},
    run::output::{self, OutputType},
    scheduler::Work,
    selection,
};

/// The most calls that one reply may hold.
const MAX_CALLS: usize = 1_024;

/// The most entries that a run recalls, however short they are.
const MAX_RECALLED: usize = 10;

/// Performs the scheduler's work with an agent's model, skills, memory and hooks. It keeps nothing
/// in between, so each piece of work can be performed by another process.
#[derive(Clone, Debug)]
pub struct Performer {
    agent: Arc<Config>,
    context: Context,
    pub(super) output: Option<OutputType>,
}

impl Performer {
    /// A performer whose skills see the values of `context` over the agent's own.
    pub(crate) fn new(agent: Arc<Config>, context: &Context) -> Self {
        Self { context: context.over(&agent.context), agent, output: None }
    }

    /// Tells the skills whose memories they may touch.
    #[must_use]
    pub fn in_scope(self, scope: &str) -> Self {
        Self { context: self.context.with(Scope::new(scope)), ..self }
    }

    pub(crate) fn with_output(self, output: Option<OutputType>) -> Self {
        Self { output, ..self }
    }

    /// The performer of the sub-agent behind the skill `name`.
    pub fn sub_agent(&self, name: &str) -> Option<Self> {
        Some(Self::new(Config::behind(&self.agent.registry().get(name)?)?, &self.context))
    }

    pub(super) fn agent(&self) -> &Arc<Config> {
        &self.agent
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// Shows `event` to the observers of this agent, and of the sub-agents along `path`.
    pub fn show(&self, path: &[String], event: &Event) {
        let (mut watchers, mut performer) = (Watchers::default().and(&self.agent), self.clone());
        for name in path {
            let Some(sub_agent) = performer.sub_agent(name) else { break };
            (watchers, performer) = (watchers.and(&sub_agent.agent), sub_agent);
        }
        watchers.show(event);
    }

    /// Whether `work` waits for a hook of the application's, which may take any time.
    pub fn waits_for_hooks(&self, work: &Work) -> bool {
        match work {
            Work::Act { action: Action::Check { .. }, .. } => !self.agent.hooks.before.is_empty(),
            Work::Conclude { .. } => !self.agent.hooks.after.is_empty(),
            Work::Begin(_) | Work::Resume(_) | Work::Act { .. } | Work::Delegate { .. } => false,
        }
    }

    /// What to record when a run goes on under `limits`, with this agent's model.
    pub(crate) fn resumed(&self, limits: Limits) -> EventKind {
        let limits = limits.within(self.agent.limits().context_tokens);
        EventKind::Resumed { model: self.agent.model.name().to_owned(), limits }
    }

    /// Performs `work` for the run `run`, and gives what to record.
    ///
    /// # Errors
    /// If the model or the memory fails, or a new run cannot be set up.
    pub async fn perform(
        &self,
        run: &str,
        work: Work,
        deltas: &Deltas,
    ) -> Result<EventKind, Cause> {
        // All but the commonest are boxed, or every task would be as large as the largest.
        Ok(match work {
            Work::Begin(new_run) => EventKind::Started(Box::pin(self.begin(new_run)).await?.into()),
            Work::Resume(limits) => self.resumed(limits),
            Work::Act { setup, limits, action } => {
                self.act(run, &setup, limits, action, deltas).await?
            }
            Work::Delegate { setup, call, approved } => {
                Box::pin(self.delegate(run, &setup, call, approved)).await.unwrap_or_else(refused)
            }
            Work::Conclude { setup, call, ending, max_bytes } => {
                Box::pin(self.conclude(&setup, &call, ending, max_bytes)).await
            }
        })
    }

    async fn act(
        &self,
        run: &str,
        setup: &Setup,
        limits: Limits,
        action: Action,
        deltas: &Deltas,
    ) -> Result<EventKind, Cause> {
        Ok(match action {
            Action::Recall => {
                EventKind::Recalled { memories: self.recall(setup, limits.recall_tokens).await? }
            }
            Action::Summarize { dropped, request } => {
                let Reply { parts, usage, .. } = self.ask(request, Deltas::default()).await?;
                let summary = Message::new(Role::Assistant, parts).text();
                let longest = limits.context_tokens.map_or(usize::MAX, |context| context / 8);
                let summary = size::cut(summary.trim(), longest).to_owned();
                EventKind::Compacted {
                    dropped,
                    summary: Some(summary).filter(|text| !text.is_empty()),
                    usage,
                }
            }
            Action::Ask { mut request, can_shorten, .. } => {
                request.skill_search = setup.has_more_skills.then(|| selection::SEARCH.into());
                match self.ask(request, deltas.clone()).await {
                    Err(error) if can_shorten && error.kind() == ModelErrorKind::ContextTooLong => {
                        EventKind::Overflowed { message: error.to_string() }
                    }
                    reply => EventKind::Replied(reply?),
                }
            }
            Action::Check { call, approved } => self.check_call(setup, call, approved).await,
            Action::Run { call, approved, .. } => {
                let running = self.run_call(setup, call, approved, limits.result_bytes);
                Box::pin(running).await.unwrap_or_else(refused)
            }
            Action::CheckAnswer(answer) => self.check_answer(setup, answer).await,
            Action::Remember(answer) => {
                if let Some(memory) = &self.agent.memory {
                    let mut exchange = prompts::exchange(&setup.input.text(), &answer);
                    exchange.truncate(exchange.floor_char_boundary(MAX_TEXT));
                    // Under the run's id, so that remembering again after a crash adds nothing.
                    let entry = Entry::new(exchange).with_id(run).with_scope(&*setup.scope);
                    memory.insert(entry).await?;
                }
                EventKind::Remembered {}
            }
        })
    }

    async fn ask(&self, request: Request, deltas: Deltas) -> Result<Reply, ModelError> {
        let span = spans::chat(&self.agent, &request);
        let reply = self.agent.model.reply(request, deltas).instrument(span.clone()).await;
        spans::end_chat(&span, &self.agent, &reply);
        let calls = reply.as_ref().map_or(0, |reply| reply.calls().count());
        if calls > MAX_CALLS {
            let message = format!("the reply holds {calls} calls, and the limit is {MAX_CALLS}");
            return Err(ModelError::new(ModelErrorKind::InvalidReply, message));
        }
        reply
    }

    async fn recall(&self, setup: &Setup, mut budget: usize) -> Result<Vec<Recollection>, Cause> {
        let Some(memory) = &self.agent.memory else { return Ok(Vec::new()) };
        let query =
            Query::new(setup.input.text()).with_scope(&*setup.scope).with_limit(MAX_RECALLED);
        let in_view = in_view(&setup.history);
        let mut memories = Vec::new();
        for hit in memory
            .search(query)
            .await?
            .iter()
            .filter(|hit| !in_view.contains(&prompts::quoted(hit.text())))
        {
            let text = size::cut(hit.text(), budget);
            if text.is_empty() {
                continue;
            }
            budget = budget.saturating_sub(size::of_text(text));
            let (id, text, score) = (hit.id().to_owned(), text.to_owned(), hit.score());
            memories.push(Recollection { id, text, score });
        }
        Ok(memories)
    }

    async fn check_answer(&self, setup: &Setup, answer: String) -> EventKind {
        let (is_long, kinds) = (answer.len() > INLINE_BYTES, (self.output, setup.output.clone()));
        let check = move || match kinds {
            (Some(output), _) => (output.check)(&answer),
            (None, Some(spec)) => output::check_by_schema(&spec, &answer),
            (None, None) => Ok(Vec::new()),
        };
        match offload_if(is_long, check).await {
            Ok(coercions) => EventKind::AnswerChecked { coercions, error: None },
            Err(error) => EventKind::AnswerChecked { coercions: Vec::new(), error: Some(error) },
        }
    }
}

#[expect(clippy::boxed_local, reason = "it takes a `Result`'s error")]
fn refused(result: Box<CallResult>) -> EventKind {
    EventKind::call_ended(*result)
}

/// What `history` already shows, as quoted notes: its exchanges, and what earlier runs recalled.
fn in_view(history: &[Message]) -> HashSet<String> {
    let runs = history.chunk_by(|_, next| next.role != Role::User);
    let exchanges =
        runs.filter_map(|run| Some(prompts::exchange(&run.first()?.text(), &run.last()?.text())));
    let mut notes: HashSet<_> = exchanges.map(|exchange| prompts::quoted(&exchange)).collect();
    for part in history.iter().flat_map(|message| &message.parts) {
        if let Part::Recalled(block) = part {
            notes.extend(block.lines().map(str::to_owned));
        }
    }
    notes
}
