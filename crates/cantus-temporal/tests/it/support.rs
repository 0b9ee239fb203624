use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use cantus_core::{
    Agent, AgentBuilder, BoxFuture, Call, CallResult, Context, Message, Output, Part, Registry,
    Role, Run, Skill, Spec,
    driver::new_run_id,
    event::EventKind,
    model::{Deltas, Model, ModelError, Reply, Request, Usage},
};
use cantus_temporal::{Client, RunBuilder, Worker, replay_history};
use futures_util::FutureExt;
use prost::Message as _;
use serde_json::{Value, json};
use temporalio_common::protos::temporal::api::{
    enums::v1::WorkflowTaskFailedCause,
    history::v1::{History, history_event::Attributes},
};
use tokio::task::JoinSet;
use xtask::temporal::{Temporal, UNTHROTTLED};

/// Shorter than the default, for prompt cancellation, yet longer than a loaded machine stalls.
const HEARTBEAT: Duration = Duration::from_secs(12);

/// Several times what the longest test takes on a slow machine.
const DEADLINE: Duration = Duration::from_secs(300);

/// A server, and a task queue that no other test uses.
pub(crate) struct Site {
    tasks: JoinSet<()>,
    pub(crate) client: Client,
    pub(crate) queue: String,
    pub(crate) server: Temporal,
    /// Why the server may fail a workflow task, and start another.
    pub(crate) harmless: Vec<WorkflowTaskFailedCause>,
}

impl Site {
    pub(crate) async fn new() -> Result<Self> {
        Self::on(Temporal::given_or_new(&[UNTHROTTLED])?).await
    }

    /// A server that finds a history of so many events long.
    pub(crate) async fn continuing_after(events: usize) -> Result<Self> {
        let setting = format!("limit.historyCount.suggestContinueAsNew={events}");
        let deletes_promptly = r#"history.transferProcessorUpdateAckInterval="1s""#;
        Self::on(Temporal::with_settings(&[&setting, deletes_promptly, UNTHROTTLED])?).await
    }

    pub(crate) async fn on(server: Temporal) -> Result<Self> {
        let client = Client::builder(server.address()).identity("test").connect().await?;
        let (tasks, queue) = (JoinSet::new(), new_run_id().to_string());
        // The task would have closed the workflow on a signal that it had not seen.
        let harmless = vec![WorkflowTaskFailedCause::UnhandledCommand];
        let mut site = Self { tasks, client, queue, server, harmless };
        site.give_up_after(tokio::time::sleep(DEADLINE).map(|()| "the test is overdue".into()));
        Ok(site)
    }

    /// A run waits for a worker for good, so a test would too, unless its runs are terminated.
    fn give_up_after(&mut self, reason: impl Future<Output = String> + Send + 'static) {
        let server = Temporal::at(self.server.address());
        let runs = format!("TaskQueue = '{}'", self.queue);
        self.tasks.spawn(async move {
            let mut reason = reason.await;
            reason.truncate(reason.floor_char_boundary(500));
            let terminate =
                ["workflow", "terminate", "--yes", "--query", &runs, "--reason", &reason];
            loop {
                server.cli(&terminate).unwrap();
                tokio::time::sleep(Duration::from_secs(5)).await;
            }
        });
    }

    pub(crate) fn worker(&self, agent: Agent) -> Worker {
        self.client.worker(&self.queue, agent)
    }

    pub(crate) fn spawn(&mut self, worker: Worker) {
        self.give_up_after(worker.run().map(|ended| format!("a worker ended: {ended:?}")));
    }

    pub(crate) fn serve(&mut self, agent: Agent) {
        self.spawn(self.worker(agent));
    }

    pub(crate) fn run(&self, input: impl Into<Message>) -> RunBuilder {
        self.client.run(&self.queue, input).heartbeat_timeout(HEARTBEAT)
    }

    /// Replays the history of `run`, and gives the ids of its executions, oldest first.
    pub(crate) async fn replay(&self, run: &Run) -> Result<Vec<String>> {
        let history = self.client.attach(run.id()).history().await?;
        assert_eq!(replay_history(&*history).await?, run.stream());
        let mut executions = Vec::new();
        for event in History::decode(&*history)?.events {
            match event.attributes {
                Some(Attributes::WorkflowExecutionStartedEventAttributes(started)) => {
                    executions.push(started.original_execution_run_id);
                }
                Some(Attributes::WorkflowTaskFailedEventAttributes(failed)) => {
                    assert!(self.harmless.contains(&failed.cause()), "{failed:?}");
                }
                _ => {}
            }
        }
        Ok(executions)
    }
}

/// A model with no state, so that any process can take any turn. Each line of the user's message
/// is a turn: `say TEXT`, or calls as `NAME ARGUMENTS` with ` & ` between them. After the last line
/// it answers with all their results.
pub(crate) struct Obedient;

impl Model for Obedient {
    fn name(&self) -> &str {
        "test:obedient"
    }

    fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let question =
            request.messages.iter().rposition(|message| message.role == Role::User).unwrap();
        let since = &request.messages[question..];
        let turn = since.iter().filter(|message| message.role == Role::Assistant).count();
        let call = |(at, call): (usize, &str)| {
            let (name, arguments) = call.split_once(' ').unwrap_or((call, "{}"));
            Part::Call(Call::new(format!("c{}-{at}", request.messages.len()), name, arguments))
        };
        let parts = match since[0].text().lines().nth(turn) {
            Some(line) => match line.strip_prefix("say ") {
                Some(text) => vec![Part::Text(text.into())],
                None => line.split(" & ").enumerate().map(call).collect(),
            },
            None => {
                let results: Vec<_> =
                    since.iter().flat_map(Message::results).map(CallResult::text).collect();
                vec![Part::Text(results.join(", "))]
            }
        };
        let mut reply = Reply::new(parts);
        reply.usage = Some(Usage::new(10, 0, 5));
        Box::pin(async { Ok(reply) })
    }
}

/// A skill with one optional argument, `n`.
pub(crate) fn skill<T: Into<Output>, F: Future<Output = T> + Send + 'static>(
    name: &str,
    run: impl Fn(u64, Context) -> F + Send + Sync + 'static,
) -> Skill {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let run = move |arguments: Value, context| {
        let running = run(arguments["n"].as_u64().unwrap_or(0), context);
        async { Ok::<_, Infallible>(running.await) }
    };
    Skill::from_schema(Spec::new(name, "A skill.", schema), run).unwrap()
}

pub(crate) fn agent(model: impl Model, skills: impl IntoIterator<Item = Skill>) -> AgentBuilder {
    let registry = Registry::new();
    skills.into_iter().for_each(|skill| registry.register(skill).unwrap());
    Agent::builder(model).registry(registry)
}

pub(crate) fn double() -> Skill {
    skill("double", async |n, _| json!(2 * n)).idempotent()
}

pub(crate) fn pay() -> Skill {
    skill("pay", async |n, _| format!("paid {n}")).needs_approval()
}

pub(crate) fn results(run: &Run) -> Vec<&CallResult> {
    let results = run.stream().iter().filter_map(|event| match &event.kind {
        EventKind::CallEnded { result, .. } => Some(result),
        _ => None,
    });
    results.collect()
}

pub(crate) async fn until(what: &str, mut holds: impl FnMut() -> bool) -> Result<()> {
    let started = Instant::now();
    while !holds() {
        ensure!(started.elapsed() < Duration::from_secs(90), "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
