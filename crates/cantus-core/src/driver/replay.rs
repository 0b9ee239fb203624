//! The driver that takes the model's turns, and all else that came from outside, from a record.

use std::{collections::HashMap, fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use super::{Performer, SubAgent};
use crate::{
    Agent, BoxFuture, Call, Context,
    event::{Event, EventKind, Recovery, Setup},
    json::json_text,
    machine::{Action, Machine, Next, sub_agent_id},
    model::Deltas,
};

/// Checks today's code against a recorded run: the system prompt, the skills' specs, the check on
/// each call's arguments, the hooks before it, and the loop's own decisions. Await it.
#[derive(Debug)]
#[must_use = "a replay does nothing until it is awaited"]
pub struct Replay {
    agent: Agent,
    events: Vec<Event>,
    context: Context,
    live_skills: bool,
}

/// The first point where a [`Replay`] differs from its record.
#[derive(Clone, thiserror::Error)]
#[error("at step {step}, {subject} differs\nrecorded: {recorded}\n   today: {today}")]
#[non_exhaustive]
pub struct Divergence {
    /// The index of the event in [`Run::stream`](crate::Run::stream).
    pub event: usize,
    /// The model's turn, counted from 1, or 0 before the first.
    pub step: u32,
    /// What differs, such as "the system prompt".
    pub subject: String,
    /// What the record has.
    pub recorded: String,
    /// What today's code gives.
    pub today: String,
}

/// A failed test prints its error with `Debug`.
impl fmt::Debug for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Replay {
    pub(crate) fn new(agent: Agent, events: Vec<Event>) -> Self {
        Self { agent, events, context: Context::new(), live_skills: false }
    }

    /// Puts a value in the [`Context`], as the recorded run had it.
    pub fn with<T: Send + Sync + 'static>(self, value: T) -> Self {
        Self { context: self.context.with(value), ..self }
    }

    /// Runs the skills, with their real effects, and compares their results too.
    pub fn live_skills(self) -> Self {
        Self { live_skills: true, ..self }
    }

    async fn compare(self) -> Result<(), Divergence> {
        let mut replayer = Replayer {
            root: Performer::new(self.agent, &self.context),
            live_skills: self.live_skills,
            runs: HashMap::new(),
            called: HashMap::new(),
        };
        let mut step = 0;
        for (index, event) in self.events.iter().enumerate() {
            if let (None, EventKind::Asked { step: asked }) = (&event.parent, &event.kind) {
                step = *asked;
            }
            replayer.take(event).await.map_err(|found| Divergence {
                event: index,
                step,
                ..found
            })?;
        }
        Ok(())
    }
}

impl IntoFuture for Replay {
    type Output = Result<(), Divergence>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.compare())
    }
}

struct Replayer {
    root: Performer,
    live_skills: bool,
    runs: HashMap<Arc<str>, Replayed>,
    /// The sub-agents that were called and have yet to start.
    called: HashMap<Arc<str>, Performer>,
}

struct Replayed {
    machine: Machine,
    performer: Performer,
    running: HashMap<String, Call>,
}

impl Replayer {
    async fn take(&mut self, event: &Event) -> Result<(), Divergence> {
        if let EventKind::Started(recorded) = &event.kind {
            return self.start(event, recorded);
        }
        let run = self.runs.get_mut(&event.run).ok_or_else(|| impossible(event, "no such run"))?;
        let Replayed { machine, performer, running } = run;
        let (setup, limits) = (machine.setup().clone(), machine.limits());
        // At time zero no deadline has passed. One that did is in the record, as a `Stopping`.
        match (machine.next(0), &event.kind) {
            (
                _,
                EventKind::Resumed { .. } | EventKind::Decided { .. } | EventKind::Stopping { .. },
            ) => {}
            (Next::Record(today), recorded) => same("the loop's decision", recorded, &today)?,
            (Next::Perform(Action::Check { call, approved }), recorded) => {
                let subject = format!("the check of the call to `{}`", call.name);
                same(&subject, recorded, &performer.check_call(&setup, call, approved).await)?;
            }
            (Next::Perform(Action::Run { call, recovery }), EventKind::CallStarted { .. }) => {
                if recovery != Recovery::Resume {
                    running.insert(call.id.clone(), call);
                } else if let Ok(SubAgent { performer, .. }) =
                    performer.sub_agent(&event.run, &setup, &call)
                {
                    self.called.insert(sub_agent_id(&event.run, &call.id), performer);
                }
            }
            (_, recorded @ EventKind::CallEnded { result, .. }) if self.live_skills => {
                if let Some(call) = running.remove(&result.id) {
                    let subject = format!("the result of `{}`", call.name);
                    let action = Action::Run { call, recovery: Recovery::Report };
                    let today = performer
                        .perform(&event.run, &setup, limits, action, &Deltas::default())
                        .await;
                    same(&subject, recorded, &today.map_err(|cause| impossible(event, cause))?)?;
                }
            }
            _ => {}
        }
        machine.apply(event).map_err(|error| impossible(event, error))
    }

    fn start(&mut self, event: &Event, recorded: &Setup) -> Result<(), Divergence> {
        let performer = match event.parent {
            None => self.root.clone().in_scope(&recorded.scope),
            Some(_) => self
                .called
                .remove(&event.run)
                .ok_or_else(|| impossible(event, "no such sub-agent"))?,
        };
        let today = performer.renew(recorded).map_err(|cause| impossible(event, cause))?;
        same("the system prompt", &recorded.system, &today.system)?;
        let names =
            |setup: &Setup| Vec::from_iter(setup.skills.iter().map(|spec| spec.name.clone()));
        same("the list of skills", &names(recorded), &names(&today))?;
        for (recorded, today) in recorded.skills.iter().zip(&*today.skills) {
            same(&format!("the spec of `{}`", today.name), recorded, today)?;
        }
        let machine = Machine::new(event).map_err(|error| impossible(event, error))?;
        self.runs
            .insert(event.run.clone(), Replayed { machine, performer, running: HashMap::new() });
        Ok(())
    }
}

fn same<T: PartialEq + Serialize>(
    subject: &str,
    recorded: &T,
    today: &T,
) -> Result<(), Divergence> {
    if recorded == today {
        return Ok(());
    }
    Err(Divergence {
        event: 0,
        step: 0,
        subject: subject.into(),
        recorded: show(recorded),
        today: show(today),
    })
}

fn impossible(event: &Event, reason: impl ToString) -> Divergence {
    let (recorded, today) = (show(&event.kind), reason.to_string());
    Divergence { event: 0, step: 0, subject: "the course of the run".into(), recorded, today }
}

fn show(value: &impl Serialize) -> String {
    json_text(&serde_json::to_value(value).unwrap_or(Value::Null))
}
