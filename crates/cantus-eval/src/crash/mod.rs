//! Breaks a recorded run at every point, and checks what its agent makes of that.

mod playback;
mod trial;

use std::{collections::HashMap, fmt, panic::AssertUnwindSafe, path::PathBuf, sync::Arc};

use cantus_core::{
    Agent, Failure, Journal, Outcome, Run,
    event::{Event, EventKind, Recovery},
};
use futures_util::FutureExt;
use serde_json::json;

use self::{
    playback::Script,
    trial::{Invocation, Mishap, Trial},
};
use crate::{blocking, panic_message};

/// What a [`crash_test`] found.
#[derive(Clone)]
#[non_exhaustive]
pub struct CrashFailure {
    /// What was done to the run, such as "a crash after event 5 (call_started pay), once the skill had acted".
    pub mishap: String,
    /// The index of that event in the journal. `None` if the run went wrong with nothing done to it.
    pub event: Option<usize>,
    /// What did not hold.
    pub reason: String,
    /// The broken and resumed run, in the system's folder for temporary files.
    pub journal: Option<PathBuf>,
}

impl fmt::Display for CrashFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "with {}: {}", self.mishap, self.reason)?;
        self.journal
            .iter()
            .try_for_each(|path| write!(f, "\nSee it with: cantus replay {}", path.display()))
    }
}

/// A failed test prints its error with `Debug`.
impl fmt::Debug for CrashFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for CrashFailure {}

/// Runs an agent through `recorded` again and again, with its real skills and no model. The run is
/// cut after each event and resumed, and each call is in turn failed, timed out and denied.
///
/// `set_up` gives a new agent and its state for each trial. After each, every call must have one
/// result, no skill that is not idempotent may have run twice, and `check` must pass on that state.
/// It gives the number of trials.
///
/// Needs the feature `eval`.
///
/// # Errors
/// With the first trial in which any of that does not hold.
pub async fn crash_test<State>(
    recorded: &Run,
    mut set_up: impl AsyncFnMut() -> (Agent, State),
    mut check: impl AsyncFnMut(State, &Run) -> Result<(), String>,
) -> Result<usize, CrashFailure> {
    let script = Arc::new(Script::of(recorded));
    let mut perform = async |mishap: Mishap, whole: Option<&Trial>| {
        let (agent, state) = set_up().await;
        let trial = trial::perform(&agent, &script, mishap).await;
        let checked = match (&trial.run, trial.check(whole, recorded)) {
            (Some(run), Ok(())) => {
                let checked = AssertUnwindSafe(check(state, run)).catch_unwind().await;
                checked.unwrap_or_else(|panic| Err(panic_message(&*panic)))
            }
            (_, checked) => checked,
        };
        match checked {
            Ok(()) => Ok(trial),
            Err(reason) => Err(trial.into_failure(reason).await),
        }
    };
    let whole = perform(Mishap::None, None).await?;
    let mishaps = whole.mishaps();
    for mishap in &mishaps {
        perform(mishap.clone(), Some(&whole)).await?;
    }
    Ok(1 + mishaps.len())
}

impl Trial {
    fn events(&self) -> &[Event] {
        self.run.as_ref().map_or(&[], Run::stream)
    }

    /// All that can go wrong in a run like this one.
    fn mishaps(&self) -> Vec<Mishap> {
        let mut mishaps = Vec::new();
        for (kept, event) in (1..).zip(self.events()) {
            mishaps.push(Mishap::Crash { kept, lets_act: false });
            if matches!(event.kind, EventKind::CallStarted { .. }) {
                mishaps.push(Mishap::Crash { kept, lets_act: true });
            }
        }
        for Invocation { id, .. } in self.invocations.keys() {
            let failures = [Failure::Error, Failure::Timeout, Failure::Denied];
            mishaps.extend(failures.map(|failure| Mishap::Fails { id: id.clone(), failure }));
            mishaps.push(Mishap::TimesOutLate { id: id.clone() });
        }
        mishaps
    }

    /// `whole` is the trial in which nothing went wrong, unless this is it.
    fn check(&self, whole: Option<&Self>, recorded: &Run) -> Result<(), String> {
        let run = match (&self.run, &self.error) {
            (Some(run), None) => run,
            (_, error) => {
                return Err(format!("the run failed: {}", error.as_deref().unwrap_or_default()));
            }
        };
        let (mut calls, mut repeatable) = (HashMap::new(), Vec::new());
        for event in run.stream() {
            match &event.kind {
                EventKind::Replied(reply) if *event.run == *run.id() => {
                    calls.extend(reply.calls().map(|it| (&it.id, (&it.name, 0))))
                }
                EventKind::CallEnded { result, .. } if *event.run == *run.id() => {
                    calls.entry(&result.id).or_insert((&result.name, 0)).1 += 1
                }
                EventKind::CallChecked { id, recovery: Recovery::Repeat, .. } => {
                    repeatable.push(id)
                }
                _ => {}
            }
        }
        let is_paused = *run.outcome() == Outcome::Paused;
        if let Some((name, results)) =
            calls.values().find(|(_, results)| *results > 1 || *results == 0 && !is_paused)
        {
            return Err(format!("a call to `{name}` has {results} results"));
        }
        let Some(whole) = whole else {
            let is_alike = recorded.outcome().is_resumable() || run.outcome() == recorded.outcome();
            let differs = || {
                format!(
                    "the run ends as “{}”, and the recorded one as “{}”",
                    run.outcome(),
                    recorded.outcome()
                )
            };
            return is_alike.then_some(()).ok_or_else(differs);
        };
        let is_repeated = |(call, times): &(&Invocation, &usize)| {
            **times > whole.invocations.get(call).copied().unwrap_or(1)
                && !repeatable.contains(&&call.id)
        };
        let repeated = self.invocations.iter().find(is_repeated);
        repeated.map_or(Ok(()), |(call, times)| {
            Err(format!("`{}` ran {times} times for one call", call.name))
        })
    }

    async fn into_failure(self, reason: String) -> CrashFailure {
        let end_of = |id: &str| {
            self.events().iter().position(
                |it| matches!(&it.kind, EventKind::CallEnded { result, .. } if result.id == id),
            )
        };
        let (what, event, when) = match &self.mishap {
            Mishap::None => ("nothing done to the run", None, ""),
            Mishap::Crash { kept, lets_act: false } => ("a crash after", Some(kept - 1), ""),
            Mishap::Crash { kept, .. } => {
                ("a crash after", Some(kept - 1), ", once the skill had acted")
            }
            Mishap::Fails { id, failure: Failure::Timeout } => {
                ("a timeout at", end_of(id), ", before the skill acted")
            }
            Mishap::Fails { id, failure: Failure::Denied } => ("a denial at", end_of(id), ""),
            Mishap::Fails { id, .. } => ("an error at", end_of(id), ""),
            Mishap::TimesOutLate { id } => {
                ("a timeout at", end_of(id), ", once the skill had acted")
            }
        };
        let place =
            event.map(|at| format!(" event {at} ({})", self.name_of(at))).unwrap_or_default();
        let mishap = format!("{what}{place}{when}");
        let save = |run: Run| {
            let path = std::env::temp_dir().join(format!("cantus-crash-{}.jsonl", run.id()));
            Journal::new(&path).write(&run).is_ok().then_some(path)
        };
        let journal = blocking(move || Ok(self.run.and_then(save))).await.ok().flatten();
        CrashFailure { mishap, event, reason, journal }
    }

    /// An event's kind as the journal spells it, and the skill of a call that it is about.
    fn name_of(&self, at: usize) -> String {
        let kind = json!(self.events().get(at).map(|event| &event.kind));
        let Some((name, fields)) = kind.as_object().and_then(|tagged| tagged.iter().next()) else {
            return String::new();
        };
        let id = fields["id"].as_str().or(fields["result"]["id"].as_str());
        let mut calls = self.events().iter().flat_map(|event| match &event.kind {
            EventKind::Replied(reply) => Vec::from_iter(reply.calls()),
            _ => Vec::new(),
        });
        calls
            .find(|call| Some(&*call.id) == id)
            .map_or(name.clone(), |call| format!("{name} {}", call.name))
    }
}
