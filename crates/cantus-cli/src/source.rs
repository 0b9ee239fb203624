//! A journal's events, to the end of the file or of the run.

use std::{path::Path, thread, time::Duration};

use anyhow::{Result, ensure};
use cantus::{
    Journal,
    event::{Event, EventKind},
};

use crate::args::JournalSource;

const POLL: Duration = Duration::from_millis(50);

impl JournalSource {
    /// Gives `on_event` each event, in constant memory.
    pub(crate) fn read(&self, mut on_event: impl FnMut(Event) -> Result<()>) -> Result<()> {
        let mut events = Journal::new(&self.journal).events()?;
        // Nothing comes after the end of a pipe.
        let waits_for_more = self.follow && self.journal.is_file();
        let mut has_ended = None;
        loop {
            for event in &mut events {
                let event = event?;
                let ends = event.ending().is_some();
                // A paused run can take a steering message, and stays paused.
                let stays =
                    has_ended == Some(true) && matches!(event.kind, EventKind::Steered { .. });
                has_ended = Some(ends || stays);
                on_event(event)?;
            }
            if !waits_for_more || has_ended == Some(true) {
                ensure!(has_ended.is_some(), "journal {}: it holds no run", self.journal.display());
                return Ok(());
            }
            thread::sleep(POLL);
        }
    }
}

/// All the events of a journal. Unlike `Journal::read`, it accepts an inconsistent run.
pub(crate) fn load(journal: &Path) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    JournalSource { journal: journal.to_owned(), follow: false }.read(|event| {
        events.push(event);
        Ok(())
    })?;
    Ok(events)
}
