//! A model whose odds are written down, and a conversation for it to plan in.

use std::sync::Arc;

use cantus_core::{Access, Call, CallResult, Failure, Message, Part, Role, Spec, model::Request};
use serde_json::{Value, json};

use crate::{
    chat::guided::{
        exchange::{Exchange, waiting_part},
        grounding::NEUTRAL_REQUEST,
        odds::{Intent, Odds, Thresholds},
        planner::Planner,
    },
    error::Error,
};

pub(super) struct Script {
    pub(super) thresholds: Thresholds,
    pub(super) log_odds: f32,
    /// A clause of the question, with its log-odds and the skill that it is sure of.
    pub(super) clause: Option<(&'static str, f32, &'static str)>,
    /// What the model writes when it is free, as `name {arguments}`. It is `None` if it is cut off.
    pub(super) free: Option<Vec<&'static str>>,
    /// What it writes when it is held to one skill.
    pub(super) held: Vec<&'static str>,
    /// What it writes when it is shown only the clause.
    pub(super) for_clause: Vec<&'static str>,
    /// Log-probabilities, with no lead and with one. A skill that is not listed has next to none.
    pub(super) skills: Vec<(&'static str, f32)>,
    pub(super) lookups: Vec<(&'static str, f32)>,
    /// The probability of any value, for the question and for a neutral request.
    pub(super) value: [f32; 2],
    pub(super) intent: Intent,
    pub(super) condition_met: f32,
    pub(super) messages: Vec<Message>,
}

fn specs() -> Vec<Arc<Spec>> {
    let text = json!({"type": "string"});
    let skill = |name: &str, access, properties: Value, required: &[&str]| {
        let schema = json!({"type": "object", "properties": properties, "required": required});
        let mut spec = Spec::new(name, "", schema);
        (spec.access, spec.free) = (access, vec!["note".into()]);
        spec.free.retain(|name| spec.args_schema["properties"].get(name).is_some());
        Arc::new(spec)
    };
    let payment = json!({"payee_id": text, "amount": {"type": "number"}, "note": text});
    let search =
        json!({"name": text, "lang": text, "exact": {"type": "boolean", "default": false}});
    vec![
        skill("pay", Access::Effect, payment, &["payee_id", "amount"]),
        skill("find_payee", Access::ReadOnly, search, &["name"]),
        skill("history", Access::ReadOnly, json!({"payee_id": text}), &["payee_id"]),
        skill(
            "balance",
            Access::ReadOnly,
            json!({"of": {"enum": ["checking", "savings"]}}),
            &["of"],
        ),
        skill("time", Access::ReadOnly, json!({}), &[]),
        skill("send_mail", Access::Undeclared, json!({"to": text}), &["to"]),
    ]
}

fn call(text: &str) -> Call {
    let (name, arguments) = text.split_once(' ').unwrap();
    Call::new("", name, arguments)
}

impl Script {
    /// The model is sure to make the calls in `free`, and finds every effect wanted.
    pub(super) fn new(question: &str, free: &[&'static str]) -> Self {
        Self {
            thresholds: Thresholds::OWN_FORMAT,
            log_odds: 2.0,
            clause: None,
            free: Some(free.into()),
            held: Vec::new(),
            for_clause: Vec::new(),
            skills: Vec::new(),
            lookups: Vec::new(),
            value: [0.1, 0.1],
            intent: Intent { now: 0.95, on_condition: 0.0 },
            condition_met: 0.0,
            messages: vec![Message::user(question)],
        }
    }

    /// The calls as text, or else what the answer is told. It is `None` if a call was cut off.
    pub(super) fn try_plan(&mut self) -> Option<(String, Vec<Part>)> {
        let (mut request, skills) = (Request::new(self.messages.clone()), specs());
        request.skills = skills.clone().into();
        let exchanges = Exchange::split(&request.messages);
        let plan =
            Planner::new(self, &request, &skills, exchanges.last().unwrap()).plan().unwrap()?;
        let calls = plan.calls.iter().map(|call| format!("{} {}", call.name, call.arguments));
        let text = match plan.calls.is_empty() {
            true => plan.unmade().trim_end().into(),
            false => Vec::from_iter(calls).join("; "),
        };
        let waiting = waiting_part(&plan.waiting());
        Some((text, plan.calls.into_iter().map(Part::Call).chain([waiting]).collect()))
    }

    pub(super) fn plan(&mut self) -> String {
        self.try_plan().unwrap().0
    }

    /// Plans, and adds the calls to the conversation, each with `outcome` as its result.
    pub(super) fn step(&mut self, outcome: Result<&str, (Failure, &str)>) -> String {
        let (text, parts) = self.try_plan().unwrap();
        let reply = Message::new(Role::Assistant, parts);
        let result = |call| match outcome {
            Ok(text) => CallResult::ok(call, [Part::Text(text.into())]),
            Err((failure, text)) => CallResult::failed(call, failure, text),
        };
        let results = Message::new(Role::Skill, reply.calls().map(result).map(Part::Result));
        self.messages.extend([reply, results]);
        text
    }
}

impl Odds for Script {
    fn thresholds(&self) -> Thresholds {
        self.thresholds
    }

    fn call_log_odds(&mut self, request: &str) -> Result<f32, Error> {
        Ok(self.clause.filter(|it| it.0 == request).map_or(self.log_odds, |it| it.1))
    }

    fn skill_log_probs(&mut self, request: &str, lead: &str) -> Result<Vec<f32>, Error> {
        let listed = match self.clause {
            Some((clause, _, skill)) if clause == request => &vec![(skill, 0.0)],
            _ if lead.is_empty() => &self.skills,
            _ => &self.lookups,
        };
        let of = |skill: &Arc<Spec>| {
            listed.iter().find(|it| it.0 == skill.name).map_or(-30.0, |it| it.1)
        };
        Ok(specs().iter().map(of).collect())
    }

    fn write_calls(
        &mut self,
        request: &str,
        only: Option<&Spec>,
        _: &str,
    ) -> Result<Option<Vec<Call>>, Error> {
        let calls = |texts: &[&str]| Vec::from_iter(texts.iter().map(|text| call(text)));
        Ok(match only {
            Some(_) if self.clause.is_some_and(|it| it.0 == request) => {
                Some(calls(&self.for_clause))
            }
            Some(only) => {
                Some(calls(&self.held).into_iter().filter(|it| it.name == only.name).collect())
            }
            None => self.free.as_deref().map(calls),
        })
    }

    fn value_log_prob(&mut self, request: &str, _: &Call, _: &str) -> Result<f32, Error> {
        Ok(self.value[usize::from(request == NEUTRAL_REQUEST)].ln())
    }

    fn intent(&mut self, _: &Spec) -> Result<Intent, Error> {
        Ok(self.intent)
    }

    fn condition_met(&mut self) -> Result<f32, Error> {
        Ok(self.condition_met)
    }
}
