//! The driver that takes the model's turns, and all else that came from outside, from a record.

use std::{collections::HashMap, fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use super::{Performer, result_size::Cut};
use crate::{
    BoxFuture, CallResult, Context, Registry, Spec,
    args::schema,
    config::Config,
    event::{Event, EventKind, Setup},
    json::json_text,
    machine::{Action, Next, prompts},
    scheduler::{Rule, Scheduler, Step, Task, Work},
};

/// Checks today's code against a recorded run: the system prompt, the skills' specs, the check on
/// each call's arguments, the guards, the hooks before a turn or a call, and the loop's own
/// decisions. Await it.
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

    /// Uses these skills, as the recorded run [did](crate::RunBuilder::registry).
    pub fn registry(mut self, registry: Registry) -> Self {
        Arc::make_mut(&mut self.agent).registry = Some(registry);
        self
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
    running: HashMap<(Arc<str>, String), Task>,
}

impl Replayer {
    async fn take(&mut self, event: &Event) -> Result<(), Divergence> {
        if !self.is_from_outside(event) {
            let EventKind::Started(recorded) = &event.kind else {
                return self.take_step(event).await;
            };
            let path = match self.scheduler.delegation(&event.run) {
                Some(delegation) => &delegation.path[..],
                None if event.parent.is_none() => &[],
                None => return Err(impossible(event, "no such sub-agent")),
            };
            let performer = self.root.at(path).map_err(|reason| impossible(event, reason))?;
            let today =
                performer.renew(recorded).await.map_err(|cause| impossible(event, cause))?;
            compare_setups(recorded, &today)?;
            if event.parent.is_none() {
                return Ok(());
            }
        }
        self.scheduler.apply(event).map_err(|error| impossible(event, error))
    }

    /// Whether today's code has no say in `event`.
    fn is_from_outside(&self, event: &Event) -> bool {
        let tree = self.scheduler.tree();
        // Steering can come in after the work that gave the event had begun.
        let overtakes_steering =
            !matches!(event.kind, EventKind::InputChecked { .. } | EventKind::Started(_))
                && tree.get(&event.run).is_some_and(|machine| machine.due_steering().is_some());
        event.starts_within_a_skill()
            || [Some(&event.run), event.parent.as_ref()]
                .into_iter()
                .flatten()
                .any(|run| tree.is_within_a_skill(run))
            || overtakes_steering
            || matches!(
                event.kind,
                EventKind::Resumed { .. }
                    | EventKind::Steered { .. }
                    | EventKind::Decided { .. }
                    | EventKind::CallAnswered { .. }
                    | EventKind::CutShort { .. }
                    | EventKind::Cited { .. }
                    | EventKind::Stopping { .. }
            )
    }

    async fn take_step(&mut self, event: &Event) -> Result<(), Divergence> {
        let run = &event.run;
        // A limit on time or on shared tokens that was reached is in the record, as a `Stopping`.
        // So it is never time here, and the tokens are not counted.
        match (self.scheduler.next(run, 0, |rule| rule != Rule::SharedTokenLimit), &event.kind) {
            (Next::Record(today), recorded) => same("the loop's decision", recorded, &today)?,
            (Next::Perform(step), EventKind::CallStarted { id }) if step.runs(id) => {
                let task = self.scheduler.begin(run, step, event.time);
                let task = task.map_err(|error| impossible(event, error))?;
                let is_live =
                    |task: &Task| self.live_skills && matches!(task.work, Work::Act { .. });
                self.running
                    .extend(task.filter(is_live).map(|task| ((run.clone(), id.clone()), task)));
                self.scheduler.take_event();
                return Ok(());
            }
            (Next::Perform(Step(Some(action))), _) if subject_of(&action).is_some() => {
                let subject = subject_of(&action).unwrap_or_default();
                let task = self
                    .scheduler
                    .task_for(run, action)
                    .map_err(|error| impossible(event, error))?;
                self.compare(&subject, task, event).await?;
            }
            (
                _,
                EventKind::CallEnded { result: CallResult { id, .. }, .. }
                | EventKind::CallDeferred { id, .. },
            ) => {
                if let Some(task) = self.running.remove(&(run.clone(), id.clone())) {
                    self.compare(&format!("the result of `{}`", task.work.summary()), task, event)
                        .await?;
                }
            }
            _ => {}
        }
        self.scheduler.apply(event).map_err(|error| impossible(event, error))
    }

    /// Performs `task`, and compares what it gives with the recorded `event`.
    async fn compare(&self, subject: &str, task: Task, event: &Event) -> Result<(), Divergence> {
        let mut performer = self.root.at(&task.path).map_err(|reason| impossible(event, reason))?;
        if let EventKind::CallEnded { cut_from: None, .. } = event.kind {
            performer.cut = Cut::End;
        }
        let today =
            performer.perform_detached(task).await.map_err(|cause| impossible(event, cause))?;
        match (&event.kind, today.kind) {
            (EventKind::HandedOff(recorded), EventKind::HandedOff(today)) => {
                compare_setups(recorded, &today)
            }
            (recorded, today) => same(subject, recorded, &as_it_was_stored(recorded, today)),
        }
    }
}

/// What a replay calls `action`, if it performs it. The rest take their results from the record.
fn subject_of(action: &Action) -> Option<String> {
    match action {
        Action::CheckInput { .. } => Some("the check of the input".into()),
        Action::PlanTurn { .. } => Some("the hook before the turn".into()),
        Action::HandOff { via, .. } => Some(format!("the handoff `{via}`")),
        Action::Check { call, .. } => Some(format!("the check of the call to `{}`", call.name)),
        Action::GuardAnswer(_) => Some("the check of the answer".into()),
        Action::Recall
        | Action::Retrieve { .. }
        | Action::Summarize { .. }
        | Action::Ask { .. }
        | Action::Run { .. }
        | Action::Finish { .. }
        | Action::CheckAnswer(_)
        | Action::Remember(_) => None,
    }
}

fn compare_setups(recorded: &Setup, today: &Setup) -> Result<(), Divergence> {
    same("the system prompt", &own_prompt(recorded), &own_prompt(today))?;
    let output = |setup: &Setup| setup.output.as_deref().map(comparable);
    same("the type of the answer", &output(recorded), &output(today))?;
    // The record has no place at which to ask a hook that it was made without. A fork's first
    // steps were made by another agent.
    if today.hooks.has_more_than(recorded.hooks) && recorded.forked_from.is_none() {
        same("the list of guards and hooks", &recorded.hooks, &today.hooks)?;
    }
    let names = |setup: &Setup| Vec::from_iter(setup.skills.iter().map(|spec| spec.name.clone()));
    same("the list of skills", &names(recorded), &names(today))?;
    for (recorded, today) in recorded.skills.iter().zip(&*today.skills) {
        same(&format!("the spec of `{}`", today.name), &comparable(recorded), &comparable(today))?;
    }
    Ok(())
}

/// The system prompt without the answer's schema, whose properties release 0.1 sorted.
fn own_prompt(setup: &Setup) -> &str {
    if setup.output.is_some() {
        prompts::before_output_schema(&setup.system)
    } else {
        &setup.system
    }
}

fn comparable(spec: &Spec) -> Value {
    let mut json = spec.to_json();
    schema::as_first_published(&mut json["args_schema"]);
    json
}

/// `today`, with the record's own choice of what was small enough to store.
fn as_it_was_stored(recorded: &EventKind, mut today: EventKind) -> EventKind {
    // They only inform, and the rules that find them may have improved.
    if let (
        EventKind::CallChecked { sources: recorded, .. },
        EventKind::CallChecked { sources, .. },
    ) = (recorded, &mut today)
    {
        sources.clone_from(recorded);
    }
    // The machine marks a result for the agents that ran within its skill.
    if let (EventKind::CallEnded { result: recorded, .. }, EventKind::CallEnded { result, .. }) =
        (recorded, &mut today)
    {
        result.untrusted |= recorded.untrusted;
    }
    match (recorded, &mut today) {
        (
            EventKind::CallChecked { arguments: recorded, .. },
            EventKind::CallChecked { arguments: today @ None, coercions, .. },
        ) if !coercions.is_empty() => today.clone_from(recorded),
        (EventKind::CallEnded { kept: None, .. }, EventKind::CallEnded { kept, .. }) => {
            *kept = None
        }
        _ => {}
    }
    today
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
