//! The actions on one call: checking it, running it, and handing it to a sub-agent.

use tracing::Instrument;

use super::{Brief, Performer, result_size, spans};
use crate::{
    Agent, Call, CallError, CallResult, Cause, Checked, Conversation, Failure, Output, Part,
    agent::{hooks, selection},
    event::{CheckedCall, Decision, EventKind, Outcome, Recovery, Setup, micros},
    json::json_text,
    machine::{Machine, prompts},
    model::Usage,
};

/// How deep agents may call agents.
const MAX_DEPTH: usize = 8;

/// An agent that answers a call with a run of its own.
#[derive(Debug)]
pub struct SubAgent {
    /// Performs that run's actions.
    pub performer: Performer,
    /// What that run starts from.
    pub setup: Setup,
}

/// How a run ended or paused.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Ending {
    /// Why.
    pub outcome: Outcome,
    /// The model's final text, if it gave one.
    pub answer: Option<String>,
    /// The tokens spent, if the run started.
    pub usage: Option<Usage>,
}

impl Ending {
    /// How the run of `machine` ended.
    pub fn of(machine: &Machine) -> Self {
        let outcome = machine.outcome().cloned().unwrap_or(Outcome::Unfinished);
        Self { outcome, answer: machine.answer().map(str::to_owned), usage: Some(machine.usage()) }
    }

    pub(super) fn unstarted(cause: Cause) -> Self {
        Self { outcome: Outcome::Failed(cause.to_string()), answer: None, usage: None }
    }
}

/// The result of a call that cannot run.
type Refusal = Box<CallResult>;

fn refuse(call: &Call, failure: Failure, message: impl ToString) -> Refusal {
    Box::new(CallResult::failed(call, failure, message.to_string()))
}

impl Performer {
    pub(super) async fn check_call(&self, setup: &Setup, asked: Call, approved: bool) -> EventKind {
        let ended = |mut result: CallResult, stop| {
            result_size::fit(&mut result.parts, setup.limits.result_bytes);
            EventKind::CallEnded { result, replaced: false, stop, usage: None }
        };
        let mut rewritten = None;
        if setup.has_more_skills && asked.name == selection::CALL {
            match selection::direct(&asked) {
                Ok(direct) => rewritten = Some(direct),
                Err(fault) => return ended(*refuse(&asked, Failure::Arguments, fault), None),
            }
        }
        let mut hooks = self.agent().0.hooks.before.iter();
        let checked = loop {
            let call = rewritten.as_ref().unwrap_or(&asked);
            let checked = match self.check_arguments(setup, call) {
                Ok(checked) => checked,
                Err(refusal) => return ended(*refusal, None),
            };
            let mut decision = Decision::Allow;
            while let (Decision::Allow, Some(hook)) = (&decision, hooks.as_slice().first()) {
                hooks.next();
                let (seen, context) = (
                    CheckedCall::new(call, checked.arguments()),
                    self.context().for_call(&call.id),
                );
                decision = hooks::ask(|| hook(seen, context)).await;
            }
            match decision {
                Decision::Allow => break checked,
                Decision::Change(arguments) => {
                    rewritten = Some(Call::new(&call.id, &call.name, json_text(&arguments)));
                }
                Decision::Deny(reason) => return ended(prompts::denied(call, &reason), None),
                Decision::Stop(reason) => {
                    return ended(prompts::denied(call, &reason), Some(reason));
                }
            }
        };
        let needs_approval = !approved && checked.needs_approval();
        let coercions = checked.coercions().to_vec();
        let recovery = match checked.skill() {
            skill if Agent::behind(skill).is_some() => Recovery::Resume,
            skill if skill.is_idempotent() => Recovery::Repeat,
            _ => Recovery::Report,
        };
        let arguments = (needs_approval || !coercions.is_empty()).then(|| checked.arguments());
        EventKind::CallChecked {
            id: asked.id,
            rewritten,
            coercions,
            arguments,
            needs_approval,
            recovery,
        }
    }

    fn check_arguments<'a>(&self, setup: &Setup, call: &'a Call) -> Result<Checked<'a>, Refusal> {
        let registry = self.agent().registry();
        let checked = if setup.has_more_skills && call.name == selection::SEARCH {
            let search = selection::search_skill(registry);
            search.map_err(|fault| refuse(call, Failure::Error, fault))?.check(&call.arguments)
        } else {
            registry.check(&call.name, &call.arguments)
        };
        checked.map_err(|error: CallError| refuse(call, error.failure(), error))
    }

    pub(super) async fn run_call(&self, setup: &Setup, call: &Call, max_bytes: usize) -> EventKind {
        let (agent, span) = (self.agent(), spans::call(self.agent(), call));
        let checked = match self.check_arguments(setup, call) {
            Ok(checked) => checked,
            Err(refusal) => return EventKind::call_ended(*refusal),
        };
        let running = checked.run(self.context().for_call(&call.id), Some(agent.0.skill_timeout));
        let result = match running.instrument(span.clone()).await {
            Ok(output) => CallResult::ok(call, output.into_parts()),
            Err(error) => CallResult::failed(call, error.failure(), error.to_string()),
        };
        let ended = self.end_call(setup, call, result, None, max_bytes).await;
        spans::end_call(&span, agent, &ended);
        ended
    }

    /// The agent that answers `call`, of the run `run`.
    ///
    /// # Errors
    /// With the call's result, if the agent cannot start.
    pub fn sub_agent(&self, run: &str, setup: &Setup, call: &Call) -> Result<SubAgent, Refusal> {
        let checked = self.check_arguments(setup, call)?;
        let fail = |message: String| refuse(call, Failure::Error, message);
        let agent = Agent::behind(checked.skill());
        let agent = agent.ok_or_else(|| fail(format!("`{}` is no longer an agent", call.name)))?;
        if run.matches('/').count() >= MAX_DEPTH {
            return Err(fail(format!("Agents may call agents only {MAX_DEPTH} deep.")));
        }
        let performer = Self::new(agent, self.context());
        let input = Agent::request_in(&checked.arguments());
        let brief = Brief {
            input,
            conversation: Conversation::new(),
            scope: Some(setup.scope.clone()),
            output: None,
        };
        let mut own = performer.setup(brief).map_err(|cause| fail(cause.to_string()))?;
        own.limits.time = checked.skill().timeout().map(micros).or(own.limits.time);
        Ok(SubAgent { performer, setup: Setup { call: Some(call.id.clone()), ..own } })
    }

    /// What to record for `call` once its sub-agent has ended or paused.
    pub async fn end_sub_agent(
        &self,
        setup: &Setup,
        call: &Call,
        ending: Ending,
        max_bytes: usize,
    ) -> EventKind {
        let Ending { outcome, answer, usage } = ending;
        let result = match answer {
            Some(answer) => CallResult::ok(call, [Part::Text(answer)]),
            None if outcome == Outcome::Paused => {
                return EventKind::CallPaused { id: call.id.clone() };
            }
            None => CallResult::failed(call, Failure::Error, prompts::no_answer(&outcome)),
        };
        self.end_call(setup, call, result, usage, max_bytes).await
    }

    async fn end_call(
        &self,
        setup: &Setup,
        call: &Call,
        mut result: CallResult,
        usage: Option<Usage>,
        max_bytes: usize,
    ) -> EventKind {
        let (mut replaced, mut stop) = (false, None);
        for hook in &self.agent().0.hooks.after {
            let arguments = self.check_arguments(setup, call).map(|checked| checked.arguments());
            let seen = CheckedCall::new(call, arguments.unwrap_or_default());
            let (given, context) = (result.clone(), self.context().for_call(&call.id));
            let decision = hooks::ask(|| hook(seen, given, context)).await;
            replaced |= decision != Decision::Allow;
            match decision {
                Decision::Allow => {}
                Decision::Change(value) => {
                    result = CallResult::ok(call, Output::from(value).into_parts())
                }
                Decision::Deny(reason) => {
                    result = prompts::withheld(call, &reason);
                    break;
                }
                Decision::Stop(reason) => {
                    (result, stop) = (prompts::withheld(call, &reason), Some(reason));
                    break;
                }
            }
        }
        result_size::fit(&mut result.parts, max_bytes);
        EventKind::CallEnded { result, replaced, stop, usage }
    }
}
