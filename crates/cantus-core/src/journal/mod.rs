//! A run's events in a file: a header line, then one JSON object a line.

mod error;
mod header;
mod reader;
mod redact;
mod writer;

use std::{
    fmt,
    fs::File,
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
};

use schemars::JsonSchema;

pub(crate) use self::writer::Writer;
pub use self::{
    error::{JournalError, JournalErrorKind},
    reader::JournalReader,
};
use crate::Run;

/// The longest line that is written or read, in bytes.
const MAX_LINE: usize = 256 << 20;

type Redact = dyn Fn(&str) -> String + Send + Sync;

/// A file that holds one run, written as the run goes. Any path converts into one.
///
/// ```no_run
/// # use cantus_core::{Agent, Journal};
/// # async fn example(agent: Agent) -> Result<(), Box<dyn std::error::Error>> {
/// let journal = Journal::new("run.jsonl");
/// let run = match journal.has_run()? {
///     true => agent.resume(journal).await?,
///     false => agent.run("Close the books").journal(journal).await?,
/// };
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Journal {
    path: PathBuf,
    redact: Option<Arc<Redact>>,
}

impl Journal {
    /// The journal at `path`. Nothing is opened yet.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().to_owned(), redact: None }
    }

    /// Passes each text through `redact` before it is written: prompts, messages, arguments,
    /// results, recalled memory and errors, and each key, string and number of their JSON.
    ///
    /// A resumed run has only what was written. Its model sees the redacted history, and a call
    /// that had not run gets the redacted arguments.
    #[must_use]
    pub fn with_redaction(self, redact: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self { redact: Some(Arc::new(redact)), ..self }
    }

    /// Whether there is a run to resume. A missing file has none, nor has one whose process died
    /// before its first event. This blocks, as all reading of a journal does.
    ///
    /// # Errors
    /// If the file cannot be read, or is no journal.
    pub fn has_run(&self) -> Result<bool, JournalError> {
        match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            opened => Ok(self.reader(opened)?.next().transpose()?.is_some()),
        }
    }

    /// The whole run.
    ///
    /// # Errors
    /// If the file cannot be read, holds no run, is damaged, or has a newer format.
    pub fn read(&self) -> Result<Run, JournalError> {
        self.events()?.read_run()
    }

    /// Writes a whole run to a journal that holds none yet. It does not wait for the disk.
    ///
    /// # Errors
    /// If the file cannot be written, or holds a run or anything else.
    #[doc(hidden)]
    pub fn write(&self, run: &Run) -> Result<(), JournalError> {
        writer::write_whole(self, run)
    }

    /// The events, one at a time and in constant memory.
    ///
    /// # Errors
    /// If the file cannot be opened.
    pub fn events(&self) -> Result<JournalReader, JournalError> {
        self.reader(File::open(&self.path))
    }

    /// The JSON Schema of a line: the header, or an event.
    pub fn schema() -> serde_json::Value {
        /// A line of a cantus journal. The first is the header, and the rest are events.
        #[derive(JsonSchema)]
        #[serde(untagged)]
        #[expect(dead_code, reason = "it only gives the schema its shape")]
        enum JournalLine {
            Header(header::Header),
            Event(Box<crate::event::Event>),
        }
        schemars::schema_for!(JournalLine).to_value()
    }

    fn reader(&self, file: std::io::Result<File>) -> Result<JournalReader, JournalError> {
        let file = file.map_err(|error| JournalError::io(&self.path, error))?;
        Ok(JournalReader::new(self.path.clone(), file))
    }
}

impl<P: AsRef<Path>> From<P> for Journal {
    fn from(path: P) -> Self {
        Self::new(path)
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").field("path", &self.path).finish_non_exhaustive()
    }
}
