//! The builder's guards and hooks.
//!
//! An async closure that borrows from what it captured is no `Fn`. So these take any closure that
//! can be cloned, and call a clone each time. The two of release 0.1 keep their signatures.

use std::time::Duration;

use super::AgentBuilder;
use crate::{
    CallResult, Context, Message,
    event::{CheckedCall, Decision},
    hooks::Hook,
    model::Request,
};

impl AgentBuilder {
    /// Asks `guard` about the user's message before the memory, the model or any skill sees it, and
    /// about each [steering](crate::Steering) message.
    ///
    /// `Change(text)` replaces its text. `Deny(reason)` ends the run as `Refused`, or drops a
    /// steering message. `Stop(reason)` ends the run as `Stopped`.
    pub fn check_input<F>(
        mut self,
        guard: impl FnOnce(Message, Context) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        let ask = move |message, context| guard.clone()(message, context);
        self.0.hooks.input.push(Hook::new("`check_input`", ask));
        self
    }

    /// Asks `guard` about the answer before it is streamed, remembered or returned.
    ///
    /// `Change(text)` replaces it, `Deny(reason)` sends the model back with the reason, and
    /// `Stop(reason)` ends the run with no answer.
    pub fn check_answer<F>(
        mut self,
        guard: impl FnOnce(String, Context) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        let ask = move |answer, context| guard.clone()(answer, context);
        self.0.hooks.answer.push(Hook::new("`check_answer`", ask));
        self
    }

    /// Streams text as it is written, though [`check_answer`](Self::check_answer) has yet to see it.
    pub fn stream_unchecked(mut self, enabled: bool) -> Self {
        self.0.streams_unchecked = enabled;
        self
    }

    /// Shows `hook` the step, from 1, and the request before each turn of the model. It gives
    /// `Allow`, `Stop(reason)`, or [`TurnSettings`](crate::TurnSettings) for that turn.
    pub fn before_turn<F>(
        mut self,
        hook: impl FnOnce(u32, Request, Context) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        let ask = move |(step, request), context| hook.clone()(step, request, context);
        self.0.hooks.turn.push(Hook::new("`before_turn`", ask));
        self
    }

    /// Asks `hook` about each call whose arguments passed the check, before any call of its turn
    /// runs. Hooks are asked in the order that they were added. One that panics stops the run.
    #[rustfmt::skip] // The compiler quotes the one line between the name and the bound.
    pub fn before_call<F>(mut self,
        // To use a pool: move |call, cx| { let pool = pool.clone(); async move { … } }
        hook: impl Fn(CheckedCall, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        self.0.hooks.before.push(Hook::new("a hook", hook).untimed());
        self
    }

    /// Like [`before_call`](Self::before_call), for every call of the run: those of sub-agents, of
    /// agents that it is handed to, and of agents that its skills run. It is asked last.
    pub fn policy<F>(
        mut self,
        policy: impl FnOnce(CheckedCall, Context) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        let ask = move |call, context| policy.clone()(call, context);
        self.0.hooks.policies.push(Hook::new("the policy", ask));
        self
    }

    /// Asks `hook` about the result of each skill that ran, before it is recorded or shown.
    #[rustfmt::skip] // The compiler quotes the one line between the name and the bound.
    pub fn after_call<F>(mut self,
        // To use a pool: move |call, result, cx| { let pool = pool.clone(); async move { … } }
        hook: impl Fn(CheckedCall, CallResult, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        let ask = move |(call, result), context| hook(call, result, context);
        self.0.hooks.after.push(Hook::new("a hook", ask).untimed());
        self
    }

    /// Asks `check` about each result with which `skill` succeeds, before any
    /// [`after_call`](Self::after_call). `Deny(feedback)` gives the model that in its place.
    pub fn check_result<F>(
        mut self,
        skill: impl Into<String>,
        check: impl FnOnce(CheckedCall, CallResult, Context) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Decision> + Send + 'static,
    {
        let ask = move |(call, result), context| check.clone()(call, result, context);
        self.0.hooks.results.push((skill.into(), Hook::new("`check_result`", ask)));
        self
    }

    /// Stops the run if a guard or a hook takes longer than this. The default is two minutes, but
    /// none for `before_call` and `after_call`, which may be waiting for a person.
    pub fn hook_timeout(mut self, timeout: Duration) -> Self {
        self.0.hooks.timeout = Some(timeout);
        self
    }
}
