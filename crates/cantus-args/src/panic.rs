//! Contains panics in the application's code.

use std::{any::Any, panic::AssertUnwindSafe};

/// Runs users' code, and gives the message if it panics.
#[inline]
pub fn catch_panic<T>(code: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(AssertUnwindSafe(code)).map_err(panic_message)
}

pub fn panic_message(payload: Box<dyn Any + Send>) -> String {
    match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
    }
}
