//! The driver that takes the model's turns, and all else that came from outside, from a record.

use std::{collections::HashMap, fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use super::Performer;
use crate::{
    BoxFuture, Context,
    config::Config,
    event::{Event, EventKind, Setup},
    json::json_text,
    machine::{Action, Next},
    model::Deltas,
    scheduler::{Rule, Scheduler, Step, Work},
};

/// Checks today's code against a recorded run: the system prompt, the skills' specs, the check on
/// each call's arguments, the hooks before it, and the loop's own decisions. Await it.
#[derive(Debug)]
#[must_use = "a replay does nothing until it is awaited"]
pub struct Replay {
    agent: Arc<Config>,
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
    pub(crate) fn new(agent: Arc<Config>, events: Vec<Event>) -> Self {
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
        let Some(first) = self.events.first() else { return Ok(()) };
        let scheduler =
            Scheduler::after(&self.events[..1]).map_err(|error| impossible(first, error))?;
        let mut replayer = Replayer {
            root: Performer::new(self.agent, &self.context).in_scope(scheduler.scope()),
            scheduler,
            live_skills: self.live_skills,
            running: HashMap::new(),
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
    scheduler: Scheduler,
    root: Performer,
    live_skills: bool,
    /// With live skills, the calls that have started, by their runs' ids and their own.
    running: HashMap<(Arc<str>, String), Work>,
}

impl Replayer {
    async fn take(&mut self, event: &Event) -> Result<(), Divergence> {
        let run = &event.run;
        // A limit on time or on shared tokens that was reached is in the record, as a `Stopping`.
        // So it is never time here, and the tokens are not counted.
        match (self.scheduler.next(run, 0, |rule| rule != Rule::SharedTokenLimit), &event.kind) {
            (_, EventKind::Started(recorded)) => {
                compare_setup(&self.performer(event)?, event, recorded).await?;
                if event.parent.is_none() {
                    return Ok(());
                }
            }
            (
                _,
                EventKind::Resumed { .. } | EventKind::Decided { .. } | EventKind::Stopping { .. },
            ) => {}
            (Next::Record(today), recorded) => same("the loop's decision", recorded, &today)?,
            (Next::Perform(Step(Some(Action::Check { call, approved }))), recorded) => {
                let subject = format!("the check of the call to `{}`", call.name);
                let machine = self.scheduler.tree().machine(run);
                let setup = machine.map_err(|error| impossible(event, error))?.setup();
                let mut today = self.performer(event)?.check_call(setup, call, approved).await;
                keep_recorded_arguments(recorded, &mut today);
                same(&subject, recorded, &today)?;
            }
            (Next::Perform(step), EventKind::CallStarted { id }) if step.runs(id) => {
                let task = self.scheduler.begin(run, step, event.time);
                let work = task.map_err(|error| impossible(event, error))?.map(|task| task.work);
                if let Some(work @ Work::Act { .. }) = work.filter(|_| self.live_skills) {
                    self.running.insert((run.clone(), id.clone()), work);
                }
                self.scheduler.take_event();
                return Ok(());
            }
            (_, recorded @ EventKind::CallEnded { result, .. }) => {
                if let Some(work) = self.running.remove(&(run.clone(), result.id.clone())) {
                    let subject = format!("the result of `{}`", work.summary());
                    let today = self.performer(event)?.perform(run, work, &Deltas::default()).await;
                    same(&subject, recorded, &today.map_err(|cause| impossible(event, cause))?)?;
                }
            }
            _ => {}
        }
        self.scheduler.apply(event).map_err(|error| impossible(event, error))
    }

    /// The performer of the agent that `event` is from.
    fn performer(&self, event: &Event) -> Result<Performer, Divergence> {
        let path = match event.parent {
            None => Some(&[][..]),
            Some(_) => self.scheduler.delegation(&event.run).map(|delegation| &*delegation.path),
        };
        let descend = |outer: Performer, name: &String| outer.sub_agent(name);
        let performer = path.and_then(|path| path.iter().try_fold(self.root.clone(), descend));
        performer.ok_or_else(|| impossible(event, "no such sub-agent"))
    }
}

async fn compare_setup(
    performer: &Performer,
    event: &Event,
    recorded: &Setup,
) -> Result<(), Divergence> {
    let today = performer.renew(recorded).await.map_err(|cause| impossible(event, cause))?;
    same("the system prompt", &recorded.system, &today.system)?;
    let names = |setup: &Setup| Vec::from_iter(setup.skills.iter().map(|spec| spec.name.clone()));
    same("the list of skills", &names(recorded), &names(&today))?;
    for (recorded, today) in recorded.skills.iter().zip(&*today.skills) {
        same(&format!("the spec of `{}`", today.name), recorded, today)?;
    }
    Ok(())
}

/// Release 0.1 recorded coerced arguments however long they were.
fn keep_recorded_arguments(recorded: &EventKind, today: &mut EventKind) {
    if let (
        EventKind::CallChecked { arguments: recorded, .. },
        EventKind::CallChecked { arguments: today @ None, coercions, .. },
    ) = (recorded, today)
        && !coercions.is_empty()
    {
        today.clone_from(recorded);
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
