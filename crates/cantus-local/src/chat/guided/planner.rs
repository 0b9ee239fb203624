//! Decides whether a turn calls skills, and which.

use std::sync::Arc;

use cantus_core::{Call, Failure, Part, Spec, model::Request};
use serde::Deserialize;
use serde_json::Value;

use super::{
    caller::Caller,
    clauses,
    evidence::Evidence,
    exchange::{Exchange, arguments, is_same},
};
use crate::{chat::Chat, engine::Session, error::Error};

/// The log-odds that a call needs when it quotes the request. The model would start a call for
/// nearly anything, small talk included, so even odds would tell nothing apart.
const QUOTING_ODDS: f32 = 2.0;
/// The log-odds that a call needs when it does not.
const UNQUOTING_ODDS: f32 = 3.0;
/// With this chance for the request alone, a skill is chosen whatever came before.
const SURE: f32 = 0.9;
/// The most calls that one question leads to.
const MAX_CALLS: usize = 12;
/// The most calls to a skill that keeps failing.
const MAX_TRIES: usize = 3;

/// The calls to make now, which are none when it is time to answer, or `None` if they were cut off.
pub(super) fn next_calls(
    chat: &Chat,
    session: &mut Session,
    request: &Request,
    exchanges: &[Exchange],
) -> Result<Option<Vec<Call>>, Error> {
    let (current, earlier) = exchanges.split_last().expect("there is always an exchange");
    if request.skills.is_empty() || current.calls.len() >= MAX_CALLS {
        return Ok(Some(Vec::new()));
    }
    let found = found_skills(current);
    let skills = found.as_deref().unwrap_or(&request.skills);
    let mut notes: String = earlier.iter().map(Exchange::transcript).collect();
    notes += &current.recalled;
    notes += &if found.is_some() { String::new() } else { current.results() };
    let mut planner = Planner {
        caller: Caller::new(chat, session, &request.system, skills),
        evidence: Evidence::new(&format!("{}\n{notes}{}", request.system, current.question)),
        current,
        notes,
    };
    if current.calls.is_empty() || found.is_some() {
        return planner.first_calls();
    }
    planner.next_call().map(|call| Some(Vec::from_iter(call)))
}

/// The skills that the last call listed, if it was the agent's search among many skills.
fn found_skills(current: &Exchange) -> Option<Vec<Arc<Spec>>> {
    let (_, result) = current.calls.last().filter(|(call, _)| call.name == "search_skills")?;
    let [Part::Json(found)] = &result.parts[..] else { return None };
    Vec::deserialize(found).ok().filter(|found| !found.is_empty())
}

struct Planner<'a, 's> {
    caller: Caller<'a, 's>,
    current: &'a Exchange<'a>,
    /// What the conversation has made known, besides the question.
    notes: String,
    /// All that an argument may come from.
    evidence: Evidence,
}

impl Planner<'_, '_> {
    fn first_calls(&mut self) -> Result<Option<Vec<Call>>, Error> {
        let question = &self.current.question;
        let leaning = self.caller.leaning(question)?;
        if leaning.odds < QUOTING_ODDS {
            return Ok(Some(Vec::new()));
        }
        let favourite = leaning.favourite();
        let first =
            if leaning.chances[favourite] > SURE { &format!("call_{favourite}") } else { "call" };
        let layout = format!(r#""[" {first} (", " call){{0,{}}} "]""#, MAX_CALLS - 1);
        let Some(written) = self.caller.write(&self.notes, question, &layout)? else {
            return Ok(None);
        };

        let quotes =
            |call, evidence: &Evidence| arguments(call).values().any(|v| evidence.shows(v));
        if leaning.odds < UNQUOTING_ODDS && !quotes(&written[0], &Evidence::new(question)) {
            return Ok(Some(Vec::new()));
        }
        let mut calls: Vec<Call> = Vec::new();
        for mut call in written {
            // A later call to another skill that quotes nothing waits for the first one's result.
            if calls.first().is_none_or(|first| first.name == call.name) || self.is_grounded(&call)
            {
                self.caller.prune(&mut call, question, &self.evidence)?;
                if !calls.iter().any(|earlier| is_same(earlier, &call)) {
                    calls.push(call);
                }
            }
        }
        Ok(Some(calls))
    }

    /// A further call, now that there are results.
    fn next_call(&mut self) -> Result<Option<Call>, Error> {
        let (current, skills) = (self.current, self.caller.skills);
        let question = &current.question;
        let outcomes = |skill: usize| {
            let calls =
                current.calls.iter().filter(move |(call, _)| call.name == skills[skill].name);
            calls.map(|(_, result)| result.failure)
        };
        let is_untried = |skill| outcomes(skill).next().is_none();
        let can_mend = |failure| matches!(failure, Some(Failure::Arguments | Failure::Error));

        // An error may say which skill to use first, and a call that failed may be mended.
        let errors = current.calls.iter().filter(|(_, result)| can_mend(result.failure));
        let errors: String = errors.map(|(_, result)| result.text()).collect();
        let names = || errors.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        let advised = (0..skills.len()).filter(|&skill| {
            // A name that is a plain word may be there by chance.
            let name = &skills[skill].name;
            is_untried(skill) && name.contains(['_', '-']) && names().any(|word| word == name)
        });
        let failing = (0..skills.len()).filter(|&skill| {
            (1..MAX_TRIES).contains(&outcomes(skill).count()) && outcomes(skill).all(can_mend)
        });
        for skill in advised.chain(failing) {
            let notes = if is_untried(skill) { "" } else { &self.notes.clone() };
            if let Some(call) = self.try_call(skill, notes, question)? {
                return Ok(Some(call));
            }
        }
        if !(0..skills.len()).any(is_untried) {
            return Ok(None);
        }

        // The model often serves one part of a request, and the others when it sees them alone.
        let sent: Vec<_> =
            current.calls.iter().flat_map(|(call, _)| arguments(call).into_values()).collect();
        let clauses =
            clauses::split(question, &sent.iter().filter_map(Value::as_str).collect::<Vec<_>>());
        let notes = self.notes.clone();
        for clause in clauses {
            let leaning = self.caller.leaning(clause)?;
            let skill = leaning.favourite();
            if leaning.odds > UNQUOTING_ODDS
                && is_untried(skill)
                && let Some(call) = self.try_call(skill, &notes, clause)?
            {
                return Ok(Some(call));
            }
        }
        Ok(None)
    }

    /// A call to `skill` for `request`, if the model writes one that is new and not made up.
    fn try_call(
        &mut self,
        skill: usize,
        notes: &str,
        request: &str,
    ) -> Result<Option<Call>, Error> {
        let written = self.caller.write(notes, request, &format!(r#""[" call_{skill} "]""#))?;
        let call = written.into_iter().flatten().find(|call| self.is_grounded(call));
        let Some(mut call) = call else { return Ok(None) };
        self.caller.prune(&mut call, request, &self.evidence)?;
        Ok(Some(call).filter(|call| !self.current.has_called(call)))
    }

    fn is_grounded(&self, call: &Call) -> bool {
        let values = self.caller.required_values(call);
        values.is_empty() || values.iter().any(|value| self.evidence.shows(value))
    }
}
