use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::{
    BoxFuture, CallResult, Context,
    event::{CheckedCall, Decision},
};

type Before = dyn Fn(CheckedCall, Context) -> BoxFuture<'static, Decision> + Send + Sync;
type After = dyn Fn(CheckedCall, CallResult, Context) -> BoxFuture<'static, Decision> + Send + Sync;

#[derive(Default)]
pub(crate) struct Hooks {
    pub(crate) before: Vec<Box<Before>>,
    pub(crate) after: Vec<Box<After>>,
}

/// A hook may be a guard, so one that panics stops the run rather than letting the call through.
pub(crate) async fn ask(hook: impl FnOnce() -> BoxFuture<'static, Decision>) -> Decision {
    let decided = AssertUnwindSafe(async { hook().await }).catch_unwind().await;
    decided.unwrap_or_else(|_| Decision::Stop("a hook panicked".into()))
}
