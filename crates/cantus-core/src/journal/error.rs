use std::{
    error::Error,
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Why a [`Journal`](super::Journal), or an [`EventLog`](crate::event::EventLog), could not be read or written.
#[derive(Clone, Debug)]
pub struct JournalError {
    kind: JournalErrorKind,
    path: PathBuf,
    line: Option<u64>,
    message: String,
    io: Option<Arc<io::Error>>,
}

/// A [`JournalError`], by what a caller can do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum JournalErrorKind {
    /// The system refused a read or a write.
    Io,
    /// Another run is writing the file.
    InUse,
    /// A new run was given a file that already holds one.
    HasRun,
    /// The file holds no run to read or resume.
    NoRun,
    /// The file is no journal, or a line other than the last is damaged.
    Damaged,
    /// A newer release of cantus wrote the file.
    NewerVersion,
}

impl JournalError {
    pub(super) fn new(kind: JournalErrorKind, path: &Path, message: impl fmt::Display) -> Self {
        Self { kind, path: path.to_owned(), line: None, message: message.to_string(), io: None }
    }

    pub(super) fn io(path: &Path, error: io::Error) -> Self {
        let base = Self::new(JournalErrorKind::Io, path, &error);
        Self { io: Some(Arc::new(error)), ..base }
    }

    pub(crate) fn of_log(error: io::Error) -> Self {
        Self::io(Path::new(""), error)
    }

    pub(super) fn at(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    /// What a caller can do about it.
    pub fn kind(&self) -> JournalErrorKind {
        self.kind
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<u64> {
        self.line
    }
}

impl fmt::Display for JournalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_os_str().is_empty() {
            true => f.write_str("the run's log")?,
            false => write!(f, "journal {}", self.path.display())?,
        }
        if let Some(line) = self.line {
            write!(f, ", line {line}")?;
        }
        write!(f, ": {}", self.message)
    }
}

impl Error for JournalError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.io.as_deref()?)
    }
}
