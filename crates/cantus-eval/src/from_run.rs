//! A case from a recorded run.

use cantus_core::{Access, Outcome, Output, Role, Run, Spec, event::EventKind};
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
                let arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
                let made = Made { name: call.name.clone(), arguments, result: Some(result) };
                if made.has_run() {
                    case = case.record(&made, spec(&made.name));
                }
            }
        }
        case = case.then(setup.input.text());
        for made in made_calls(run).into_iter().filter(Made::has_run) {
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
        self.add_canned_result(made, spec);
        self.calls(&made.name, bound_arguments(made, spec))
    }

    fn add_canned_result(&mut self, made: &Made<'_>, spec: Option<&Spec>) {
        let is_built_in = BUILT_IN.iter().any(|name| made.name.starts_with(name));
        let Some(result) = made.result.filter(|_| !is_built_in) else { return };
        let skill = self.canned_skill(&made.name);
        if let Some(spec) = spec {
            (skill.description, skill.parameters) =
                (spec.description.clone(), Some(spec.args_schema.clone()));
            skill.effect = spec.access == Access::Effect;
            skill.free = Texts::Many(spec.free.clone());
        }
        let when = Pattern::of(&bound_arguments(made, spec));
        skill.rows.push(match result.failure {
            Some(_) => Row { when, then: Value::Null, error: Some(result.text()) },
            None => {
                Row { when, then: Output::from(result.parts.clone()).into_value(), error: None }
            }
        });
    }
}

/// What the model words itself may be worded otherwise next time.
fn bound_arguments(made: &Made<'_>, spec: Option<&Spec>) -> Value {
    let fields = made.arguments.as_object().into_iter().flatten();
    let bound = fields.filter(|(name, _)| spec.is_none_or(|spec| !spec.free.contains(name)));
    bound.map(|(name, value)| (name.clone(), value.clone())).collect()
}
