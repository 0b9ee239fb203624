//! Evaluations and crash tests for cantus agents.
//!
//! ```
//! use cantus_core::{Agent, testing::ScriptedModel};
//! use cantus_eval::{Case, Eval};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let cases = [Case::new("capital", "日本的首都是哪裡？").says("東京")];
//! let agent = Agent::new(ScriptedModel::new().say("是東京。"));
//! Eval::new(cases, &folder).agent("today", agent).await?.require(1.0)?;
//! # Ok(())
//! # }
//! ```

mod attempt;
mod canned;
mod case;
mod case_file;
mod checks;
mod crash;
mod error;
mod eval;
mod folder;
mod from_run;
mod judge;
mod report;

pub use self::{
    attempt::{Attempt, Finding, Verdict},
    case::Case,
    crash::{CrashFailure, crash_test},
    error::EvalError,
    eval::Eval,
    report::{Comparison, Report, Score},
};

type Result<T, E = EvalError> = std::result::Result<T, E>;

/// Locks data that no panic can leave half changed, so poisoning is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Does file work off the runtime's threads.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(EvalError::new)?
}

/// What a panic said, as that of a failed `assert!` does.
fn panic_message(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    text.unwrap_or("it panicked").to_owned()
}
