use std::{error::Error, fmt};

use cantus_core::Run;

/// Why a call to Temporal, or a run on it, failed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct TemporalError {
    kind: TemporalErrorKind,
    message: String,
    run: Option<Box<Run>>,
    source: Option<Box<dyn Error + Send + Sync>>,
}

/// A [`TemporalError`], by what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TemporalErrorKind {
    /// A setting, an input or a decision is wrong or too large: mend it.
    Invalid,
    /// The server refused the key or the certificate: mend them.
    Authentication,
    /// The server cannot be reached, or is overloaded: try again later. No run is lost.
    Unavailable,
    /// There is no such run or namespace, or its history is past the namespace's retention.
    NotFound,
    /// A run with this id exists: [attach](crate::Client::attach) to it.
    AlreadyStarted,
    /// The history is not one that this release of cantus can read or replay.
    Incompatible,
    /// The run failed, or was terminated. [`TemporalError::run`] has its events.
    RunFailed,
    /// The run has its answer or has ended, so a message did not reach it: start another run.
    TooLate,
}

impl TemporalError {
    pub(crate) fn new(kind: TemporalErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string(), run: None, source: None }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(TemporalErrorKind::Invalid, message)
    }

    pub(crate) fn incompatible(error: impl fmt::Display) -> Self {
        let message = format!("cannot read the workflow's history: {error}");
        Self::new(TemporalErrorKind::Incompatible, message)
    }

    pub(crate) fn failed(message: impl fmt::Display, run: Option<Run>) -> Self {
        Self { run: run.map(Box::new), ..Self::new(TemporalErrorKind::RunFailed, message) }
    }

    /// An error of Temporal's SDK, met while trying to do `what`.
    pub(crate) fn of_sdk(what: &str, error: impl Error + Send + Sync + 'static) -> Self {
        let causes = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let (kind, reason) = match causes().find_map(|cause| cause.downcast_ref()) {
            Some(status) => (kind_of(status), status.message().to_owned()),
            None => (TemporalErrorKind::Unavailable, causes().last().unwrap_or(&error).to_string()),
        };
        Self { source: Some(error.into()), ..Self::new(kind, format!("cannot {what}: {reason}")) }
    }

    /// What a caller can do about it.
    pub fn kind(&self) -> TemporalErrorKind {
        self.kind
    }

    /// The failed run, if it had started. [`Agent::resume`](cantus_core::Agent::resume) takes it.
    pub fn run(&self) -> Option<&Run> {
        self.run.as_deref()
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "gRPC's other codes all mean the same here")]
fn kind_of(status: &temporalio_client::tonic::Status) -> TemporalErrorKind {
    use temporalio_client::tonic::Code;
    match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => TemporalErrorKind::Authentication,
        Code::InvalidArgument | Code::FailedPrecondition => TemporalErrorKind::Invalid,
        Code::NotFound => TemporalErrorKind::NotFound,
        Code::AlreadyExists => TemporalErrorKind::AlreadyStarted,
        _ => TemporalErrorKind::Unavailable,
    }
}
