//! Gets whole tasks out of a small model, by giving it one easy job at a time.
//!
//! Such a model names the right skill for a request, and writes a fair answer from results. But it
//! makes up what it lacks, never looks it up, and stops after one step. So calls, the answer and each
//! second look get prompts of their own, and the planner decides from the model's odds.

mod answer;
mod call_prompt;
mod clauses;
mod exchange;
mod grounding;
mod odds;
mod plan;
mod planner;
mod second_look;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use cantus_core::{
    Part, Spec,
    model::{Delta, Deltas, Reply, Request},
};
use serde::Deserialize;

use self::{
    call_prompt::CallPrompt,
    exchange::{Exchange, waiting_part},
    plan::Plan,
    planner::Planner,
};
use super::{Chat, build_reply};
use crate::{error::Error, inference::InferenceSession};

pub(super) fn reply(
    chat: &Chat,
    session: &mut InferenceSession,
    request: &Request,
    deltas: &Deltas,
) -> Result<Reply, Error> {
    let exchanges = Exchange::split(&request.messages);
    let current = exchanges.last().expect("there is always an exchange");
    let found = found_skills(request, current);
    let skills = found.as_deref().unwrap_or(&request.skills);
    let mut plan = Plan::default();
    if !skills.is_empty() && !request.is_correction {
        let mut odds = CallPrompt::new(chat, session, request, skills, &exchanges);
        let Some(made) = Planner::new(&mut odds, request, skills, current).plan()? else {
            return Ok(build_reply(Vec::new(), false));
        };
        plan = made;
    }
    if plan.calls.is_empty() {
        return answer::write(chat, session, request, skills, &exchanges, &plan.unmade(), deltas);
    }
    // The planner drops and changes calls once they are written, so none is streamed before.
    for (index, call) in plan.calls.iter().enumerate() {
        deltas.send(Delta::arguments(index, &call.name, 0, &call.arguments));
    }
    let waiting = waiting_part(&plan.waiting());
    Ok(Reply::new(plan.calls.into_iter().map(Part::Call).chain([waiting])))
}

/// The skills that the agent's search among many skills last listed, and those that wait.
fn found_skills(request: &Request, current: &Exchange) -> Option<Vec<Arc<Spec>>> {
    let search = request.skill_search.as_ref()?;
    let (_, result) = current.calls.iter().rfind(|(call, _)| call.name == *search)?;
    let [Part::Json(found)] = &result.parts[..] else { return None };
    let mut found = Vec::<Arc<Spec>>::deserialize(found).ok().filter(|it| !it.is_empty())?;
    // A search does not list the order of properties, so the request's own spec is better.
    for shown in request.skills.iter() {
        match found.iter().position(|it| it.name == shown.name) {
            Some(at) => found[at] = shown.clone(),
            None if current.waiting.iter().flatten().any(|it| *it == shown.name) => {
                found.push(shown.clone())
            }
            None => {}
        }
    }
    Some(found)
}
