//! The work on one call: checking it, running it, and handing it to a sub-agent.

use std::sync::Arc;

use serde_json::Value;
use tracing::Instrument;

use super::{
    Performer,
    result_size::{self, Bounds, Fitted},
    sources::Untraced,
    spans,
};
use crate::{
    Call, CallError, CallResult, Checked, Context, Failure, Output, Part, Registry, builtin,
    config::SubAgent,
    event::{CheckedCall, Decision, EventKind, Outcome, Recovery, Setup, micros},
    hooks::Hook,
    json::{MAX_STORED_DEPTH, json_text, json_value, nests_within},
    knowledge::{self, block},
    machine::prompts,
    model::Usage,
    scheduler::{Ending, NewRun, Overrides, RunInput},
    selection,
    skill::Deferral,
    trust::Evidence,
};

/// How deep agents may call agents.
pub(crate) const MAX_DEPTH: usize = 8;

/// Longer arguments are not recorded a second time, as coerced, unless they need approval.
const MAX_COERCED_BYTES: usize = 64 << 10;

/// The result of a call that cannot run.
pub(super) type Refusal = Box<CallResult>;

/// A hook's decision to stop the run before a call.
struct Stop {
    reason: String,
    is_by_policy: bool,
}

pub(super) fn refuse(call: &Call, failure: Failure, message: impl ToString) -> Refusal {
    Box::new(CallResult::failed(call, failure, message.to_string()))
}

impl Performer {
    pub(super) async fn check_call(
        &self,
        setup: &Setup,
        asked: &Call,
        approved: bool,
        evidence: Evidence,
    ) -> EventKind {
        let (result, stop) = match self.try_check_call(setup, asked, approved, evidence).await {
            Ok(checked) => return checked,
            Err(refusal) => refusal,
        };
        let bounds = Bounds { keep_bytes: 0, ..self.bounds(setup, setup.limits.result_bytes) };
        let Fitted { parts, cut_from, kept } = result_size::fit(result.parts, bounds).await;
        let result = CallResult { parts, ..*result };
        EventKind::CallEnded {
            result,
            replaced: false,
            stops_callers: stop.as_ref().is_some_and(|stop| stop.is_by_policy),
            stop: stop.map(|stop| stop.reason),
            usage: None,
            cut_from,
            kept,
        }
    }

    async fn try_check_call(
        &self,
        setup: &Setup,
        asked: &Call,
        approved: bool,
        evidence: Evidence,
    ) -> Result<EventKind, (Refusal, Option<Stop>)> {
        let mut direct = None;
        if setup.has_more_skills && asked.name == selection::CALL {
            let unusable = |fault| (refuse(asked, Failure::Arguments, fault), None);
            direct = Some(Box::pin(selection::direct(asked.clone())).await.map_err(unusable)?);
        }
        let mut rewritten = direct.clone();
        if self.hooks_before().next().is_some() {
            let changed = Box::pin(self.rewrite(setup, direct.as_ref().unwrap_or(asked))).await?;
            rewritten = changed.or(rewritten);
        }
        let call = rewritten.as_ref().unwrap_or(asked);
        let is_short = call.arguments.len() <= MAX_COERCED_BYTES;
        // The machine gives the result of `read_result`, and needs its arguments for that.
        let is_read = call.name == builtin::READ_RESULT && builtin::is_in_use(setup, &call.name);
        let (id, recorded) = (asked.id.clone(), rewritten.clone());
        let read = move |checked: Checked<'_>| {
            let skill = checked.skill();
            let after_untrusted = !approved && evidence.distrusts(skill.spec());
            let needs_approval = after_untrusted || !approved && checked.needs_approval();
            let is_shown = needs_approval || is_read || is_short && !checked.coercions().is_empty();
            let event = EventKind::CallChecked {
                id,
                rewritten: recorded,
                coercions: checked.coercions().to_vec(),
                arguments: is_shown.then(|| checked.arguments()),
                needs_approval,
                after_untrusted,
                sources: Vec::new(),
                recovery: match SubAgent::behind(skill) {
                    Some(_) => Recovery::Resume,
                    None if skill.is_idempotent() => Recovery::Repeat,
                    None => Recovery::Report,
                },
                sequential: skill.is_sequential(),
                polling: skill.is_polling(),
            };
            (event, if approved { None } else { Untraced::of(&checked, evidence) })
        };
        let refused = |refusal| (refusal, None);
        let (mut event, untraced) = self.check(setup, call, read).await.map_err(refused)?;
        if let (EventKind::CallChecked { sources, .. }, Some(untraced)) = (&mut event, untraced) {
            let written = direct.as_ref().unwrap_or(asked);
            let traced = Box::pin(self.trace_arguments(setup, [written, call], untraced));
            *sources = traced.await.map_err(refused)?;
        }
        Ok(event)
    }

    pub(super) fn hooks_before(&self) -> impl Iterator<Item = &Hook<CheckedCall>> {
        self.agent().hooks.before.iter().chain(self.policies())
    }

    /// What runs in place of `asked`, if the hooks change it.
    async fn rewrite(
        &self,
        setup: &Setup,
        asked: &Call,
    ) -> Result<Option<Call>, (Refusal, Option<Stop>)> {
        let mut rewritten = None;
        for (index, hook) in Vec::from_iter(self.hooks_before().enumerate()) {
            let call = rewritten.as_ref().unwrap_or(asked);
            let arguments = self.arguments(setup, call).await.map_err(|refusal| (refusal, None))?;
            let (seen, context) =
                (CheckedCall::new(call, arguments), self.context().for_call(&call.id));
            let denied = |reason: &str| Box::new(prompts::denied(call, reason));
            match hook.ask(seen, context).await {
                Decision::Allow => {}
                Decision::Change(arguments) => {
                    rewritten = Some(Call::new(&call.id, &call.name, json_text(&arguments)));
                }
                Decision::Deny(reason) => return Err((denied(&reason), None)),
                Decision::Stop(reason) => {
                    let is_by_policy = index >= self.agent().hooks.before.len();
                    return Err((denied(&reason), Some(Stop { reason, is_by_policy })));
                }
            }
        }
        Ok(rewritten)
    }

    /// Checks the arguments of `call`, and gives what `read` makes of them.
    pub(super) async fn check<T: Send + 'static>(
        &self,
        setup: &Setup,
        call: &Call,
        read: impl FnOnce(Checked<'_>) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let registry = self
            .registry_with(setup, &call.name)
            .map_err(|fault| refuse(call, Failure::Error, fault))?;
        let checked = registry.check_then(&call.name, &call.arguments, read).await;
        checked.map_err(|error: CallError| refuse(call, error.failure(), error))
    }

    /// Where the skill `name` is, if the run has one of that name.
    fn registry_with(&self, setup: &Setup, name: &str) -> Result<Registry, String> {
        let own = self.registry(&setup.choices);
        let built_in = match name {
            _ if setup.handoffs.offers(name) => {
                self.transfers(&setup.choices).find(|skill| skill.name() == name).cloned()
            }
            knowledge::SEARCH => self.knowledge_skill(&setup.choices),
            _ if !builtin::is_in_use(setup, name) => None,
            selection::SEARCH => Some(self.agent().selector.search_skill(own.clone())?),
            builtin::READ_RESULT => Some(builtin::read_result()),
            _ => None,
        };
        Ok(built_in.map_or(own, Registry::of))
    }

    async fn arguments(&self, setup: &Setup, call: &Call) -> Result<Value, Refusal> {
        Box::pin(self.check(setup, call, |checked| checked.arguments())).await
    }

    /// `call`, with arguments that give its skill exactly what was `approved`, whatever the
    /// skill's defaults have become since.
    async fn bind(
        &self,
        setup: &Setup,
        call: &Call,
        approved: Arc<str>,
    ) -> Result<Arc<Call>, Refusal> {
        let shown = approved.clone();
        let as_sent =
            self.check(setup, call, move |checked| checked.with_defaults_from(&json_value(&shown)));
        let (as_sent, refusal) = match as_sent.await {
            Ok(arguments) => (arguments, Box::new(prompts::approval_outdated(call))),
            Err(refusal) => (None, refusal),
        };
        let as_shown = std::iter::once_with(|| approved.to_string());
        for arguments in as_sent.into_iter().chain(as_shown) {
            let (bound, shown) = (Call::new(&call.id, &call.name, arguments), approved.clone());
            let is_same =
                self.check(setup, &bound, move |checked| checked.arguments() == json_value(&shown));
            if is_same.await.unwrap_or(false) {
                return Ok(bound.into());
            }
        }
        Err(refusal)
    }

    pub(super) async fn run_call(
        &self,
        setup: &Setup,
        mut call: Arc<Call>,
        approved: Option<Arc<str>>,
        context: Context,
        max_bytes: usize,
    ) -> Result<EventKind, Refusal> {
        if let Some(approved) = approved {
            call = Box::pin(self.bind(setup, &call, approved)).await?;
        }
        if let Some(stand_in) = self.context().stand_in()
            && let Some(result) = stand_in.result(&call, &self.arguments(setup, &call).await?)
        {
            let result = CallResult { id: call.id.clone(), name: call.name.clone(), ..result };
            return Ok(Box::pin(self.end_call(setup, &call, result, None, max_bytes)).await);
        }
        let (agent, span) = (self.agent(), spans::call(self.agent(), &call));
        let timeout = Some(agent.skill_timeout);
        let start = move |checked: Checked<'_>| Box::pin(checked.run_or_defer(context, timeout));
        let running = self.check(setup, &call, start).await?;
        let result = match running.instrument(span.clone()).await {
            Ok(mut output) => match output.take_deferred() {
                Some(deferral) => return Box::pin(self.defer(setup, &call, deferral)).await,
                None => CallResult::ok(&call, result_size::parts_of(output).await),
            },
            Err(error) => CallResult::failed(&call, error.failure(), error.to_string()),
        };
        let ended = self.end_call(setup, &call, result, None, max_bytes).await;
        spans::end_call(&span, agent, &ended);
        Ok(ended)
    }

    async fn defer(
        &self,
        setup: &Setup,
        call: &Call,
        Deferral { details, is_question }: Deferral,
    ) -> Result<EventKind, Refusal> {
        let details = match nests_within(&details, MAX_STORED_DEPTH) {
            true => details,
            false => json_text(&details).into(),
        };
        Ok(EventKind::CallDeferred {
            id: call.id.clone(),
            arguments: self.arguments(setup, call).await?,
            details,
            is_question,
        })
    }

    /// The first event of the sub-agent that answers `call`, of the run `run`.
    pub(super) async fn delegate(
        &self,
        run: &str,
        setup: &Setup,
        mut call: Arc<Call>,
        approved: Option<Arc<str>>,
    ) -> Result<EventKind, Refusal> {
        if let Some(approved) = approved {
            call = self.bind(setup, &call, approved).await?;
        }
        let read = |checked: Checked<'_>| (checked.skill().clone(), checked.arguments());
        let (skill, arguments) = self.check(setup, &call, read).await?;
        let fail = |message: String| refuse(&call, Failure::Error, message);
        let agent = SubAgent::behind(&skill);
        let agent = agent.ok_or_else(|| fail(format!("`{}` is no longer an agent", call.name)))?;
        if run.matches('/').count() >= MAX_DEPTH {
            return Err(fail(format!("Agents may call agents only {MAX_DEPTH} deep.")));
        }
        let input = RunInput {
            scope: Some(setup.scope.clone()),
            ..RunInput::new(agent.request(&arguments))
        };
        let new_run = NewRun { input, overrides: Overrides::default() };
        let own = self.calling(agent).begin(new_run).await;
        let mut own = own.map_err(|cause| fail(cause.to_string()))?;
        own.limits.time = skill.timeout().map(micros).or(own.limits.time);
        Ok(EventKind::Started(Arc::new(Setup { call: Some(call.id.clone()), ..own })))
    }

    /// What to record for `call` once its sub-agent has ended or paused.
    pub(super) async fn conclude(
        &self,
        setup: &Setup,
        call: &Call,
        Ending { outcome, answer, usage }: Ending,
        max_bytes: usize,
    ) -> EventKind {
        let result = match answer {
            Some(answer) => {
                let skill = self.agent().registry().get(&call.name);
                match skill.as_ref().and_then(SubAgent::behind).map(|agent| agent.result(&answer)) {
                    Some(Ok(output)) => CallResult::ok(call, output.into_parts()),
                    Some(Err(error)) => CallResult::failed(call, Failure::Error, error),
                    None => CallResult::ok(call, [Part::Text(answer)]),
                }
            }
            None if outcome == Outcome::Paused => {
                return EventKind::CallPaused { id: call.id.clone() };
            }
            None => CallResult::failed(call, Failure::Error, prompts::no_answer(&outcome)),
        };
        self.end_call(setup, call, result, usage, max_bytes).await
    }

    pub(super) async fn end_call(
        &self,
        setup: &Setup,
        call: &Call,
        mut result: CallResult,
        usage: Option<Usage>,
        max_bytes: usize,
    ) -> EventKind {
        let has_untrusted_passages = call.name == knowledge::SEARCH
            && block::read(&result.text()).iter().any(|passage| passage.untrusted);
        let (replaced, stop) = match self.agent().hooks.sees_results() {
            true => Box::pin(self.ask_hooks_after(setup, call, &mut result)).await,
            false => (false, None),
        };
        // A skill that has gone since it was called may have been untrusted.
        let skill = self.registry_with(setup, &call.name).ok().and_then(|it| it.get(&call.name));
        result.untrusted = result.is_from_skill()
            && (has_untrusted_passages || skill.is_none_or(|it| it.is_untrusted()));
        let Fitted { parts, cut_from, kept } =
            result_size::fit(result.parts, self.bounds(setup, max_bytes)).await;
        EventKind::CallEnded {
            result: CallResult { parts, ..result },
            replaced,
            stop,
            stops_callers: false,
            usage,
            cut_from,
            kept,
        }
    }

    /// Tells whether the hooks replaced `result`, and the reason of the one that stops the run.
    async fn ask_hooks_after(
        &self,
        setup: &Setup,
        call: &Call,
        result: &mut CallResult,
    ) -> (bool, Option<String>) {
        let (hooks, mut replaced) = (&self.agent().hooks, false);
        let checks = hooks
            .results
            .iter()
            .filter(|(skill, _)| *skill == call.name && result.failure.is_none());
        let asked = Vec::from_iter(checks.map(|(_, check)| check).chain(&hooks.after));
        if asked.is_empty() {
            return (false, None);
        }
        let seen = CheckedCall::new(call, self.arguments(setup, call).await.unwrap_or_default());
        let copies = std::iter::repeat_n(seen, asked.len());
        for (hook, seen) in asked.into_iter().zip(copies) {
            match hook.ask((seen, result.clone()), self.context().for_call(&call.id)).await {
                Decision::Allow => {}
                Decision::Change(value) => {
                    *result = CallResult::ok(call, Output::from(value).into_parts());
                    replaced = true;
                }
                Decision::Deny(reason) => {
                    *result = prompts::withheld(call, &reason);
                    return (true, None);
                }
                Decision::Stop(reason) => {
                    *result = prompts::withheld(call, &reason);
                    return (true, Some(reason));
                }
            }
        }
        (replaced, None)
    }

    fn bounds(&self, setup: &Setup, text_bytes: usize) -> Bounds {
        let file_bytes = self.agent().max_image_bytes;
        Bounds { cut: self.cut, text_bytes, file_bytes, keep_bytes: setup.keep_bytes }
    }
}
