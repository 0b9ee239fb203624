//! One run of a script, with one thing going wrong.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    future::{pending, ready},
    io,
    sync::{Arc, Mutex},
};

use cantus_core::{
    Agent, BoxFuture, Call, CallResult, Decision, Failure, Outcome, Part, Run, RunBuilder,
    event::{Event, EventKind, EventLog},
    model::Model,
    testing::StandIn,
};
use serde_json::Value;
use tokio::sync::Notify;

use super::playback::{Response, Script};
use crate::lock;

const TIMED_OUT: &str = "The call timed out. It may or may not have had its effect.";

#[derive(Clone)]
pub(super) enum Mishap {
    None,
    /// Only the first `kept` events are stored. With `lets_act`, the calls that they start do act.
    Crash {
        kept: usize,
        lets_act: bool,
    },
    /// The call gets this failure, and its skill does not run.
    Fails {
        id: String,
        failure: Failure,
    },
    /// The skill runs, and its result is lost to a timeout.
    TimesOutLate {
        id: String,
    },
}

/// A skill being run. Sub-agents may use each other's ids, so the id alone would not do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Invocation {
    pub(super) id: String,
    pub(super) name: String,
    arguments: String,
}

pub(super) struct Trial {
    pub(super) mishap: Mishap,
    pub(super) run: Option<Run>,
    pub(super) error: Option<String>,
    pub(super) invocations: BTreeMap<Invocation, usize>,
}

/// The run's store and its surroundings, through a crash.
#[derive(Clone)]
struct Rig(Arc<Shared>);

struct Shared {
    script: Arc<Script>,
    state: Mutex<State>,
    has_crashed: Notify,
}

struct State {
    /// After a crash it is `Mishap::None`.
    mishap: Mishap,
    stored: Vec<Event>,
    /// Whether nothing more is stored, and so no more skills start.
    is_dying: bool,
    /// The process dies once these have returned, so that none acts beside the resumed run.
    running: HashSet<String>,
    invocations: BTreeMap<Invocation, usize>,
}

impl EventLog for Rig {
    fn append(&self, event: &Event) {
        let (mut state, mut event) = (lock(&self.0.state), event.clone());
        let State { mishap, stored, is_dying, running, .. } = &mut *state;
        let mut is_last = false;
        match (&mut event.kind, &*mishap) {
            (EventKind::CallEnded { result, .. }, mishap) => {
                running.remove(&result.id);
                is_last = matches!(mishap, Mishap::TimesOutLate { id } if *id == result.id);
                if is_last {
                    (result.failure, result.parts) =
                        (Some(Failure::Timeout), vec![Part::Text(TIMED_OUT.into())]);
                }
            }
            (EventKind::CallDeferred { id, .. }, _) => drop(running.remove(id)),
            (EventKind::Stopping { .. }, _) if event.parent.is_none() => running.clear(),
            _ => {}
        }
        if let Mishap::Crash { kept, lets_act } = *mishap {
            *is_dying |= stored.len() >= kept;
            is_last = !lets_act && stored.len() + 1 == kept;
        }
        stored.extend((!*is_dying).then_some(event));
        *is_dying |= is_last;
        if *is_dying && running.is_empty() {
            self.0.has_crashed.notify_waiters();
        }
    }

    fn flush(&self, _: bool) -> BoxFuture<'static, io::Result<()>> {
        if lock(&self.0.state).is_dying { Box::pin(pending()) } else { Box::pin(ready(Ok(()))) }
    }
}

impl StandIn for Rig {
    fn model(&self) -> Option<&dyn Model> {
        Some(&*self.0.script)
    }

    fn result(&self, call: &Call, arguments: &Value) -> Option<CallResult> {
        let mut state = lock(&self.0.state);
        if let Mishap::Fails { id, failure } = &state.mishap
            && *id == call.id
        {
            let words = if *failure == Failure::Timeout {
                TIMED_OUT
            } else {
                "The crash test refused this call."
            };
            return Some(CallResult::failed(call, *failure, words));
        }
        let invocation = Invocation {
            id: call.id.clone(),
            name: call.name.clone(),
            arguments: arguments.to_string(),
        };
        *state.invocations.entry(invocation).or_default() += 1;
        state.running.insert(call.id.clone());
        None
    }
}

pub(super) async fn perform(agent: &Agent, script: &Arc<Script>, mishap: Mishap) -> Trial {
    let (stored, running, invocations) = Default::default();
    let state =
        Mutex::new(State { mishap: mishap.clone(), stored, is_dying: false, running, invocations });
    let rig = Rig(Arc::new(Shared { script: script.clone(), state, has_crashed: Notify::new() }));
    let (run, error) = match rig.play(agent).await {
        Ok(run) => (Some(run), None),
        Err(error) => (rig.stored().ok(), Some(error)),
    };
    let invocations = std::mem::take(&mut lock(&rig.0.state).invocations);
    Trial { mishap, run, error, invocations }
}

impl Rig {
    fn stored(&self) -> Result<Run, String> {
        Run::try_from(lock(&self.0.state).stored.clone()).map_err(|error| error.to_string())
    }

    async fn play(&self, agent: &Agent) -> Result<Run, String> {
        let setup = self.0.script.setup.as_ref().ok_or("the recorded run has no start")?;
        let history = setup.history.iter().cloned().collect();
        let mut next = agent.run(setup.input.clone()).conversation(history).scope(&*setup.scope);
        loop {
            let crash = self.0.has_crashed.notified();
            let ended = tokio::select! {
                biased;
                () = crash => None,
                ended = next.stand_in(self.clone()).log(self.clone()) => Some(ended),
            };
            let Some(ended) = ended else {
                let mut state = lock(&self.0.state);
                (state.mishap, state.is_dying) = (Mishap::None, false);
                drop(state);
                let run = self.stored()?;
                next = self.respond(agent, &run).unwrap_or_else(|| agent.resume(run));
                continue;
            };
            let run = ended.map_err(|error| error.to_string())?;
            match self.respond(agent, &run) {
                Some(resumed) => next = resumed,
                None => return Ok(run),
            }
        }
    }

    /// Resumes a paused run with what its calls were given in the recording. `None` if that is nothing.
    fn respond(&self, agent: &Agent, run: &Run) -> Option<RunBuilder> {
        let mut given = HashMap::<_, usize>::new();
        for event in run.stream() {
            if let EventKind::Decided { id, .. } | EventKind::CallAnswered { id, .. } = &event.kind
            {
                *given.entry(id.as_str()).or_default() += 1;
            }
        }
        let mishap = lock(&self.0.state).mishap.clone();
        let mut resumed = None;
        for call in run.pending().into_iter().filter(|_| *run.outcome() == Outcome::Paused) {
            let own = call.id.rsplit('/').next().unwrap_or_default();
            let recorded = self
                .0
                .script
                .responses
                .get(own)
                .and_then(|all| all.get(given.get(own).copied().unwrap_or(0)));
            let Some(response) = recorded else { continue };
            let is_denied =
                matches!(&mishap, Mishap::Fails { id, failure: Failure::Denied } if id == own);
            let builder = resumed.take().unwrap_or_else(|| agent.resume(run.clone()));
            resumed = Some(match response {
                _ if is_denied => builder
                    .decide(&call.id, Decision::Deny("The crash test denied this call.".into())),
                Response::Decision(decision) => builder.decide(&call.id, decision.clone()),
                Response::Result(parts) => builder.with_result(&call.id, parts.clone()),
            });
        }
        resumed
    }
}
