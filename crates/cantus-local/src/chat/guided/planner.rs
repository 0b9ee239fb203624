//! Decides whether a turn calls skills, and which.
//!
//! It works backwards from the calls that the model wants to make. One that cannot run yet is held,
//! a lookup is made for what it lacks, and it is written again once the result is there.

use std::sync::Arc;

use cantus_core::{Access, Call, CallResult, Failure, Message, Spec, model::Request};
use serde_json::Value;

use super::{
    clauses,
    exchange::{Exchange, arguments, copies_argument, error_names_skill, is_same},
    grounding::Grounding,
    odds::Odds,
    plan::{Hold, Plan},
};
use crate::{chat::schema, error::Error};

/// A skill with a higher log-probability than this (0.95) is taken to be what the user wants.
const CONFIDENT_LOG_PROB: f32 = -0.05;
/// A skill with a lower one (0.5) is not tried as a lookup, if it takes no arguments.
const LIKELY_LOG_PROB: f32 = -0.7;
/// With a lower one, no skill is.
const MIN_LOOKUP_LOG_PROB: f32 = -10.0;
/// The most skills that are tried for one lookup.
const MAX_LOOKUP_GUESSES: usize = 2;
/// An effect that is wanted with a lower probability than this is not run.
const MIN_INTENT: f32 = 0.2;
/// A condition that is less likely than this was only a thought, such as "we may have to".
const MIN_CONDITIONAL_INTENT: f32 = 0.7;
/// The most calls that one question leads to.
pub(super) const MAX_CALLS: usize = 12;
/// After so many failed calls the user is told. Those of the last step count as one.
const MAX_FAILURES: usize = 3;

pub(super) struct Planner<'a, 'o, O> {
    odds: &'o mut O,
    skills: &'a [Arc<Spec>],
    current: &'o Exchange<'o>,
    grounding: Grounding<'o>,
    plan: Plan<'a>,
    /// The effect whose condition has been judged.
    conditional: Option<&'a Spec>,
    is_cut_off: bool,
}

impl<'a, 'o, O: Odds> Planner<'a, 'o, O> {
    pub(super) fn new(
        odds: &'o mut O,
        request: &'o Request,
        skills: &'a [Arc<Spec>],
        current: &'o Exchange<'o>,
    ) -> Self {
        let grounding = Grounding { request, question: &current.question, is_doubtful: false };
        Self {
            odds,
            skills,
            current,
            grounding,
            plan: Plan::default(),
            conditional: None,
            is_cut_off: false,
        }
    }

    /// It is `None` if the token limit cut a call off.
    pub(super) fn plan(mut self) -> Result<Option<Plan<'a>>, Error> {
        let search = self.grounding.request.skill_search.as_ref();
        let has_searched =
            self.current.calls.last().is_some_and(|(it, _)| Some(&it.name) == search);
        match &self.current.waiting {
            Some(waiting) if !has_searched || self.current.calls.len() >= MAX_CALLS => {
                self.go_on(waiting)?
            }
            _ if self.current.calls.len() < MAX_CALLS => self.begin()?,
            _ => {}
        }
        if self.plan.calls.is_empty() && !self.must_stop() {
            self.look_up()?;
        }
        Ok((!self.is_cut_off || !self.plan.calls.is_empty()).then_some(self.plan))
    }

    fn begin(&mut self) -> Result<(), Error> {
        let (question, thresholds) = (&self.current.question, self.odds.thresholds());
        let log_odds = self.odds.call_log_odds(question)?;
        if log_odds < thresholds.doubtful {
            return Ok(());
        }
        self.grounding.is_doubtful = log_odds < thresholds.sure;
        let mut written = self.write(None, "")?;
        if let Some(safest) = self.safest_skill()?
            && written.first().is_some_and(|first| first.name != safest.name)
        {
            written = self.write(Some(safest), "")?;
        }
        if self.grounding.is_doubtful {
            // Told "thanks", a model may make its last call again.
            let messages = self.grounding.request.messages.iter();
            let earlier = Vec::from_iter(messages.flat_map(Message::calls));
            written.retain(|call| !earlier.iter().any(|it| is_same(it, call)));
        }
        let Some(first) = written.first() else { return Ok(()) };
        // With no argument to bear it out, the model must at least be sure of the skill.
        if self.grounding.is_doubtful
            && schema::required(&self.skill(&first.name).args_schema).next().is_none()
            && self.confident_skill(question)?.is_none_or(|skill| skill.name != first.name)
        {
            return Ok(());
        }
        let first = self.skill(&first.name);
        self.review(written)?;
        if self.plan.calls.is_empty() {
            self.take_up_clauses()?;
        }
        // A reading call that is doubtful, made up and to no clear skill was small talk.
        let is_made_up = |(skill, hold): &(&Spec, Hold)| {
            skill.access != Access::Effect && matches!(hold, Hold::Missing(_))
        };
        if self.grounding.is_doubtful
            && self.plan.held.iter().any(is_made_up)
            && self.confident_skill(question)? != Some(first)
        {
            self.plan.held.retain(|held| !is_made_up(held));
        }
        Ok(())
    }

    /// The likeliest skill after the penalty on effects, if the prompt needs one.
    fn safest_skill(&mut self) -> Result<Option<&'a Spec>, Error> {
        let (penalty, question) = (self.odds.thresholds().effect_penalty, &self.current.question);
        if penalty == 0.0 || self.skills.len() == 1 {
            return Ok(None);
        }
        let (log_probs, asked) =
            (self.odds.skill_log_probs(question, "")?, question.to_lowercase());
        let scores = self.skills.iter().zip(log_probs).map(|(skill, log_prob)| {
            let verb = skill.name.split(['_', '-']).next().unwrap_or_default().to_lowercase();
            let is_safe = skill.access == Access::ReadOnly || asked.contains(&verb);
            (&**skill, log_prob - if is_safe { 0.0 } else { penalty })
        });
        Ok(scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(skill, _)| skill))
    }

    /// Plans calls to a skill that a clause of the question asks for, and that the model has skipped.
    fn take_up_clauses(&mut self) -> Result<(), Error> {
        let (current, thresholds) = (self.current, self.odds.thresholds());
        let sent =
            Vec::from_iter(current.calls.iter().flat_map(|(it, _)| arguments(it).into_values()));
        let values = Vec::from_iter(sent.iter().filter_map(Value::as_str));
        // The first clause is the one that a model does handle.
        let skipped = usize::from(!current.calls.is_empty());
        for clause in clauses::split(&current.question, &values).into_iter().skip(skipped) {
            let is_new = |skill: &Spec| {
                !self.has_tried(skill) && self.plan.held.iter().all(|(held, _)| *held != skill)
            };
            let new = Vec::from_iter(self.skills.iter().map(|it| &**it).filter(|it| is_new(it)));
            if new.is_empty() || !self.plan.calls.is_empty() {
                break;
            }
            let log_odds = self.odds.call_log_odds(clause)?;
            if log_odds < thresholds.clause {
                continue;
            }
            let is_due = |skill: &&Spec| match skill.access {
                Access::ReadOnly => true,
                Access::Effect => log_odds >= 0.0,
                // It gets no second look, so its condition would be ignored.
                Access::Undeclared => log_odds >= 0.0 && !clauses::has_condition(&current.question),
                _ => false,
            };
            if let Some(skill) =
                self.confident_skill(clause)?.filter(|it| new.contains(it)).filter(is_due)
            {
                self.rewrite(skill)?;
            }
        }
        Ok(())
    }

    fn confident_skill(&mut self, request: &str) -> Result<Option<&'a Spec>, Error> {
        let log_probs = self.odds.skill_log_probs(request, "")?;
        Ok(log_probs.iter().position(|&it| it > CONFIDENT_LOG_PROB).map(|at| &*self.skills[at]))
    }

    /// Takes up what failed in the last step, what waited for it, and then the other clauses.
    fn go_on(&mut self, waiting: &[&str]) -> Result<(), Error> {
        let skills = self.skills;
        let named = |name: &str| skills.iter().find(|skill| skill.name == name).map(|it| &**it);
        // What waits may be meant to follow another call's success.
        let mut is_blocked = self.must_stop();
        for (call, result) in if is_blocked { &[] } else { self.current.last_step() } {
            let (Some(skill), Some(failure)) = (named(&call.name), result.failure) else {
                continue;
            };
            let is_advised =
                |it: &&Arc<Spec>| !self.has_tried(it) && error_names_skill(result, &it.name);
            if let Some(advised) = skills.iter().find(is_advised) {
                self.rewrite(advised)?;
                self.hold(skill, Hold::Later);
            } else if skill.access == Access::ReadOnly && !waiting.is_empty() {
                // It was a lookup, and what waits for it will lead to another.
                continue;
            } else if self.plan.calls.is_empty() && can_retry(skill, failure) {
                self.rewrite(skill)?;
            }
            is_blocked = true;
        }
        for skill in waiting.iter().filter_map(|name| named(name)) {
            if self.plan.calls.is_empty() && !is_blocked {
                self.rewrite(skill)?;
            } else {
                self.hold(skill, Hold::Later);
            }
        }
        let has_failed = self.current.last_step().iter().any(|(_, it)| it.failure.is_some());
        if self.plan.calls.is_empty() && self.plan.held.is_empty() && !is_blocked && !has_failed {
            self.take_up_clauses()?;
        }
        Ok(())
    }

    fn must_stop(&self) -> bool {
        let Exchange { calls, latest, .. } = self.current;
        let failures = calls.iter().filter(|(_, result)| result.failure.is_some()).count();
        calls.len() >= MAX_CALLS || failures >= MAX_FAILURES + latest.saturating_sub(1)
    }

    fn rewrite(&mut self, skill: &Spec) -> Result<(), Error> {
        let written = self.write(Some(skill), "")?;
        let written = self.write_for_last_clause(skill, &written)?.unwrap_or(written);
        self.review(written)
    }

    /// For "get Peru's capital and find hotels there", a model may send Peru again. Shown only the
    /// last clause, it takes the result. These are its calls then, if they do.
    fn write_for_last_clause(
        &mut self,
        skill: &Spec,
        written: &[Call],
    ) -> Result<Option<Vec<Call>>, Error> {
        let earlier = self.current.calls.iter().filter(|(_, result)| result.failure.is_none());
        let is_copy = |call| earlier.clone().any(|(first, _)| copies_argument(call, first));
        let clause = clauses::split(&self.current.question, &[]).pop();
        let Some(clause) = clause.filter(|_| written.iter().any(is_copy)) else { return Ok(None) };
        let results = String::from_iter(earlier.map(|(_, result)| result.text()));
        let takes_result = |call: &Call| {
            arguments(call).values().all(|it| it.as_str().is_some_and(|it| results.contains(it)))
        };
        let again = self.odds.write_calls(clause, Some(skill), "")?;
        Ok(again.filter(|calls| !calls.is_empty() && calls.iter().all(takes_result)))
    }

    /// Plans each of the calls, or holds it.
    fn review(&mut self, written: Vec<Call>) -> Result<(), Error> {
        for mut call in written {
            let skill = self.skill(&call.name);
            let missing = self.grounding.check(self.odds, skill, &mut call)?;
            if self.plan.calls.iter().any(|planned| is_same(planned, &call)) {
                continue;
            }
            if let Some(result) = self.current.result_of(&call, &skill.free) {
                let suspect = schema::required(&skill.args_schema).next();
                if let Some(parameter) = suspect.filter(|_| result.failure.is_some()) {
                    self.hold(skill, Hold::Failed(parameter.into()));
                }
                continue;
            }
            let has_failed = |(earlier, result): &(&Call, &CallResult)| {
                earlier.name == call.name
                    && result.failure.is_some_and(|failure| !can_retry(skill, failure))
            };
            // Only the skill's own error can call for another try, by naming a skill to run first.
            let was_advised = self.current.waiting.iter().flatten().any(|it| *it == call.name);
            if self.current.calls.iter().any(has_failed) && !was_advised {
                continue;
            }
            // For a value that it does not know yet, a model may copy the first call's.
            let is_copy = self
                .plan
                .calls
                .first()
                .is_some_and(|first| first.name != call.name && copies_argument(&call, first));
            let objection = self.objection(skill)?;
            match objection.or(missing.map(Hold::Missing)).or(is_copy.then_some(Hold::Later)) {
                Some(hold) => self.hold(skill, hold),
                None => self.plan.calls.push(call),
            }
        }
        Ok(())
    }

    /// Why the user would not have `skill` run now, if it has an effect.
    fn objection(&mut self, skill: &'a Spec) -> Result<Option<Hold>, Error> {
        if skill.access != Access::Effect {
            return Ok(None);
        }
        let intent = self.odds.intent(skill)?;
        Ok(if intent.now + intent.on_condition < MIN_INTENT {
            Some(Hold::Unwanted)
        } else if intent.now >= intent.on_condition {
            None
        } else if intent.on_condition < MIN_CONDITIONAL_INTENT {
            Some(Hold::Unwanted)
        } else if *self.conditional.get_or_insert(skill) != skill {
            Some(Hold::Unclear)
        } else if self.has_results() {
            (self.odds.condition_met()? < 0.5).then_some(Hold::Unmet)
        } else {
            Some(Hold::Unchecked)
        })
    }

    /// Plans calls to a read-only skill that may give what the first held call lacks.
    fn look_up(&mut self) -> Result<(), Error> {
        let lead_for = |&(goal, ref hold): &(&'a Spec, Hold)| {
            let name = &goal.name;
            let lead = match hold {
                Hold::Failed(_) if self.has_results() => return None,
                Hold::Missing(parameter) | Hold::Failed(parameter) => format!(
                    "I do not know the {parameter} for {name} yet, so I will look it up with \
                     another tool first."
                ),
                Hold::Unchecked => {
                    format!("Before {name}, I will check the condition with another tool.")
                }
                Hold::Unwanted if self.current.calls.is_empty() => format!(
                    "I will not call {name}. I will look up what the user asks with another tool."
                ),
                Hold::Unwanted | Hold::Unclear | Hold::Unmet | Hold::Later => return None,
            };
            Some((goal, lead))
        };
        let Some((goal, lead)) = self.plan.held.iter().find_map(lead_for) else { return Ok(()) };
        // The agent's own skills count as read-only, but give no value.
        let search = self.grounding.request.skill_search.as_ref();
        let is_builtin =
            |it: &Spec| Some(&it.name) == search || it.name.starts_with("transfer_to_");
        let skills = self.skills.iter().map(|skill| &**skill).enumerate();
        let mut lookups = Vec::from_iter(skills.filter(|&(_, skill)| {
            skill.access == Access::ReadOnly
                && skill != goal
                && !is_builtin(skill)
                && !self.has_tried(skill)
        }));
        if lookups.is_empty() {
            return Ok(());
        }
        let log_probs = self.odds.skill_log_probs(&self.current.question, &lead)?;
        lookups.retain(|&(at, skill)| {
            // With no argument to bear it out, the model must be sure of it.
            let has_arguments = schema::required(&skill.args_schema).next().is_some();
            log_probs[at] > if has_arguments { MIN_LOOKUP_LOG_PROB } else { LIKELY_LOG_PROB }
        });
        lookups.sort_by(|a, b| log_probs[b.0].total_cmp(&log_probs[a.0]));
        // Nobody asked for a lookup, so even its enums need grounds.
        self.grounding.is_doubtful = true;
        for (_, skill) in lookups.into_iter().take(MAX_LOOKUP_GUESSES) {
            for mut call in self.write(Some(skill), &lead)? {
                if self.grounding.check(self.odds, skill, &mut call)?.is_none()
                    && !self.plan.calls.iter().any(|planned| is_same(planned, &call))
                {
                    self.plan.calls.push(call);
                }
            }
            if !self.plan.calls.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn write(&mut self, only: Option<&Spec>, lead: &str) -> Result<Vec<Call>, Error> {
        let written = self.odds.write_calls(&self.current.question, only, lead)?;
        self.is_cut_off |= written.is_none();
        Ok(written.unwrap_or_default())
    }

    fn hold(&mut self, skill: &'a Spec, hold: Hold) {
        if !self.plan.held.iter().any(|(held, _)| *held == skill) {
            self.plan.held.push((skill, hold));
        }
    }

    fn has_results(&self) -> bool {
        self.current.calls.iter().any(|(_, result)| result.failure.is_none())
    }

    fn has_tried(&self, skill: &Spec) -> bool {
        self.current.calls.iter().any(|(call, _)| call.name == skill.name)
    }

    fn skill(&self, name: &str) -> &'a Spec {
        let skill = self.skills.iter().find(|skill| skill.name == name);
        skill.expect("the grammar admits only these skills")
    }
}

/// Whether `skill` may be called with other arguments. An effect that has run is not tried on
/// something else.
fn can_retry(skill: &Spec, failure: Failure) -> bool {
    failure == Failure::Arguments || (failure == Failure::Error && skill.access != Access::Effect)
}
