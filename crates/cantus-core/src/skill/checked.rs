//! A call between its check and its run.

use std::{
    fmt,
    panic::AssertUnwindSafe,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{Either, select},
};
use serde_json::Value;
use tokio::sync::Notify;

use super::{
    CallError, Context, Output, Skill,
    binder::Arguments,
    catch_panic, debug,
    handle::{Approval, Inner, Runner},
    threads,
};
use crate::{
    args::{
        ArgsError, Coercion,
        walk::{Clean, Rules},
        with_defaults,
    },
    json::{Readable, json_value},
    panic::panic_message,
};

/// A call whose arguments have passed, ready to run. It borrows what was sent until it is run.
pub struct Checked<'a> {
    skill: Skill,
    arguments: Arguments,
    sent: Sent<'a>,
    needs_approval: bool,
}

/// The arguments before they were typed. Few callers ask for them as a `Value`, so that is made
/// from this on demand.
pub(super) enum Sent<'a> {
    Json(&'a str),
    #[cfg(feature = "protobuf")]
    Protobuf(&'a [u8]),
    Walked(Box<Clean>),
}

impl<'a> Checked<'a> {
    pub(super) fn from_json(skill: Skill, raw: &'a str, strict: bool) -> Result<Self, CallError> {
        let mut faults = Vec::new();
        let quick =
            catch_panic(|| skill.0.binder.as_ref()?.bind_json(&skill.0.plan, raw, &mut faults));
        if let Ok(Some(arguments)) = quick {
            return Self::new(skill, arguments, Sent::Json(raw));
        }
        Self::walked(skill, |skill| {
            quick.map_err(CallError::Panicked)?;
            ArgsError::of(faults, 0)?;
            if let Some(fault) = &skill.fault {
                return Err(CallError::Unusable(fault.clone().into()));
            }
            Ok(skill.plan.clean(raw, skill.rules(strict))?)
        })
    }

    /// The call that `walk` makes clean, where no quick path could read it.
    #[cold]
    pub(super) fn walked(
        skill: Skill,
        walk: impl FnOnce(&Inner) -> Result<Clean, CallError>,
    ) -> Result<Self, CallError> {
        let bind = || {
            let clean = walk(&skill.0)?;
            Ok((skill.0.bind_clean(&clean.json).map_err(|error| clean.name_formats(error))?, clean))
        };
        let bound = catch_panic(bind).map_err(CallError::Panicked).flatten();
        let (arguments, clean) = bound.inspect_err(|error| {
            if skill.0.debug {
                debug::refused(skill.name(), error);
            }
        })?;
        Self::new(skill, arguments, Sent::Walked(Box::new(clean)))
    }

    #[inline(always)]
    pub(super) fn new(
        skill: Skill,
        arguments: Arguments,
        sent: Sent<'a>,
    ) -> Result<Self, CallError> {
        match &skill.0.approval {
            Approval::Never => Ok(Self { skill, arguments, sent, needs_approval: false }),
            Approval::Always => Ok(Self { skill, arguments, sent, needs_approval: true }),
            Approval::If(predicate) => {
                let predicate = predicate.clone();
                let call = Self { skill, arguments, sent, needs_approval: true };
                let asked = catch_panic(|| predicate(&call.arguments()));
                Ok(Self { needs_approval: asked.map_err(CallError::Panicked)?, ..call })
            }
        }
    }

    /// The skill that will run.
    pub fn skill(&self) -> &Skill {
        &self.skill
    }

    /// What was read as something other than what the model wrote. At most 1,000 are kept.
    pub fn coercions(&self) -> &[Coercion] {
        if let Sent::Walked(clean) = &self.sent { &clean.coercions } else { &[] }
    }

    /// What the skill will get: the arguments after coercion, with the schema's defaults.
    pub fn arguments(&self) -> Value {
        // Rust types and servers fill in their own defaults. Writing those out can break a rule, as
        // when two items of a set become equal.
        let json = self.clean_json(!self.skill.0.fill).or_else(|| self.clean_json(false));
        json.map_or(Value::Null, |json| sorted_value(&json))
    }

    /// The arguments as JSON text, in which what was left out is taken from `filled`.
    pub(crate) fn with_defaults_from(&self, filled: &Value) -> Option<String> {
        with_defaults(&self.clean_json(false)?, filled)
    }

    fn clean_json(&self, fill: bool) -> Option<String> {
        let plan = &self.skill.0.plan;
        match &self.sent {
            Sent::Json(json) if fill => Some(plan.clean(json, Rules::FILLED).ok()?.json),
            Sent::Json(json) => Some((*json).to_owned()),
            Sent::Walked(clean) if fill => {
                Some(plan.clean_value(plan.root, &clean.json, Rules::FILLED).ok()?.json)
            }
            Sent::Walked(clean) => Some(clean.json.clone()),
            #[cfg(feature = "protobuf")]
            Sent::Protobuf(message) => {
                Some(self.skill.0.layout().ok()?.clean(plan, message, fill).ok()?.json)
            }
        }
    }

    /// Whether someone should approve this call before it runs.
    pub fn needs_approval(&self) -> bool {
        self.needs_approval
    }

    /// Runs the skill, for at most its own timeout or else `default_timeout`.
    ///
    /// If the call times out or this future is dropped, `context` is cancelled. An async skill
    /// then stops; a sync one runs on, on a thread that holds up nothing.
    ///
    /// # Errors
    /// If the skill returns an error, panics or times out, or [defers](Output::deferred) its
    /// result, which only an agent can wait for.
    ///
    /// # Panics
    /// If there is a timeout, and no tokio runtime with its timer on.
    pub fn run(
        self,
        context: Context,
        default_timeout: Option<Duration>,
    ) -> impl Future<Output = Result<Output, CallError>> + Send + use<> {
        self.run_or_defer(context, default_timeout).map(|result| {
            let mut output = result?;
            let refusal = "the skill deferred its result, which only an agent's run can wait for";
            output.take_deferred().map_or(Ok(output), |_| Err(CallError::Failed(refusal.into())))
        })
    }

    pub(crate) fn run_or_defer(
        self,
        context: Context,
        default_timeout: Option<Duration>,
    ) -> impl Future<Output = Result<Output, CallError>> + Send + use<> {
        let traced = self.skill.0.debug.then(|| self.arguments());
        // A `Value` can take a hundred times its text, so a call that is only checked has none.
        let arguments = match (&self.skill.0.binder, &self.sent) {
            (None, Sent::Walked(clean)) => Box::new(sorted_value(&clean.json)),
            _ => self.arguments,
        };
        run(self.skill, arguments, traced, context, default_timeout)
    }
}

fn sorted_value(json: &str) -> Value {
    let mut value = json_value(json);
    value.sort_all_objects();
    value
}

async fn run(
    skill: Skill,
    arguments: Arguments,
    traced: Option<Value>,
    context: Context,
    default_timeout: Option<Duration>,
) -> Result<Output, CallError> {
    let started = traced.map(|arguments| {
        debug::called(skill.name(), &arguments);
        Instant::now()
    });
    let unfinished = context.cancel_on_drop();
    let timeout = skill.0.timeout.or(default_timeout);
    let result = match skill.0.max_time {
        Some(cap) => {
            let heartbeat = Arc::new(Notify::new());
            let context = context.with_heartbeat(Some(heartbeat.clone()));
            let running = Box::pin(execute(&skill.0.runner, arguments, context));
            Box::pin(within(Some(cap), while_alive(running, &heartbeat, timeout))).await
        }
        None => within(timeout, execute(&skill.0.runner, arguments, context)).await,
    };
    if !matches!(result, Err(CallError::TimedOut(_))) {
        unfinished.disarm();
    }
    if let Some(start) = started {
        debug::returned(skill.name(), &result, start.elapsed());
    }
    result
}

async fn within<T>(
    limit: Option<Duration>,
    work: impl Future<Output = Result<T, CallError>>,
) -> Result<T, CallError> {
    match limit {
        Some(limit) => {
            tokio::time::timeout(limit, work).await.unwrap_or(Err(CallError::TimedOut(limit)))
        }
        None => work.await,
    }
}

/// Waits for `running`, unless `heartbeat` is silent for as long as `idle`.
async fn while_alive(
    mut running: impl Future<Output = Result<Output, CallError>> + Unpin,
    heartbeat: &Notify,
    idle: Option<Duration>,
) -> Result<Output, CallError> {
    loop {
        let beat = pin!(heartbeat.notified());
        if let Either::Left((result, _)) = within(idle, select(&mut running, beat).map(Ok)).await? {
            return result;
        }
    }
}

async fn execute(
    runner: &Runner,
    arguments: Arguments,
    context: Context,
) -> Result<Output, CallError> {
    let returned = match runner {
        Runner::Blocking(function) => {
            let function = function.clone();
            let call = threads::run(move || catch_panic(|| function(arguments, context)));
            call.await
                .map_err(|error| CallError::Failed(format!("no thread to run on: {error}")))?
        }
        Runner::Async(function) => {
            let call = AssertUnwindSafe(async { function(arguments, context).await });
            call.catch_unwind().await.map_err(panic_message)
        }
    };
    returned.map_err(CallError::Panicked)?.map_err(CallError::Failed)
}

impl Inner {
    fn rules(&self, strict: bool) -> Rules {
        Rules { coerce: !(strict || self.strict), fill: self.fill }
    }

    fn bind_clean(&self, json: &str) -> Result<Arguments, ArgsError> {
        let unreadable = |why: String| ArgsError::syntax("JSON that can be read back", why);
        let Some(binder) = &self.binder else {
            let Readable =
                serde_json::from_str(json).map_err(|error| unreadable(error.to_string()))?;
            return Ok(Box::new(()));
        };
        let mut faults = Vec::new();
        let mut bound = binder.bind_json(&self.plan, json, &mut faults);
        if bound.is_none() && faults.is_empty() {
            bound = binder.bind_clean(&self.plan, json, &mut faults);
        }
        ArgsError::of(faults, 0)?;
        bound.ok_or_else(|| unreadable(crate::args::cut(json)))
    }
}

impl fmt::Debug for Checked<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checked").field("skill", &self.skill.name()).finish_non_exhaustive()
    }
}
