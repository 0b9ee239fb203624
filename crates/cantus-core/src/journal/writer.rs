use std::{
    fs::{File, TryLockError},
    io::{self, Read, Seek, SeekFrom, Write},
    mem,
    sync::{Arc, Mutex},
};

use super::{FORMAT, Journal, JournalError, JournalErrorKind, MAX_LINE, VERSION, redact};
use crate::{Run, event::Event, lock};

/// Holds a journal's lock, gathers its events, and writes them off the runtime's threads.
pub(crate) struct Writer {
    journal: Journal,
    unwritten: Mutex<Vec<Event>>,
    /// After a failed write nothing more is written, so that only the last line can be torn.
    file: Mutex<Result<Locked, JournalError>>,
}

struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being spawned shares the file.
        let _ = self.0.unlock();
    }
}

pub(super) fn header() -> String {
    format!("{{\"format\":\"{FORMAT}\",\"version\":{VERSION}}}\n")
}

impl Writer {
    /// Starts a journal that holds no run yet.
    pub(crate) async fn create(journal: Journal) -> Result<Arc<Self>, JournalError> {
        unblock(journal, |journal| {
            let mut file = open(&journal, true)?;
            if journal.reader(file.0.try_clone())?.next().transpose()?.is_some() {
                let message = "it already holds a run: resume that, or name another file";
                return Err(JournalError::new(JournalErrorKind::HasRun, &journal.path, message));
            }
            start(&journal, &mut file.0).map_err(|error| JournalError::io(&journal.path, error))?;
            Ok(Self::new(journal, file))
        })
        .await
    }

    /// Reads a journal's run, and gets ready to add to it.
    pub(crate) async fn reopen(journal: Journal) -> Result<(Arc<Self>, Run), JournalError> {
        unblock(journal, |journal| {
            let mut file = open(&journal, false)?;
            let mut reader = journal.reader(file.0.try_clone())?;
            let run = reader.read_run()?;
            let cut = cut_after(&mut file.0, reader.sound_bytes());
            cut.map_err(|error| JournalError::io(&journal.path, error))?;
            Ok((Self::new(journal, file), run))
        })
        .await
    }

    fn new(journal: Journal, file: Locked) -> Arc<Self> {
        Arc::new(Self { journal, unwritten: Mutex::default(), file: Mutex::new(Ok(file)) })
    }

    pub(crate) fn append(&self, event: &Event) {
        lock(&self.unwritten).push(event.clone());
    }

    /// Writes what was appended, so that it outlasts the process. With `durably`, the machine too.
    pub(crate) async fn flush(self: &Arc<Self>, durably: bool) -> Result<(), JournalError> {
        let writer = self.clone();
        unblock(self.journal.clone(), move |journal| {
            // The events are taken under the file's lock, so that batches keep their order.
            let mut file = lock(&writer.file);
            let events = mem::take(&mut *lock(&writer.unwritten));
            let Locked(open) = file.as_mut().map_err(|error| error.clone())?;
            let written = write(&journal, open, events, durably);
            let written = written.map_err(|error| JournalError::io(&journal.path, error));
            written.inspect_err(|error| *file = Err(error.clone()))
        })
        .await
    }
}

async fn unblock<T: Send + 'static>(
    journal: Journal,
    work: impl FnOnce(Journal) -> Result<T, JournalError> + Send + 'static,
) -> Result<T, JournalError> {
    let path = journal.path.clone();
    let done = tokio::task::spawn_blocking(|| work(journal)).await;
    done.map_err(|error| JournalError::io(&path, error.into()))?
}

fn open(journal: &Journal, create: bool) -> Result<Locked, JournalError> {
    let path = &journal.path;
    let file = File::options().read(true).write(true).create(create).truncate(false).open(path);
    let file = file.map_err(|error| JournalError::io(path, error))?;
    match file.try_lock() {
        Ok(()) => Ok(Locked(file)),
        Err(TryLockError::Error(error)) => Err(JournalError::io(path, error)),
        Err(TryLockError::WouldBlock) => {
            Err(JournalError::new(JournalErrorKind::InUse, path, "another run is writing it"))
        }
    }
}

fn start(journal: &Journal, file: &mut File) -> io::Result<()> {
    file.set_len(0)?;
    file.rewind()?;
    file.write_all(header().as_bytes())?;
    // A new file outlasts a power cut only once its folder is synced.
    if cfg!(unix)
        && let Some(folder) = std::path::absolute(&journal.path)?.parent()
    {
        File::open(folder)?.sync_all()?;
    }
    Ok(())
}

/// Drops a torn last line, and ends the last whole one.
fn cut_after(file: &mut File, length: u64) -> io::Result<()> {
    file.set_len(length)?;
    file.seek(SeekFrom::End(-1))?;
    let mut last = [0];
    file.read_exact(&mut last)?;
    if last == *b"\n" { Ok(()) } else { file.write_all(b"\n") }
}

fn write(journal: &Journal, file: &mut File, events: Vec<Event>, durably: bool) -> io::Result<()> {
    let mut lines = Vec::new();
    for mut event in events {
        if let Some(redact) = &journal.redact {
            redact::event(&mut event.kind, &**redact)?;
        }
        let start = lines.len();
        serde_json::to_writer(&mut lines, &event)?;
        lines.push(b'\n');
        if lines.len() - start > MAX_LINE {
            return Err(io::Error::other(format!("an event is over {} MiB", MAX_LINE >> 20)));
        }
    }
    file.write_all(&lines)?;
    if durably { file.sync_data() } else { Ok(()) }
}
