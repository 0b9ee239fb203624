use std::{fmt, path::Path};

/// Why an evaluation could not be read, run or written, or did not reach the rate that it had to.
#[derive(Clone)]
pub struct EvalError(String);

impl EvalError {
    pub(crate) fn new(why: impl fmt::Display) -> Self {
        Self(why.to_string())
    }

    pub(crate) fn at(path: &Path, why: impl fmt::Display) -> Self {
        Self(format!("{}: {why}", path.display()))
    }

    pub(crate) fn at_line(path: &Path, line: usize, why: impl fmt::Display) -> Self {
        Self(format!("{}, line {line}: {why}", path.display()))
    }
}

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A failed test prints its error with `Debug`.
impl fmt::Debug for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for EvalError {}
