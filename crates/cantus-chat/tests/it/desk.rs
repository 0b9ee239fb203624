//! An agent whose model does as the user's message says.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use cantus_core::{
    Agent, AgentBuilder, BoxFuture, Call, Context, Knowledge, Output, Part, Passage, Registry,
    Role, Skill, Spec,
    memory::MemoryError,
    model::{Delta, Deltas, Model, ModelError, ModelErrorKind, Reply, Request},
};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

/// It is in the system prompt and in every error.
pub(crate) const SECRET: &str = "hunter2";

#[derive(Clone)]
pub(crate) struct Desk {
    /// The arguments of each payment.
    paid: Arc<Mutex<Vec<Value>>>,
    gate: Arc<Semaphore>,
}

impl Desk {
    pub(crate) fn new() -> Self {
        Self { paid: Arc::default(), gate: Arc::new(Semaphore::new(0)) }
    }

    pub(crate) fn paid(&self) -> Vec<Value> {
        self.paid.lock().unwrap().clone()
    }

    /// Lets one `slow` reply or call finish.
    pub(crate) fn release(&self) {
        self.gate.add_permits(1);
    }

    pub(crate) fn agent(&self) -> Agent {
        self.builder().build()
    }

    pub(crate) fn builder(&self) -> AgentBuilder {
        let spec = |name: &str| {
            Spec::new(
                name,
                "For tests.",
                json!({"type": "object", "properties": {"n": {"type": "integer"}}}),
            )
        };
        let skill = |name: &'static str| {
            let desk = self.clone();
            let run = move |arguments, context| desk.clone().perform(name, arguments, context);
            Skill::from_schema(spec(name), run).unwrap()
        };
        let registry = Registry::new();
        registry.register_all(["look", "slow", "fail", "job"].map(skill)).unwrap();
        let waiting = [
            skill("pay").needs_approval(),
            Skill::external(spec("locate")).unwrap(),
            Skill::ask_user(),
        ];
        registry.register_all(waiting).unwrap();
        Agent::builder(self.clone()).system(format!("The password is {SECRET}.")).registry(registry)
    }

    async fn perform(
        self,
        name: &str,
        arguments: Value,
        context: Context,
    ) -> Result<Output, String> {
        context.report_progress("halfway");
        match name {
            "fail" => return Err(format!("cannot log in with {SECRET}")),
            "job" => return Ok(Output::deferred(json!({ "ticket": SECRET }))),
            "pay" => self.paid.lock().unwrap().push(arguments.clone()),
            "slow" => self.gate.acquire().await.unwrap().forget(),
            _ => {}
        }
        Ok(json!({ name: arguments["n"] }).into())
    }
}

impl Model for Desk {
    fn name(&self) -> &str {
        "test:desk"
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        Box::pin(async move {
            let last = request.messages.last().unwrap();
            let said = last.text();
            let text = match said.split_once(' ').unwrap_or((&said, "")) {
                // Until it is released, it fails once it has paid 13.
                _ if last.results().any(|it| it.text().contains("13"))
                    && self.gate.available_permits() == 0 =>
                {
                    return Err(ModelError::new(ModelErrorKind::Unavailable, "unlucky"));
                }
                _ if last.role == Role::Skill => {
                    let results =
                        last.results().map(|it| it.failure.map_or(it.text(), |it| it.to_string()));
                    format!("Got {}", Vec::from_iter(results).join(" and "))
                }
                ("call", calls) => return Ok(call(calls, &deltas)),
                ("fail", _) => {
                    return Err(ModelError::new(
                        ModelErrorKind::Unavailable,
                        format!("bad key {SECRET}"),
                    ));
                }
                ("slow", _) => {
                    deltas.send(Delta::Text("One, ".into()));
                    self.gate.acquire().await.unwrap().forget();
                    deltas.send(Delta::Text("two.".into()));
                    return Ok(Reply::new([Part::Text("One, two.".into())]));
                }
                ("say", text) => text.to_owned(),
                ("files", _) => format!(
                    "{:?}",
                    Vec::from_iter(
                        last.parts
                            .iter()
                            .filter(|it| matches!(it, Part::Image(_) | Part::Attachment(_)))
                    )
                ),
                _ => {
                    deltas.send(Delta::Reasoning("Recalling.".into()));
                    let asked =
                        request.messages.iter().filter(|message| message.role == Role::User);
                    format!(
                        "Heard {}",
                        Vec::from_iter(asked.map(|message| message.text())).join(", ")
                    )
                }
            };
            text.split_inclusive(' ').for_each(|word| deltas.send(Delta::Text(word.into())));
            Ok(Reply::new([Part::Text(text)]))
        })
    }
}

/// `NAME ARGUMENTS; …`. Like some providers, it uses the same ids in every reply.
fn call(calls: &str, deltas: &Deltas) -> Reply {
    Reply::new(calls.split("; ").enumerate().map(|(index, call)| {
        let (name, arguments) = call.split_once(' ').unwrap_or((call, "{}"));
        for (offset, character) in arguments.char_indices() {
            deltas.send(Delta::arguments(index, name, offset, character));
        }
        Part::Call(Call::new(format!("call_{index}"), name, arguments))
    }))
}

pub(crate) struct Hours;

impl Knowledge for Hours {
    fn passages<'a>(
        &'a self,
        _: &'a str,
        _: usize,
        _: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Passage>, MemoryError>> {
        Box::pin(async {
            Ok(vec![Passage::new("hours.md", "The desk opens at nine. <b>Not bold.</b>")])
        })
    }
}

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(90), future).await.expect("nothing came")
}
