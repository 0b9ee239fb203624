//! The application's functions that decide on a step of a run.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;

use crate::{
    BoxFuture, CallResult, Context, Message,
    event::{CheckedCall, Decision},
    model::Request,
};

/// How long a hook may take, unless the agent says otherwise.
const TIMEOUT: Duration = Duration::from_secs(120);

type Function<Input> = dyn Fn(Input, Context) -> BoxFuture<'static, Decision> + Send + Sync;

/// A function that decides on an `Input`.
#[derive(Clone)]
pub(crate) struct Hook<Input> {
    /// How the outcome names it if it fails.
    subject: &'static str,
    function: Arc<Function<Input>>,
    timeout: Option<Duration>,
}

impl<Input> Hook<Input> {
    pub(crate) fn new<F: Future<Output = Decision> + Send + 'static>(
        subject: &'static str,
        function: impl Fn(Input, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        let function = Arc::new(move |input, context| function(input, context).boxed());
        Self { subject, function, timeout: Some(TIMEOUT) }
    }

    /// For a hook that may be waiting for a person.
    pub(crate) fn untimed(self) -> Self {
        Self { timeout: None, ..self }
    }

    /// A hook may be a guard, so one that panics or hangs stops the run and lets nothing through.
    pub(crate) async fn ask(&self, input: Input, context: Context) -> Decision {
        let Self { subject, function, timeout } = self;
        let asking = AssertUnwindSafe(async { function(input, context).await }).catch_unwind();
        let decided = match *timeout {
            Some(limit) => tokio::time::timeout(limit, asking).await.map_err(|_| limit),
            None => Ok(asking.await),
        };
        match decided {
            Ok(Ok(decision)) => decision,
            Ok(Err(_)) => Decision::Stop(format!("{subject} panicked")),
            Err(limit) => Decision::Stop(format!("{subject} did not decide within {limit:?}")),
        }
    }
}

/// An agent's hooks, each kind in the order that they are asked.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) input: Vec<Hook<Message>>,
    pub(crate) turn: Vec<Hook<(u32, Request)>>,
    pub(crate) before: Vec<Hook<CheckedCall>>,
    pub(crate) policies: Vec<Hook<CheckedCall>>,
    /// Each with the name of the skill whose results it checks.
    pub(crate) results: Vec<(String, Hook<(CheckedCall, CallResult)>)>,
    pub(crate) after: Vec<Hook<(CheckedCall, CallResult)>>,
    pub(crate) answer: Vec<Hook<String>>,
    pub(crate) timeout: Option<Duration>,
}

impl Hooks {
    /// Whether any hook is asked about a call's result.
    pub(crate) fn sees_results(&self) -> bool {
        !self.results.is_empty() || !self.after.is_empty()
    }

    /// Gives every hook the agent's timeout, if it set one.
    pub(crate) fn apply_timeout(&mut self) {
        fn set<'a, Input: 'a>(
            hooks: impl IntoIterator<Item = &'a mut Hook<Input>>,
            limit: Duration,
        ) {
            hooks.into_iter().for_each(|hook| hook.timeout = Some(limit));
        }
        let Self { input, turn, before, policies, results, after, answer, timeout } = self;
        let Some(limit) = *timeout else { return };
        set(input, limit);
        set(turn, limit);
        set(before.iter_mut().chain(policies), limit);
        set(results.iter_mut().map(|(_, hook)| hook).chain(after), limit);
        set(answer, limit);
    }
}
