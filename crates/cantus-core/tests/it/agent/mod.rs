//! The loop, through `Agent`.

mod approval;
mod calls;
mod conversation;
mod cost;
mod deferred;
mod effects;
mod files;
mod guards;
mod handoffs;
mod hooks;
mod journal;
mod knowledge;
mod long_results;
mod many_skills;
mod memory;
mod nested;
mod outcomes;
mod process;
mod replay;
mod resume;
mod shared_tokens;
mod sizes;
mod slow_readers;
mod spans;
mod steering;
mod stream;
mod sub_agent;
mod turns;
mod typed;
mod untrusted;
mod versions;

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use cantus_core::{
    Agent, AgentBuilder, Call, CallResult, Context, Failure, Message, Part, Registry, Role, Run,
    Skill, Spec,
    event::{Event, EventKind},
    model::{Reply, Request},
    testing::ScriptedModel,
};
use serde_json::{Value, json};

/// A skill that takes an integer `n`, which is 0 by default.
fn skill<F>(name: &str, run: impl Fn(i64, Context) -> F + Send + Sync + 'static) -> Skill
where
    F: Future<Output = Result<Value, String>> + Send + 'static,
{
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer", "default": 0}}});
    let run = move |arguments: Value, context| run(arguments["n"].as_i64().unwrap(), context);
    Skill::from_schema(Spec::new(name, format!("The {name} skill."), schema), run).unwrap()
}

fn double() -> Skill {
    skill("double", async |n, _| Ok(json!(n * 2)))
}

/// Waits `n` seconds.
fn nap() -> Skill {
    skill("nap", async |n, _| {
        tokio::time::sleep(Duration::from_secs(n as u64)).await;
        Ok(json!(n))
    })
}

fn constant(name: &str, description: &str, value: Value) -> Skill {
    let spec = Spec::new(name, description, json!({"type": "object", "properties": {}}));
    Skill::from_schema(spec, move |_, _| std::future::ready(Ok::<_, Infallible>(value.clone())))
        .unwrap()
}

/// The `n` of each call to a skill named `pay`.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<Vec<i64>>>);

impl Ledger {
    fn pay(&self) -> Skill {
        let ledger = self.clone();
        skill("pay", move |n, _| {
            ledger.0.lock().unwrap().push(n);
            async move { Ok(json!(format!("paid {n}"))) }
        })
    }

    fn paid(&self) -> Vec<i64> {
        self.0.lock().unwrap().clone()
    }
}

fn builder(model: &ScriptedModel, skills: impl IntoIterator<Item = Skill>) -> AgentBuilder {
    let registry = Registry::new();
    skills.into_iter().for_each(|skill| registry.register(skill).unwrap());
    Agent::builder(model.clone()).registry(registry)
}

fn agent(model: &ScriptedModel, skills: impl IntoIterator<Item = Skill>) -> Agent {
    builder(model, skills).build()
}

fn call(name: &str, n: i64) -> Part {
    Part::Call(Call::new("", name, format!(r#"{{"n":{n}}}"#)))
}

fn say(text: impl Into<String>) -> Reply {
    Reply::new([Part::Text(text.into())])
}

fn shown(request: &Request) -> Vec<&str> {
    request.skills.iter().map(|spec| spec.name.as_str()).collect()
}

fn results_in(request: &Request) -> Vec<CallResult> {
    request.messages.iter().flat_map(Message::results).cloned().collect()
}

/// The results of a run's history, as its next model would see them.
fn results(run: &Run) -> Vec<CallResult> {
    run.conversation().messages().iter().flat_map(Message::results).cloned().collect()
}

fn texts(run: &Run) -> Vec<String> {
    results(run).iter().map(CallResult::text).collect()
}

fn failures(run: &Run) -> Vec<Option<Failure>> {
    results(run).iter().map(|result| result.failure).collect()
}

fn count(run: &Run, is: impl Fn(&EventKind) -> bool) -> usize {
    run.stream().iter().filter(|event| is(&event.kind)).count()
}

/// A run as another process would get it from a database.
fn stored(events: &[Event]) -> Run {
    serde_json::from_str(&json!({"version": 1, "events": events}).to_string()).unwrap()
}

/// Asserts what every provider demands of a history.
fn assert_acceptable(messages: &[Message]) {
    assert_eq!(messages[0].role, Role::User);
    assert_eq!(messages.last().unwrap().calls().count(), 0, "calls without results");
    for pair in messages.windows(2) {
        let calls: Vec<_> = pair[0].calls().map(|call| (&call.id, &call.name)).collect();
        let results: Vec<_> = pair[1].results().map(|result| (&result.id, &result.name)).collect();
        assert_eq!(calls, results);
    }
}
