//! Decides whether a turn calls skills, and which.

use std::sync::Arc;

use cantus_core::{Call, Failure, Part, Spec, model::Request};
use serde::Deserialize;
use serde_json::Value;

use super::{
    call_prompt::CallPrompt,
    clauses,
    evidence::Evidence,
    exchange::{Exchange, arguments, copies_argument, error_names_skill, is_same},
    safe_guess::is_safe_guess,
};
use crate::{chat::Chat, error::Error, inference::InferenceSession};

// The model would start a call for nearly anything, small talk included. So a call is made only if
// the log-odds of calling reach a threshold, which is higher the less of its required arguments the
// conversation mentions.
/// The threshold if every required argument is mentioned in full.
const THRESHOLD_GROUNDED: f32 = 0.0;
/// The threshold if every required argument is mentioned only in part, or there is none. With a mix
/// of full and partial mentions, it is interpolated between this and [`THRESHOLD_GROUNDED`].
const THRESHOLD_PARTLY_GROUNDED: f32 = 3.25;
/// The threshold if a required argument is not mentioned at all.
const THRESHOLD_UNGROUNDED: f32 = 4.0;
/// The threshold for one clause, which is weaker evidence than the whole request.
const THRESHOLD_CLAUSE: f32 = 1.5;
/// The most skills tried for a request, when the model makes up arguments for the likeliest one.
const MAX_GUESSES: usize = 3;
/// A skill with a lower probability than this is not tried.
const MIN_GUESS_PROBABILITY: f32 = 1e-4;
/// A skill with a higher probability than this is taken to be what the user wants.
const CONFIDENT_PROBABILITY: f32 = 0.9;
/// The most calls that one question leads to.
const MAX_CALLS: usize = 12;
/// The most calls to a skill that keeps failing.
const MAX_TRIES: usize = 3;

/// The calls to make now. The list is empty when it is time to answer, and `None` means that the
/// token limit cut a call off.
pub(super) fn next_calls(
    chat: &Chat,
    session: &mut InferenceSession,
    request: &Request,
    exchanges: &[Exchange],
) -> Result<Option<Vec<Call>>, Error> {
    let (current, earlier) = exchanges.split_last().expect("there is always an exchange");
    if request.skills.is_empty() || request.is_correction || current.calls.len() >= MAX_CALLS {
        return Ok(Some(Vec::new()));
    }
    let found = found_skills(request, current);
    let skills = found.as_deref().unwrap_or(&request.skills);
    let mut notes: String = earlier.iter().map(Exchange::transcript).collect();
    notes += &current.recalled;
    notes += &if found.is_some() { String::new() } else { current.results() };
    let mut planner = Planner {
        call_prompt: CallPrompt::new(chat, session, &request.system, skills),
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
fn found_skills(request: &Request, current: &Exchange) -> Option<Vec<Arc<Spec>>> {
    let search = request.skill_search.as_ref()?;
    let (_, result) = current.calls.last().filter(|(call, _)| call.name == *search)?;
    let [Part::Json(found)] = &result.parts[..] else { return None };
    Vec::deserialize(found).ok().filter(|found| !found.is_empty())
}

/// Whether a call that failed this way may succeed with other arguments.
fn is_worth_retrying(failure: Failure) -> bool {
    match failure {
        Failure::Arguments | Failure::Error => true,
        Failure::UnknownSkill
        | Failure::Panic
        | Failure::Timeout
        | Failure::Denied
        | Failure::NotRun
        | Failure::Interrupted => false,
        _ => false,
    }
}

struct Planner<'a, 's> {
    call_prompt: CallPrompt<'a, 's>,
    current: &'a Exchange<'a>,
    /// Earlier exchanges, recalled memories and results: the context besides the question.
    notes: String,
    /// All the text that an argument may be grounded in.
    evidence: Evidence,
}

impl<'a> Planner<'a, '_> {
    fn first_calls(&mut self) -> Result<Option<Vec<Call>>, Error> {
        let question = &self.current.question;
        let scores = self.call_prompt.scores(question)?;
        if scores.log_odds < THRESHOLD_GROUNDED {
            return Ok(Some(Vec::new()));
        }
        let ranking = scores.ranking();
        let layout = format!(r#""[" call_{} (", " call){{0,{}}} "]""#, ranking[0], MAX_CALLS - 1);
        let Some(written) = self.call_prompt.generate(&self.notes, question, &layout)? else {
            return Ok(None);
        };

        // A made-up argument may mean the wrong skill, or one that has to wait for another.
        let (threshold, asked) = (self.threshold(&written[0]), Evidence::new(question));
        let is_sure = self.call_prompt.required_values(&written[0]).is_empty()
            && scores.probabilities[ranking[0]] > CONFIDENT_PROBABILITY;
        if threshold > THRESHOLD_GROUNDED && !is_sure {
            let (skills, notes) = (self.call_prompt.skills, self.notes.clone());
            let guesses = ranking[1..].iter().filter(|&&skill| {
                scores.probabilities[skill] > MIN_GUESS_PROBABILITY
                    && is_safe_guess(&skills[skill], &asked)
            });
            for &skill in guesses.take(MAX_GUESSES - 1) {
                if let Some(call) = self.try_call(skill, &notes, question)?
                    && self.threshold(&call) == THRESHOLD_GROUNDED
                {
                    return Ok(Some(vec![call]));
                }
            }
        }
        if scores.log_odds < threshold {
            return Ok(Some(Vec::new()));
        }
        let mut calls: Vec<Call> = Vec::new();
        for mut call in written {
            if calls.first().is_none_or(|first| self.can_run_alongside(first, &call, &asked)) {
                self.call_prompt.drop_invented_arguments(&mut call, question, &self.evidence)?;
                if !self.current.has_called(&call)
                    && !calls.iter().any(|earlier| is_same(earlier, &call))
                {
                    calls.push(call);
                }
            }
        }
        Ok(Some(calls))
    }

    /// Whether `call` can be made with `first`, and need not wait for its result.
    fn can_run_alongside(&self, first: &Call, call: &Call, asked: &Evidence) -> bool {
        // For a value that it does not know yet, the model makes one up or copies the first call's.
        // A copy may be right, so that call is held back only if its clause will be tried again.
        let is_doubtful = copies_argument(call, first) && !self.clauses([first]).is_empty();
        first.name == call.name
            || (self.is_grounded(call)
                && !is_doubtful
                && is_safe_guess(self.call_prompt.spec_of(call), asked))
    }

    /// A further call, now that there are results.
    fn next_call(&mut self) -> Result<Option<Call>, Error> {
        let (current, skills) = (self.current, self.call_prompt.skills);
        let question = &current.question;
        let outcomes = |skill: usize| {
            let calls =
                current.calls.iter().filter(move |(call, _)| call.name == skills[skill].name);
            calls.map(|(_, result)| result.failure)
        };
        let is_untried = |skill| outcomes(skill).next().is_none();
        let can_retry = |failure: Option<Failure>| failure.is_some_and(is_worth_retrying);

        // First try a skill that an error named, and then retry the skills that have only failed.
        let advised = (0..skills.len()).filter(|&skill| {
            is_untried(skill)
                && current
                    .calls
                    .iter()
                    .any(|(_, result)| error_names_skill(result, &skills[skill].name))
        });
        let failing = (0..skills.len()).filter(|&skill| {
            (1..MAX_TRIES).contains(&outcomes(skill).count()) && outcomes(skill).all(can_retry)
        });
        for skill in advised.chain(failing) {
            // Once another skill has succeeded, a failed one is retried only if the model is sure
            // of it.
            if !is_untried(skill)
                && current.calls.last().is_some_and(|(_, result)| result.failure.is_none())
                && self.call_prompt.scores(question)?.probabilities[skill] < CONFIDENT_PROBABILITY
            {
                continue;
            }
            let notes = if is_untried(skill) { "" } else { &self.notes.clone() };
            if let Some(call) = self.try_call(skill, notes, question)? {
                return Ok(Some(call));
            }
        }
        if !(0..skills.len()).any(is_untried) {
            return Ok(None);
        }

        // The model often handles only one clause of a request, so show it each clause alone.
        let notes = self.notes.clone();
        for clause in self.clauses(current.calls.iter().map(|(call, _)| *call)) {
            let scores = self.call_prompt.scores(clause)?;
            let skill = scores.ranking()[0];
            if scores.log_odds > THRESHOLD_CLAUSE
                && is_untried(skill)
                && (scores.probabilities[skill] > CONFIDENT_PROBABILITY
                    || is_safe_guess(&skills[skill], &Evidence::new(clause)))
            {
                // A clause may depend on an earlier one, as "find a hotel there" does. If the call
                // then has a pronoun for a value, try again with the whole question.
                for request in [clause, question] {
                    if let Some(call) = self.try_call(skill, &notes, request)?
                        && !arguments(&call)
                            .values()
                            .filter_map(Value::as_str)
                            .any(clauses::is_pronoun)
                    {
                        return Ok(Some(call));
                    }
                }
            }
        }
        Ok(None)
    }

    /// The question's clauses, with the values of `calls` kept whole.
    fn clauses<'c>(&self, calls: impl IntoIterator<Item = &'c Call>) -> Vec<&'a str> {
        let sent = Vec::from_iter(calls.into_iter().flat_map(|call| arguments(call).into_values()));
        clauses::split(
            &self.current.question,
            &Vec::from_iter(sent.iter().filter_map(Value::as_str)),
        )
    }

    /// A call to `skill` for `request`, if the model writes one that is new and not made up.
    fn try_call(
        &mut self,
        skill: usize,
        notes: &str,
        request: &str,
    ) -> Result<Option<Call>, Error> {
        let written =
            self.call_prompt.generate(notes, request, &format!(r#""[" call_{skill} "]""#))?;
        let call = written.into_iter().flatten().find(|call| self.is_grounded(call));
        let Some(mut call) = call else { return Ok(None) };
        self.call_prompt.drop_invented_arguments(&mut call, request, &self.evidence)?;
        Ok(Some(call).filter(|call| !self.current.has_called(call)))
    }

    /// The log-odds of calling that `call` needs, given how well its arguments are grounded.
    fn threshold(&self, call: &Call) -> f32 {
        let values = self.call_prompt.required_values(call);
        let partial = Vec::from_iter(values.iter().filter(|v| !self.evidence.mentions_all(v)));
        if values.is_empty() {
            THRESHOLD_PARTLY_GROUNDED
        } else if partial.iter().all(|value| self.evidence.mentions_any(value)) {
            THRESHOLD_GROUNDED
                + (THRESHOLD_PARTLY_GROUNDED - THRESHOLD_GROUNDED) * partial.len() as f32
                    / values.len() as f32
        } else {
            THRESHOLD_UNGROUNDED
        }
    }

    fn is_grounded(&self, call: &Call) -> bool {
        let values = self.call_prompt.required_values(call);
        values.is_empty() || values.iter().any(|value| self.evidence.mentions_any(value))
    }
}
