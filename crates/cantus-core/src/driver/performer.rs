use std::{collections::HashSet, sync::Arc};

use tracing::Instrument;

use super::spans;
use crate::{
    Agent, Cause, Context, Conversation, Message, Part, Role, Spec,
    agent::{selection, typed, typed::OutputType},
    event::{EventKind, Limits, Recollection, Setup},
    machine::{Action, prompts, size},
    memory::{Entry, Query, Scope},
    model::{Deltas, ModelError, ModelErrorKind, Reply, Request},
};

/// The most calls that one reply may hold.
const MAX_CALLS: usize = 1_024;

/// The most entries that a run recalls, however short they are.
const MAX_RECALLED: usize = 10;

/// What a run is asked to do.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Brief {
    /// The user's message.
    pub input: Message,
    /// The history before it.
    pub conversation: Conversation,
    /// Whose memories the run may touch. Without one, a [`Scope`] in the context says.
    pub scope: Option<String>,
    /// The object that the answer must be, where its type is not at hand.
    pub output: Option<Arc<Spec>>,
}

/// Performs a machine's actions with an agent's model, skills, memory and hooks. It keeps nothing
/// between them, so each can be performed by another process.
#[derive(Clone, Debug)]
pub struct Performer {
    agent: Agent,
    context: Context,
    output: Option<OutputType>,
}

impl Performer {
    /// A performer whose skills see the values of `context` over the agent's own.
    pub fn new(agent: Agent, context: &Context) -> Self {
        Self { context: context.over(&agent.0.context), agent, output: None }
    }

    /// Tells the skills whose memories they may touch.
    #[must_use]
    pub fn in_scope(self, scope: &str) -> Self {
        Self { context: self.context.with(Scope::new(scope)), ..self }
    }

    pub(crate) fn with_output(self, output: Option<OutputType>) -> Self {
        Self { output, ..self }
    }

    pub(super) fn agent(&self) -> &Agent {
        &self.agent
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    /// What a new run starts from.
    ///
    /// # Errors
    /// If the agent's skills or the answer's type cannot be shown to a model.
    pub fn setup(&self, brief: Brief) -> Result<Setup, Cause> {
        let Brief { input, conversation, scope, output } = brief;
        let (config, registry) = (&self.agent.0, self.agent.registry());
        if let Some(conflict) = registry.conflict() {
            return Err(conflict.into());
        }
        let among_values = || self.context.get().map(Scope::to_string).unwrap_or_default();
        let scope = scope.unwrap_or_else(among_values);
        if config.memory.is_some() {
            // Or the run would fail only once it had its answer to remember.
            Entry::new("").with_scope(&scope).check()?;
        }
        let all = registry.skills();
        let has_more_skills = all.len() > config.max_skills;
        let skills = match has_more_skills {
            true => selection::choose(
                &registry,
                config.max_skills,
                conversation.chosen_skills(),
                &input.text(),
            )
            .map_err(Cause::Invalid)?,
            false => all.iter().map(|skill| skill.spec().clone()).collect(),
        };
        let typed =
            self.output.map(|output| (output.spec)()).transpose().map_err(Cause::Invalid)?;
        let output = typed.or(output);
        let mut system = (config.system)(&self.context.clone().with(Scope::new(&*scope)));
        if let Some(output) = &output {
            system = prompts::with_output(&system, output).into();
        }
        Ok(Setup {
            agent: config.name.clone(),
            model: config.model.name().to_owned(),
            call: None,
            forked_from: None,
            history: conversation.into_history(&system, &skills),
            system,
            skills,
            has_more_skills,
            output,
            input,
            scope,
            memory: config.memory.is_some(),
            limits: self.agent.limits(),
        })
    }

    /// What a recorded run would start from today.
    pub(crate) fn renew(&self, old: &Setup) -> Result<Setup, Cause> {
        let conversation = Conversation::of_setup(old, old.history.clone());
        let (input, scope, output) = (old.input.clone(), old.scope.clone(), old.output.clone());
        let setup = self.setup(Brief { input, conversation, scope: Some(scope), output })?;
        Ok(Setup { call: old.call.clone(), ..setup })
    }

    /// What to record when a run goes on under `limits`, with this agent's model.
    pub fn resumed(&self, limits: Limits) -> EventKind {
        let limits = limits.within(self.agent.limits().context_tokens);
        EventKind::Resumed { model: self.agent.0.model.name().to_owned(), limits }
    }

    /// Performs one action of the run `run`, and gives what to record. A call whose recovery is
    /// `Resume` belongs to [`sub_agent`](Self::sub_agent) instead.
    ///
    /// # Errors
    /// If the model or the memory fails.
    pub async fn perform(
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
            Action::Ask { request, can_shorten, .. } => {
                match self.ask(request, deltas.clone()).await {
                    Err(error) if can_shorten && error.kind() == ModelErrorKind::ContextTooLong => {
                        EventKind::Overflowed { message: error.to_string() }
                    }
                    reply => EventKind::Replied(reply?),
                }
            }
            Action::Check { call, approved } => self.check_call(setup, call, approved).await,
            Action::Run { call, .. } => {
                Box::pin(self.run_call(setup, &call, limits.result_bytes)).await
            }
            Action::CheckAnswer(answer) => self.check_answer(setup, &answer),
            Action::Remember(answer) => {
                if let Some(memory) = &self.agent.0.memory {
                    // Under the run's id, so that remembering again after a crash adds nothing.
                    let entry = Entry::new(prompts::exchange(&setup.input.text(), &answer));
                    memory.insert(entry.with_id(run).with_scope(&*setup.scope)).await?;
                }
                EventKind::Remembered {}
            }
        })
    }

    async fn ask(&self, request: Request, deltas: Deltas) -> Result<Reply, ModelError> {
        let span = spans::chat(&self.agent, &request);
        let reply = self.agent.0.model.reply(request, deltas).instrument(span.clone()).await;
        spans::end_chat(&span, &self.agent, &reply);
        let calls = reply.as_ref().map_or(0, |reply| reply.calls().count());
        if calls > MAX_CALLS {
            let message = format!("the reply holds {calls} calls, and the limit is {MAX_CALLS}");
            return Err(ModelError::new(ModelErrorKind::InvalidReply, message));
        }
        reply
    }

    async fn recall(&self, setup: &Setup, mut budget: usize) -> Result<Vec<Recollection>, Cause> {
        let Some(memory) = &self.agent.0.memory else { return Ok(Vec::new()) };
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

    fn check_answer(&self, setup: &Setup, answer: &str) -> EventKind {
        let checked = match (self.output, &setup.output) {
            (Some(output), _) => (output.check)(answer),
            (None, Some(spec)) => typed::check_by_schema(spec, answer),
            (None, None) => Ok(Vec::new()),
        };
        match checked {
            Ok(coercions) => EventKind::AnswerChecked { coercions, error: None },
            Err(error) => EventKind::AnswerChecked { coercions: Vec::new(), error: Some(error) },
        }
    }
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
