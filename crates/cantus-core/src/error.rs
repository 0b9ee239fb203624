use std::{error::Error, fmt};

use crate::{
    JournalError, RegistryError, Run,
    event::{Event, Outcome},
    machine::OutOfOrder,
    memory::MemoryError,
    model::ModelError,
};

/// A run that could not start or go on. What a skill or a model's arguments do wrong is never
/// this: it goes back to the model.
pub struct RunError(Box<(Cause, Option<Run>)>);

impl RunError {
    pub(crate) fn new(cause: Cause, run: Option<Run>) -> Self {
        Self(Box::new((cause, run)))
    }

    /// What failed.
    pub fn cause(&self) -> &Cause {
        &self.0.0
    }

    /// The run so far, which can be [resumed](crate::Agent::resume). `None` if it never started.
    pub fn run(&self) -> Option<&Run> {
        self.0.1.as_ref()
    }

    /// The events so far.
    pub fn stream(&self) -> &[Event] {
        self.run().map_or(&[], Run::stream)
    }
}

impl Run {
    /// The model's final text.
    ///
    /// # Errors
    /// If the run ended or paused without one. The error holds the run.
    pub fn into_answer(self) -> Result<String, RunError> {
        match self.answer() {
            Some(answer) => Ok(answer.to_owned()),
            None => Err(RunError::new(Cause::NoAnswer(self.outcome().clone()), Some(self))),
        }
    }
}

impl From<Cause> for RunError {
    fn from(cause: Cause) -> Self {
        Self::new(cause, None)
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause().fmt(f)
    }
}

impl fmt::Debug for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunError").field("cause", self.cause()).finish_non_exhaustive()
    }
}

impl Error for RunError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause().source()
    }
}

/// What is behind a [`RunError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// The model gave no reply.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The memory could not be read or written.
    #[error(transparent)]
    Memory(#[from] MemoryError),
    /// The journal could not be read or written.
    #[error(transparent)]
    Journal(#[from] JournalError),
    /// The registry has a [conflict](crate::Registry::conflict).
    #[error(transparent)]
    Registry(#[from] RegistryError),
    /// The run ended in another way than by answering. Only [`Run::into_answer`] and a
    /// [`TextStream`](crate::TextStream) make an error of that.
    #[error("the run has no answer: {0}")]
    NoAnswer(Outcome),
    /// The program asked for something that cannot be, such as a decision on a call that does
    /// not wait for one.
    #[error("{0}")]
    Invalid(String),
}

impl Cause {
    pub(crate) fn invalid(error: impl fmt::Display) -> Self {
        Self::Invalid(error.to_string())
    }

    pub(crate) fn out_of_order(error: OutOfOrder) -> Self {
        Self::invalid(error)
    }
}
