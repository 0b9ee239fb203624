use std::{any::Any, fmt, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

/// What a skill can know that the model never sees: the application's own values, the id of the
/// call, and whether its result is still wanted.
///
/// ```
/// # use cantus_core::Context;
/// struct Tenant(&'static str);
///
/// // In a run, the values are those given to `AgentBuilder::with` and `RunBuilder::with`.
/// let context = Context::new().with(Tenant("north"));
/// assert_eq!(context.get::<Tenant>()?.0, "north");
/// # Ok::<(), cantus_core::MissingValue>(())
/// ```
#[derive(Clone, Default)]
pub struct Context {
    // A run holds a handful of values, so a list beats a map.
    values: Arc<Vec<Arc<dyn Any + Send + Sync>>>,
    call_id: String,
    cancel: Cancel,
    /// The run that made the call.
    host: Option<Arc<dyn ReportProgress>>,
    /// Wakes whoever times the call, if progress buys it more time.
    heartbeat: Option<Arc<Notify>>,
    answer: Option<Arc<Answer>>,
}

/// What came from outside the run, for a skill that asked a [question](crate::Output::question).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// The details that the skill asked with.
    pub question: Value,
    /// What the run was [resumed with](crate::RunBuilder::with_result).
    pub value: Value,
}

/// All that a skill's own module knows of the run that calls it.
pub(crate) trait ReportProgress: Any + Send + Sync {
    fn report_progress(&self, call: &str, message: String);
}

struct Listener<F>(F);

impl<F: Fn(String) + Send + Sync + 'static> ReportProgress for Listener<F> {
    fn report_progress(&self, _: &str, message: String) {
        self.0(message);
    }
}

impl Context {
    /// A context with no values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a value, which hides any earlier one of its type.
    #[must_use]
    pub fn with<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        Arc::make_mut(&mut self.values).push(Arc::new(value));
        self
    }

    /// Ties the context to `cancel`.
    #[must_use]
    pub fn with_cancel(self, cancel: Cancel) -> Self {
        Self { cancel, ..self }
    }

    /// Passes a skill's [progress](Self::report_progress) to `listen`, which must not block. This
    /// is for a skill that is run outside an agent.
    #[doc(hidden)]
    #[must_use]
    pub fn with_progress(self, listen: impl Fn(String) + Send + Sync + 'static) -> Self {
        self.with_host(Some(Arc::new(Listener(listen))))
    }

    /// The application's value of type `T`.
    ///
    /// # Errors
    /// If the application supplied none. The error names the type.
    pub fn get<T: 'static>(&self) -> Result<&T, MissingValue> {
        let newest = self.values.iter().rev().find_map(|value| value.downcast_ref());
        newest.ok_or(MissingValue(std::any::type_name::<T>()))
    }

    /// The id of this call, which stays the same if the call is run again after a resume.
    /// It is empty outside an agent's call.
    pub fn call_id(&self) -> &str {
        &self.call_id
    }

    /// The answer to the [question](crate::Output::question) that this call last asked, if it has
    /// asked one.
    pub fn answer(&self) -> Option<&Answer> {
        self.answer.as_deref()
    }

    /// Whether the call timed out, or its run was cancelled or dropped.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.0.is_cancelled()
    }

    /// Waits until [`is_cancelled`](Self::is_cancelled) is true.
    pub async fn cancelled(&self) {
        self.cancel.0.cancelled().await;
    }

    /// Tells whoever watches the run how far this call has come, as a
    /// [`Delta::Progress`](crate::model::Delta::Progress). The model is not told, and nothing is
    /// stored. It resets the timeout of a skill that has a [cap](crate::Skill::with_max_time).
    pub fn report_progress(&self, message: impl Into<String>) {
        self.heartbeat.iter().for_each(|heartbeat| heartbeat.notify_one());
        if let Some(host) = self.host.as_ref().filter(|_| !self.is_cancelled()) {
            host.report_progress(&self.call_id, message.into());
        }
    }

    pub(crate) fn host(&self) -> Option<&Arc<dyn ReportProgress>> {
        self.host.as_ref()
    }

    pub(crate) fn with_host(self, host: Option<Arc<dyn ReportProgress>>) -> Self {
        Self { host, ..self }
    }

    pub(crate) fn with_answer(self, answer: Option<Arc<Answer>>) -> Self {
        Self { answer, ..self }
    }

    pub(super) fn with_heartbeat(self, heartbeat: Option<Arc<Notify>>) -> Self {
        Self { heartbeat, ..self }
    }

    /// This context, with the values of `top` over its own.
    pub(crate) fn under(&self, top: &Self) -> Self {
        Self { values: top.over(self).values, ..self.clone() }
    }

    /// This context, with the values of `base` beneath its own.
    pub(crate) fn over(&self, base: &Self) -> Self {
        let values = Arc::new(base.values.iter().chain(&*self.values).cloned().collect());
        Self { values, ..self.clone() }
    }

    /// The same values for one call, which can be cancelled without cancelling its run.
    pub(crate) fn for_call(&self, call_id: &str) -> Self {
        let cancel = Cancel(self.cancel.0.child_token());
        Self {
            values: self.values.clone(),
            call_id: call_id.to_owned(),
            cancel,
            host: self.host.clone(),
            heartbeat: self.heartbeat.clone(),
            answer: None,
        }
    }

    /// Cancels this context when the guard is dropped, unless it was disarmed.
    pub(crate) fn cancel_on_drop(&self) -> tokio_util::sync::DropGuard {
        self.cancel.0.clone().drop_guard()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("call_id", &self.call_id).finish_non_exhaustive()
    }
}

/// A switch that cancels the runs and calls that were given a clone of it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(CancellationToken);

impl Cancel {
    /// A switch that is off.
    pub fn new() -> Self {
        Self::default()
    }

    /// Throws the switch, for good.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

/// A skill asked its [`Context`] for a value that the application did not supply.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the context holds no value of type `{0}`")]
pub struct MissingValue(&'static str);
