//! A case from a recorded run.

use cantus_core::{Access, Call, CallResult, Outcome, Output, Role, Run, Spec, event::EventKind};
use serde_json::Value;

use crate::{
    Case,
    canned::{Pattern, Row, Texts},
    checks::{Made, made_calls},
};

/// The loop offers these itself.
const BUILT_IN: [&str; 5] =
    ["call_skill", "read_result", "search_documents", "search_skills", "transfer_to_"];

impl Case {
    /// A case that expects the calls and the outcome of `run`, with its results canned. Earlier
    /// messages of its conversation come first. What the answer must say is left to you.
    pub fn from_run(id: impl Into<String>, run: &Run) -> Self {
        let mut case = Self::without_turns(id.into());
        let Some(EventKind::Started(setup)) = run.stream().first().map(|event| &event.kind) else {
            return case.then("");
        };
        let spec =
            |name: &str| setup.skills.iter().find(|spec| spec.name == name).map(|spec| &**spec);
        for (message, next) in
            setup.history.iter().zip(setup.history.iter().skip(1).chain([&setup.input]))
        {
            if message.role == Role::User {
                case = case.then(message.text());
            }
            for (call, result) in message.calls().zip(next.results()) {
                let made = earlier_call(call, result);
                case = case.record(&made, spec(&made.name));
            }
        }
        case = case.then(setup.input.text());
        for made in made_calls(run) {
            case = case.record(&made, spec(&made.name));
        }
        case.approves = run.stream().iter().any(|event| {
            matches!(event.kind, EventKind::Decided { decision: cantus_core::Decision::Allow, .. })
        });
        match run.outcome() {
            Outcome::Answered | Outcome::Failed(_) | Outcome::Unfinished | Outcome::Cancelled => {
                case
            }
            outcome => case.outcome(outcome),
        }
    }

    fn record(mut self, made: &Made<'_>, spec: Option<&Spec>) -> Self {
        let is_built_in = BUILT_IN.iter().any(|name| made.name.starts_with(name));
        if !is_built_in {
            self.add_canned_result(made, spec);
        }
        if made.has_run() { self.calls(&made.name, bound_arguments(made, spec)) } else { self }
    }

    /// A call that did not run, such as a denied one, is canned too, or the case might really run it.
    fn add_canned_result(&mut self, made: &Made<'_>, spec: Option<&Spec>) {
        let skill = self.canned_skill(&made.name);
        if let Some(spec) = spec {
            (skill.description, skill.parameters) =
                (spec.description.clone(), Some(spec.args_schema.clone()));
            skill.effect = spec.access == Access::Effect;
            skill.free = Texts::Many(spec.free.clone());
        }
        let Some(result) = made.result.filter(|_| made.has_run()) else { return };
        let when = Pattern::of(&bound_arguments(made, spec));
        // The first row that fits wins, so this goes before any broader one.
        let broader =
            skill.rows.iter().position(|it| it.when != when && it.when.fits(&made.arguments));
        let row = match result.failure {
            Some(_) => Row { when, then: Value::Null, error: Some(result.text()) },
            None => {
                Row { when, then: Output::from(result.parts.clone()).into_value(), error: None }
            }
        };
        skill.rows.insert(broader.unwrap_or(skill.rows.len()), row);
    }
}

/// A history has a call as the model wrote it, which may be through `call_skill`.
fn earlier_call<'a>(call: &Call, result: &'a CallResult) -> Made<'a> {
    let written: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let (name, arguments) = match written["name"].as_str().filter(|_| call.name == "call_skill") {
        Some(name) => (name.to_owned(), written["arguments"].clone()),
        None => (call.name.clone(), written),
    };
    Made { name, arguments, result: Some(result) }
}

/// What the model words itself may be worded otherwise next time.
fn bound_arguments(made: &Made<'_>, spec: Option<&Spec>) -> Value {
    let fields = made.arguments.as_object().into_iter().flatten();
    let bound = fields.filter(|(name, _)| spec.is_none_or(|spec| !spec.free.contains(name)));
    bound.map(|(name, value)| (name.clone(), value.clone())).collect()
}
