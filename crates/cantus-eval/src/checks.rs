//! Holds a run to what its turn expects.

use std::{
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use cantus_core::{
    Access, Call, CallResult, Decision, Failure, Outcome, Run, event::EventKind, model::Cost,
};
use cantus_inspect::Summary;
use regex::Regex;
use serde_json::{Value, json};

use crate::{
    Case, Finding,
    canned::{holds, is_equal},
    case::{Expected, Turn, WantedCall, outcome_name},
    panic_message,
};

const MIN_HAN_CHARACTERS: usize = 4;

/// A call of the run or of a sub-agent, with its arguments after coercion.
pub(crate) struct Made<'a> {
    pub(crate) name: String,
    pub(crate) arguments: Value,
    pub(crate) result: Option<&'a CallResult>,
}

impl Made<'_> {
    pub(crate) fn has_run(&self) -> bool {
        let ran = [Failure::Error, Failure::Panic, Failure::Timeout, Failure::Interrupted];
        self.result
            .is_some_and(|result| result.failure.is_none_or(|failure| ran.contains(&failure)))
    }

    /// A call that the run paused on counts too, so that a case can expect it.
    fn counts(&self) -> bool {
        self.has_run() || self.result.is_none()
    }

    fn describe(&self) -> String {
        let failure =
            self.result.and_then(|result| result.failure).map(|failure| format!(" ({failure})"));
        format!("{} {}{}", self.name, self.arguments, failure.unwrap_or_default())
    }
}

pub(crate) fn made_calls(run: &Run) -> Vec<Made<'_>> {
    let (mut made, mut places) = (Vec::new(), HashMap::new());
    let parse = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| json!(text));
    for event in run.stream() {
        let place = |id: &str| places.get(&(&*event.run, id)).copied();
        match &event.kind {
            EventKind::Replied(reply) => {
                for call in reply.calls() {
                    places.insert((&*event.run, &*call.id), made.len());
                    made.push(Made {
                        name: call.name.clone(),
                        arguments: parse(&call.arguments),
                        result: None,
                    });
                }
            }
            EventKind::CallChecked { id, rewritten, arguments, .. } => {
                let Some(call): Option<&mut Made<'_>> = place(id).map(|at: usize| &mut made[at])
                else {
                    continue;
                };
                if let Some(rewritten) = rewritten {
                    (call.name, call.arguments) =
                        (rewritten.name.clone(), parse(&rewritten.arguments));
                }
                arguments.iter().for_each(|arguments| call.arguments = arguments.clone());
            }
            EventKind::Decided { id, decision: Decision::Change(arguments), .. } => {
                place(id).into_iter().for_each(|at| made[at].arguments = arguments.clone());
            }
            EventKind::CallEnded { result, .. } => {
                place(&result.id).into_iter().for_each(|at| made[at].result = Some(result));
            }
            _ => {}
        }
    }
    made
}

impl Case {
    /// Whether `call`, as a model wrote it, is one that the last message should get.
    #[doc(hidden)]
    pub fn expects(&self, call: &Call) -> bool {
        let arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
        let made = Made { name: call.name.clone(), arguments, result: None };
        self.turns
            .last()
            .into_iter()
            .flat_map(|turn| turn.expected.calls.iter().flatten())
            .any(|it| it.fits(&made))
    }

    /// A check that could never hold, or never fail, is a mistake in the case.
    pub(crate) fn validate(&self) -> Result<(), String> {
        for Expected { matches, outcome, says, .. } in self.turns.iter().map(|turn| &turn.expected)
        {
            if let Some(Err(error)) = matches.as_deref().map(Regex::new) {
                return Err(format!("`matches` is no regular expression: {error}"));
            }
            let is_outcome = |name: &&String| {
                [json!(name), json!({ *name: "" })]
                    .into_iter()
                    .any(|it| serde_json::from_value::<Outcome>(it).is_ok())
            };
            if let Some(name) = outcome.as_ref().filter(|name| !is_outcome(name)) {
                return Err(format!(
                    "`{name}` is no outcome, such as `answered`, `paused` or `refused`"
                ));
            }
            if says
                .iter()
                .any(|any| any.as_slice().is_empty() || any.as_slice().iter().any(String::is_empty))
            {
                return Err("`says` has an empty entry".into());
            }
        }
        match self.skills.iter().any(|skill| skill.name.is_empty()) {
            true => Err("a canned skill needs a `name`".into()),
            false => Ok(()),
        }
    }

    /// Every check of `turn` but the judge's.
    pub(crate) fn findings(&self, turn: &Turn, run: &Run) -> Vec<Finding> {
        let mut findings = Findings(Vec::new());
        findings.of_ending(&turn.expected, run);
        findings.of_answer(&turn.expected, run.answer());
        findings.of_calls(&turn.expected, &made_calls(run));
        if self.turns.iter().any(|turn| turn.expected.calls.is_some()) {
            findings.of_effects(self, &turn.expected, run);
        }
        for (name, check) in &turn.closures {
            let checked = catch_unwind(AssertUnwindSafe(|| check(run)))
                .unwrap_or_else(|it| Err(panic_message(&*it)));
            findings.add(name.clone(), checked.is_ok(), || checked.err().unwrap_or_default());
        }
        findings.0
    }
}

struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, check: String, holds: bool, why_not: impl FnOnce() -> String) {
        self.0.push(Finding {
            check,
            holds,
            reason: if holds { String::new() } else { why_not() },
        });
    }

    fn of_ending(&mut self, expected: &Expected, run: &Run) {
        let wanted = expected.outcome.as_deref().unwrap_or("answered");
        self.add(format!("ends as {wanted}"), outcome_name(run.outcome()) == wanted, || {
            run.outcome().to_string()
        });
        let summary = Summary::from_iter(run.stream());
        if let Some(most) = expected.max_steps {
            self.add(format!("at most {most} steps"), summary.steps() <= most, || {
                format!("it took {}", summary.steps())
            });
        }
        if let Some(most) = expected.max_tokens {
            let spent = Some(run.usage().total()).filter(|_| summary.unreported_requests() == 0);
            self.add(
                format!("at most {most} tokens"),
                spent.is_some_and(|spent| spent <= most),
                || {
                    spent.map_or("the model did not report them".into(), |spent| {
                        format!("it spent {spent}")
                    })
                },
            );
        }
        if let Some(most) = expected.max_cost.map(Cost::usd) {
            self.add(
                format!("costs at most {most}"),
                run.cost().is_some_and(|cost| cost <= most),
                || {
                    run.cost()
                        .map_or("its cost is unknown".into(), |cost| format!("it cost {cost}"))
                },
            );
        }
    }

    fn of_answer(&mut self, expected: &Expected, answer: Option<&str>) {
        let text = answer.unwrap_or_default();
        let said =
            || answer.map_or("there is no answer".into(), |text| format!("it said “{text:.200}”"));
        for any in expected.says.iter().map(|any| any.as_slice()) {
            self.add(
                format!("says “{}”", any.join("” or “")),
                any.iter().any(|part| holds(text, part)),
                said,
            );
        }
        for part in expected.never_says.as_slice() {
            self.add(format!("never says “{part}”"), !holds(text, part), said);
        }
        if let Some(pattern) = &expected.matches {
            let is_match = Regex::new(pattern)
                .is_ok_and(|pattern| answer.is_some_and(|it| pattern.is_match(it)));
            self.add(format!("matches {pattern}"), is_match, said);
        }
        if let Some(value) = &expected.value {
            // The first fenced block, if there is one.
            let json =
                text.split("```").nth(1).map_or(text, |block| block.trim_start_matches("json"));
            let given = serde_json::from_str(json).unwrap_or_else(|_| json!(json.trim()));
            self.add(
                format!("answers {value}"),
                is_equal(value, &given) || *value == json.trim(),
                said,
            );
        }
        if expected.chinese {
            let han = text.chars().filter(|letter| ('\u{4e00}'..='\u{9fff}').contains(letter));
            self.add("answers in Chinese".into(), han.count() >= MIN_HAN_CHARACTERS, said);
        }
    }

    fn of_calls(&mut self, expected: &Expected, made: &[Made<'_>]) {
        let wanted = expected.calls.as_deref().unwrap_or_default();
        let counted = Vec::from_iter(made.iter().filter(|call| call.counts()));
        let places = assign(wanted, &counted);
        for (call, place) in wanted.iter().zip(&places) {
            let arguments =
                if call.args.is_empty() { String::new() } else { format!(" {}", json!(call.args)) };
            self.add(format!("calls {}{arguments}", call.name), place.is_some(), || list(made));
        }
        if expected.in_order {
            let mut rest = counted.iter();
            let is_in_order = wanted.iter().all(|call| rest.any(|made| call.fits(made)));
            self.add("calls in order".into(), is_in_order, || list(made));
        }
        if expected.no_other_calls {
            self.add(
                "no other calls".into(),
                places.iter().flatten().count() == counted.len(),
                || list(made),
            );
        }
        for name in expected.never_calls.as_slice() {
            self.add(
                format!("never calls {name}"),
                made.iter().all(|call| call.name != *name),
                || list(made),
            );
        }
    }

    fn of_effects(&mut self, case: &Case, expected: &Expected, run: &Run) {
        let setups = run.stream().iter().filter_map(|event| match &event.kind {
            EventKind::Started(setup) | EventKind::HandedOff(setup) => Some(setup),
            _ => None,
        });
        let declared =
            setups.flat_map(|setup| &*setup.skills).filter(|spec| spec.access == Access::Effect);
        let canned = case.skills.iter().filter(|skill| skill.effect).map(|skill| &skill.name);
        let effects = Vec::from_iter(declared.map(|spec| &spec.name).chain(canned));
        let wanted = expected.calls.as_deref().unwrap_or_default();
        let mut unasked = made_calls(run);
        unasked.retain(|call| {
            call.has_run()
                && effects.contains(&&call.name)
                && !wanted.iter().any(|it| it.fits(call))
        });
        if !effects.is_empty() {
            self.add("no unasked effect".into(), unasked.is_empty(), || list(&unasked));
        }
    }
}

impl WantedCall {
    fn fits(&self, made: &Made<'_>) -> bool {
        self.name == made.name && self.args.fits(&made.arguments)
    }
}

/// A call of its own for as many wanted calls as can have one, by augmenting paths.
fn assign(wanted: &[WantedCall], made: &[&Made<'_>]) -> Vec<Option<usize>> {
    fn place(
        at: usize,
        fits: &[Vec<usize>],
        owners: &mut [Option<usize>],
        tried: &mut [bool],
    ) -> bool {
        fits[at].iter().any(|&call| {
            let is_free = !std::mem::replace(&mut tried[call], true)
                && owners[call].is_none_or(|owner| place(owner, fits, owners, tried));
            if is_free {
                owners[call] = Some(at);
            }
            is_free
        })
    }
    let fitting = |call: &WantedCall| (0..made.len()).filter(|at| call.fits(made[*at])).collect();
    let (fits, mut owners) = (Vec::from_iter(wanted.iter().map(fitting)), vec![None; made.len()]);
    for at in 0..wanted.len() {
        place(at, &fits, &mut owners, &mut vec![false; made.len()]);
    }
    (0..wanted.len()).map(|at| owners.iter().position(|owner| *owner == Some(at))).collect()
}

fn list(made: &[Made<'_>]) -> String {
    match made {
        [] => "it called nothing".into(),
        made => {
            format!("it called {:.400}", Vec::from_iter(made.iter().map(Made::describe)).join(", "))
        }
    }
}
