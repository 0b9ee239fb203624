//! Line editing, off the runtime's threads.

use std::{
    io,
    sync::{Arc, Mutex},
};

use rustyline::{DefaultEditor, error::ReadlineError};

use crate::lock;

pub(super) struct Editor(Arc<Mutex<DefaultEditor>>);

pub(super) enum Line {
    Text(String),
    Interrupted,
    End,
}

impl Editor {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(Mutex::new(DefaultEditor::new().map_err(io::Error::other)?))))
    }

    pub(super) fn remember(&self, line: &str) {
        lock(&self.0).add_history_entry(cantus_inspect::printable(line)).ok();
    }

    /// A line that starts as `initial`.
    pub(super) async fn read(&self, prompt: &'static str, initial: &str) -> io::Result<Line> {
        let (editor, initial) = (self.0.clone(), initial.to_owned());
        let read = move || lock(&editor).readline_with_initial(prompt, (&initial, ""));
        match tokio::task::spawn_blocking(read).await? {
            Ok(line) => Ok(Line::Text(line)),
            Err(ReadlineError::Interrupted) => Ok(Line::Interrupted),
            Err(ReadlineError::Eof) => Ok(Line::End),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

/// So that what was typed before a call was shown cannot approve it. A pipe keeps its input.
pub(super) fn discard_typed_ahead() {
    #[cfg(unix)]
    nix::sys::termios::tcflush(io::stdin(), nix::sys::termios::FlushArg::TCIFLUSH).ok();
}
