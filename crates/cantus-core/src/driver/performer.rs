use std::{collections::HashSet, sync::Arc};

use futures_util::{FutureExt, TryFutureExt, future::ok};
use tracing::Instrument;

use super::{Clock, Host, recorder::Watchers, result_size::Cut, spans};
use crate::{
    BoxFuture, CallResult, Cause, Context, Message, Part, Role,
    config::Config,
    event::{CheckedCall, Event, EventKind, Limits, Recollection, Setup},
    hooks::Hook,
    knowledge::{self, block, marks, retrieval::Room},
    lock,
    machine::{Action, prompts},
    memory::{Entry, MAX_TEXT, MemoryExt, Query, Scope},
    model::{Deltas, Model, ModelError, ModelErrorKind, Reply, Request},
    offload::{INLINE_BYTES, offload_if},
    run::output::{self, OutputType},
    scheduler::{Performed, Task, Work},
    selection, size,
};

/// The most calls that one reply may hold.
const MAX_CALLS: usize = 1_024;

/// The most entries that a run recalls, however short they are.
const MAX_RECALLED: usize = 10;

/// Performs the scheduler's work with an agent's model, skills, memory and hooks. It keeps nothing
/// in between, so each piece of work can be performed by another process.
#[derive(Clone)]
pub struct Performer {
    pub(super) agent: Arc<Config>,
    pub(super) context: Context,
    pub(super) output: Option<OutputType>,
    /// The skill that handed the conversation to this agent, and the agent that called it.
    pub(super) previous: Option<(String, Arc<Performer>)>,
    /// The policies of the runs above.
    pub(super) inherited: Vec<Hook<CheckedCall>>,
    pub(super) cut: Cut,
}

impl Performer {
    /// A performer whose skills see the values of `context` over the agent's own.
    pub(crate) fn new(agent: Arc<Config>, context: &Context) -> Self {
        let context = context.over(&agent.context).with_host(None);
        Self {
            agent,
            context,
            output: None,
            previous: None,
            inherited: Vec::new(),
            cut: Cut::Middle,
        }
    }

    /// Tells the skills whose memories they may touch.
    #[must_use]
    pub fn in_scope(self, scope: &str) -> Self {
        Self { context: self.context.with(Scope::new(scope)), ..self }
    }

    pub(crate) fn with_output(self, output: Option<OutputType>) -> Self {
        Self { output, ..self }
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
            let Some(sub_agent) = performer.below(name) else { break };
            (watchers, performer) = (watchers.and(&sub_agent.agent), sub_agent);
        }
        watchers.show(event);
    }

    /// Whether `work` waits for a hook of the application's, which may take any time.
    pub fn waits_for_hooks(&self, work: &Work) -> bool {
        match work {
            Work::Act { action: Action::Check { .. }, .. } => self.hooks_before().next().is_some(),
            Work::Act { action: Action::Finish { .. }, .. } | Work::Conclude { .. } => {
                self.agent.hooks.sees_results()
            }
            Work::Begin(_) | Work::Resume { .. } | Work::Act { .. } | Work::Delegate { .. } => {
                false
            }
        }
    }

    /// Performs `task` where its run has no driver, and so no watchers.
    ///
    /// # Errors
    /// If the model or the memory fails, or a new run cannot be set up.
    pub async fn perform_detached(&self, task: Task) -> Result<Performed, Cause> {
        let host = Arc::new(Host {
            run: task.run,
            parent: None,
            clock: Clock::new(),
            watchers: Watchers::default(),
            mailbox: Arc::default(),
            policies: self.policies().cloned().collect(),
            holds_text: true,
            allowance: task.allowance.into(),
        });
        let kind = self.perform(task.work, &host, &Deltas::default()).await?;
        let mut nested = host.mailbox.take();
        nested.retain(|event| !matches!(event.kind, EventKind::Delta(_)));
        Ok(Performed { kind, nested })
    }

    /// Performs `work` for the run `host`, and gives what to record. Each kind has a future of its
    /// own, or every task would be as large as the largest.
    pub(super) fn perform<'a>(
        &'a self,
        work: Work,
        host: &'a Arc<Host>,
        deltas: &'a Deltas,
    ) -> BoxFuture<'a, Result<EventKind, Cause>> {
        match work {
            Work::Begin(new_run) => {
                self.begin(new_run).map_ok(|setup| EventKind::Started(setup.into())).boxed()
            }
            Work::Resume { limits, model } => ok(self.resumed(limits, model.as_deref())).boxed(),
            Work::Act { setup, limits, action } => self.act(host, setup, limits, action, deltas),
            Work::Delegate { setup, call, approved } => Box::pin(async move {
                Ok(self.delegate(&host.run, &setup, call, approved).await.unwrap_or_else(refused))
            }),
            Work::Conclude { setup, call, ending, max_bytes } => {
                Box::pin(async move { Ok(self.conclude(&setup, &call, ending, max_bytes).await) })
            }
        }
    }

    fn act<'a>(
        &'a self,
        host: &'a Arc<Host>,
        setup: Arc<Setup>,
        Limits { result_bytes, recall_tokens, context_tokens, .. }: Limits,
        action: Action,
        deltas: &'a Deltas,
    ) -> BoxFuture<'a, Result<EventKind, Cause>> {
        match action {
            Action::CheckInput { message, input } => {
                self.check_input(message, input).map(Ok).boxed()
            }
            Action::PlanTurn { step, request, .. } => self.plan_turn(step, request).map(Ok).boxed(),
            Action::HandOff { via, request } => {
                Box::pin(async move { self.hand_off(&setup, &via, request).await })
            }
            Action::GuardAnswer(answer) => self.guard_answer(answer).map(Ok).boxed(),
            Action::Finish { call, parts } => Box::pin(async move {
                let result = CallResult::ok(&call, parts);
                Ok(self.end_call(&setup, &call, result, None, result_bytes).await)
            }),
            Action::Recall => Box::pin(async move {
                Ok(EventKind::Recalled { memories: self.recall(&setup, recall_tokens).await? })
            }),
            Action::Retrieve { queries, last_number } => Box::pin(async move {
                let tokens = context_tokens.map_or(usize::MAX, |context| context / 2);
                let room = Room { last_number, tokens };
                let passages = self.agent.knowledge.find(&queries, &room, &self.context).await?;
                Ok(EventKind::Retrieved { passages })
            }),
            Action::Summarize { dropped, request } => Box::pin(async move {
                let model = self.model(setup.choices.model.as_deref());
                let Reply { parts, usage, .. } =
                    self.ask(host, model, request, Deltas::default()).await?;
                let summary = Message::new(Role::Assistant, parts).text();
                let longest = context_tokens.map_or(usize::MAX, |context| context / 8);
                let summary = size::cut(summary.trim(), longest).to_owned();
                let summary = Some(summary).filter(|text| !text.is_empty());
                Ok(EventKind::Compacted { dropped, summary, usage })
            }),
            Action::Ask { mut request, can_shorten, model, .. } => Box::pin(async move {
                if let Some(name) = &model {
                    self.agent.require_model(name).map_err(Cause::Invalid)?;
                }
                let model = self.model(model.as_deref().or(setup.choices.model.as_deref()));
                request.skill_search = setup.has_more_skills.then(|| selection::SEARCH.into());
                match self.ask(host, model, request, deltas.clone()).await {
                    Err(error) if can_shorten && error.kind() == ModelErrorKind::ContextTooLong => {
                        Ok(EventKind::Overflowed { message: error.to_string() })
                    }
                    reply => Ok(EventKind::Replied(reply?)),
                }
            }),
            Action::Check { call, approved, evidence } => {
                Box::pin(
                    async move { Ok(self.check_call(&setup, &call, approved, evidence).await) },
                )
            }
            Action::Run { call, approved, last_number, answer, .. } => Box::pin(async move {
                let mut context = self
                    .context
                    .for_call(&call.id)
                    .with_host(Some(host.clone()))
                    .with_answer(answer);
                if call.name == knowledge::SEARCH {
                    // No token has over four bytes.
                    context = context.with(Room { last_number, tokens: result_bytes / 4 });
                }
                let ended = self.run_call(&setup, call, approved, context, result_bytes).await;
                Ok(ended.unwrap_or_else(refused))
            }),
            Action::CheckAnswer(answer) => {
                Box::pin(async move { Ok(self.check_answer(&setup, answer).await) })
            }
            Action::Remember(answer) => Box::pin(async move {
                self.remember(&host.run, &setup, &answer).await?;
                Ok(EventKind::Remembered {})
            }),
        }
    }

    async fn remember(&self, run: &str, setup: &Setup, answer: &str) -> Result<(), Cause> {
        let Some(memory) = self.memory() else { return Ok(()) };
        let mut exchange = prompts::exchange(&setup.input.text(), answer);
        exchange.truncate(exchange.floor_char_boundary(MAX_TEXT));
        // Under the run's id, so that remembering again after a crash adds nothing.
        memory.insert(Entry::new(exchange).with_id(run).with_scope(&*setup.scope)).await?;
        Ok(())
    }

    async fn ask(
        &self,
        host: &Host,
        model: &dyn Model,
        request: Request,
        deltas: Deltas,
    ) -> Result<Reply, ModelError> {
        let needs_cost = lock(&host.allowance).cost.is_some();
        if needs_cost {
            require_price(model)?;
        }
        let span = spans::chat(&self.agent, model.name(), &request);
        let reply = model.reply(request, deltas).instrument(span.clone()).await;
        spans::end_chat(&span, &self.agent, &reply);
        let reply = reply?;
        let fault = match reply.calls().count() {
            calls if calls > MAX_CALLS => {
                format!("the reply holds {calls} calls, and the limit is {MAX_CALLS}")
            }
            _ if needs_cost && reply.usage.is_none_or(|usage| usage.cost().is_none()) => {
                format!("{} did not say what its reply cost, which `max_cost` needs", model.name())
            }
            _ => return Ok(reply),
        };
        Err(ModelError::new(ModelErrorKind::InvalidReply, fault))
    }

    async fn recall(&self, setup: &Setup, mut budget: usize) -> Result<Vec<Recollection>, Cause> {
        let Some(memory) = self.memory() else { return Ok(Vec::new()) };
        let query =
            Query::new(setup.input.text()).with_scope(&*setup.scope).with_limit(MAX_RECALLED);
        let in_view = in_view(&setup.history);
        let mut memories = Vec::new();
        for hit in memory
            .recall(query.distinct())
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
            let unix_micros = Some(hit.entry().unix_micros());
            memories.push(Recollection { id, text, score, unix_micros });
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

/// A limit on cost that cannot be kept must not seem to be.
pub(super) fn require_price(model: &dyn Model) -> Result<(), ModelError> {
    if model.has_price() {
        return Ok(());
    }
    let message = format!(
        "`max_cost` is set, and {} has no known price: give it one with `Priced`, or turn on the \
         `prices` feature",
        model.name()
    );
    Err(ModelError::new(ModelErrorKind::InvalidRequest, message))
}

#[expect(clippy::boxed_local, reason = "it takes a `Result`'s error")]
fn refused(result: Box<CallResult>) -> EventKind {
    EventKind::call_ended(*result)
}

/// What `history` already shows, as quoted notes: its exchanges, and what earlier runs recalled.
fn in_view(history: &[Message]) -> HashSet<String> {
    let runs = history.chunk_by(|_, next| next.role != Role::User);
    let shown = Vec::from_iter(block::shown_in(history));
    let exchanges = runs.filter_map(|run| {
        let answer = run.last()?.text();
        let answer = if shown.is_empty() { answer } else { marks::with_places(&answer, &shown) };
        Some(prompts::exchange(&run.first()?.text(), &answer))
    });
    let mut notes: HashSet<_> = exchanges.map(|exchange| prompts::quoted(&exchange)).collect();
    for part in history.iter().flat_map(|message| &message.parts) {
        if let Part::Recalled(block) = part {
            notes.extend(block.lines().map(str::to_owned));
        }
    }
    notes
}
