use std::{
    fmt,
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    path::PathBuf,
};

use super::{JournalError, JournalErrorKind, MAX_LINE, header};
use crate::{
    Run,
    event::{Event, FormatVersion},
    machine::Tree,
};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// The events of a [`Journal`](super::Journal), read as they are asked for.
///
/// A torn last line is left out. After `None`, a later call gives what has been written since,
/// so a reader can follow a live run. After an error it gives nothing more.
#[derive(Debug)]
pub struct JournalReader {
    path: PathBuf,
    file: BufReader<File>,
    /// The line in hand.
    line: Vec<u8>,
    lines_ended: u64,
    /// The number of the line in hand.
    number: u64,
    bytes_read: u64,
    /// Where the last event ends.
    sound_bytes: u64,
    sound_lines: u64,
    has_header: bool,
    version: FormatVersion,
    /// A line that stops short, which is damage only if another follows.
    torn: Option<JournalError>,
    has_failed: bool,
}

impl JournalReader {
    pub(super) fn new(path: PathBuf, file: File) -> Self {
        Self {
            path,
            file: BufReader::with_capacity(1 << 16, file),
            line: Vec::new(),
            lines_ended: 0,
            number: 0,
            bytes_read: 0,
            sound_bytes: 0,
            sound_lines: 0,
            has_header: false,
            version: FormatVersion::FIRST,
            torn: None,
            has_failed: false,
        }
    }

    pub(super) fn sound_bytes(&self) -> u64 {
        self.sound_bytes
    }

    /// The version in the header, once that has been read.
    pub(super) fn version(&self) -> FormatVersion {
        self.version
    }

    pub(super) fn read_run(&mut self) -> Result<Run, JournalError> {
        let Some(first) = self.read_event()? else {
            return Err(JournalError::new(JournalErrorKind::NoRun, &self.path, "it holds no run"));
        };
        let mut tree = Tree::new(&first).map_err(|error| self.damaged(error))?;
        let mut events = vec![first];
        while let Some(event) = self.read_event()? {
            tree.apply(&event).map_err(|error| self.damaged(error))?;
            events.push(event);
        }
        Ok(Run::new(events, tree))
    }

    fn read_event(&mut self) -> Result<Option<Event>, JournalError> {
        if self.bytes_read > self.sound_bytes {
            self.go_back_to_last_event()?;
        }
        while self.read_line()? {
            let is_whole = self.line.ends_with(b"\n");
            let text = self.line.strip_prefix(BOM).unwrap_or(&self.line).trim_ascii();
            let mut event = None;
            if !text.is_empty() {
                self.torn.take().map_or(Ok(()), Err)?;
                if !self.has_header {
                    if !is_whole && is_torn_header(text) {
                        break;
                    }
                    self.version = self.check_header(text)?;
                    self.has_header = true;
                } else {
                    match serde_json::from_slice(text) {
                        Ok(parsed) => event = Some(parsed),
                        // A power cut can leave zeros where the end of the line should be.
                        Err(error) if !is_whole && (error.is_eof() || text.ends_with(&[0])) => {
                            break;
                        }
                        Err(error) if error.is_eof() => self.torn = Some(self.unreadable(&error)),
                        Err(_) if self.check_header(text).is_ok() => {
                            return Err(self.damaged("a second journal starts here"));
                        }
                        Err(error) => {
                            // A newer release may have resumed the run since the header was read.
                            if let Ok((_, version)) = header::find(self.file.get_ref()) {
                                self.check_version(version)?;
                            }
                            return Err(self.unreadable(&error));
                        }
                    }
                }
            }
            self.lines_ended += u64::from(is_whole);
            self.line.clear();
            if event.is_some() {
                (self.sound_bytes, self.sound_lines) = (self.bytes_read, self.lines_ended);
                return Ok(event);
            }
        }
        Ok(None)
    }

    /// What came after it may have been finished since, or cut off and replaced by a resume.
    fn go_back_to_last_event(&mut self) -> Result<(), JournalError> {
        let sought = self.file.seek(SeekFrom::Start(self.sound_bytes));
        self.bytes_read = sought.map_err(|error| JournalError::io(&self.path, error))?;
        (self.lines_ended, self.has_header) = (self.sound_lines, self.sound_bytes > 0);
        self.line.clear();
        self.torn = None;
        Ok(())
    }

    /// Reads to the end of a line or of the file, and tells whether that brought anything.
    fn read_line(&mut self) -> Result<bool, JournalError> {
        self.number = self.lines_ended + 1;
        let room = (MAX_LINE + 1 - self.line.len()) as u64;
        let read = self.file.by_ref().take(room).read_until(b'\n', &mut self.line);
        let read = read.map_err(|error| JournalError::io(&self.path, error))?;
        if self.line.len() > MAX_LINE {
            return Err(self.damaged(format_args!("it is longer than {} MiB", MAX_LINE >> 20)));
        }
        self.bytes_read += read as u64;
        Ok(read > 0)
    }

    fn check_header(&self, text: &[u8]) -> Result<FormatVersion, JournalError> {
        let Some(version) = header::version_in(text) else {
            return Err(self.damaged(format_args!(
                "expected the header {}, in UTF-8 and ended by LF or CRLF",
                header::line(FormatVersion::FIRST).trim_end()
            )));
        };
        self.check_version(version)
    }

    fn check_version(&self, version: u32) -> Result<FormatVersion, JournalError> {
        FormatVersion::known(version).map_err(|message| {
            JournalError::new(JournalErrorKind::NewerVersion, &self.path, message).at(self.number)
        })
    }

    fn unreadable(&self, error: &serde_json::Error) -> JournalError {
        // serde_json saw one line alone, so its own line number would mislead.
        self.damaged(error.to_string().replace(" at line 1 column ", " at column "))
    }

    fn damaged(&self, message: impl fmt::Display) -> JournalError {
        JournalError::new(JournalErrorKind::Damaged, &self.path, message).at(self.number)
    }
}

fn is_torn_header(text: &[u8]) -> bool {
    let header = header::line(FormatVersion::FIRST);
    header.trim_end().as_bytes().strip_prefix(text).is_some_and(|rest| !rest.is_empty())
}

impl Iterator for JournalReader {
    type Item = Result<Event, JournalError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let read = self.read_event();
        self.has_failed = read.is_err();
        read.transpose()
    }
}
