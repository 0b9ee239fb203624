//! Evaluations, their reports, and the crash test.

mod checks;
mod crash;
mod files;
mod reports;
mod running;

use cantus_core::{
    Agent, AgentBuilder, Call, Part, Registry, Role,
    model::{Reply, Request, Usage},
    testing::ScriptedModel,
};

/// It makes the calls in `call NAME ARGUMENTS; …` and repeats their results, or else the message.
fn obedient() -> AgentBuilder {
    let reply = |request: &Request| {
        let last = request.messages.last().unwrap();
        let call = |call: &str| {
            let (name, arguments) = call.split_once(' ').unwrap_or((call, "{}"));
            Part::Call(Call::new("", name, arguments))
        };
        let mut reply = match last.text().strip_prefix("call ") {
            Some(calls) => Reply::new(calls.split("; ").map(call)),
            None if last.role == Role::Skill => {
                Reply::new(last.results().map(|it| Part::Text(it.text())))
            }
            None => Reply::new([Part::Text(last.text())]),
        };
        reply.usage = Some(Usage::new(10, 0, 5));
        reply
    };
    Agent::builder(ScriptedModel::new().otherwise(reply)).registry(Registry::new())
}
