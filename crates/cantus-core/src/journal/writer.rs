use std::{
    fs::{File, TryLockError},
    io::{self, Read, Seek, SeekFrom, Write},
    mem,
    sync::{Arc, Mutex},
};

use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Journal, JournalError, JournalErrorKind, MAX_LINE, header, redact};
use crate::spawn_blocking;
use crate::{
    Run,
    event::{Event, FormatVersion},
    lock,
};

/// For each writer that was dropped in the middle of a write, a token that is cancelled once it
/// has let go of its file.
static CLOSING: Mutex<Vec<CancellationToken>> = Mutex::new(Vec::new());

/// Holds a journal's lock, gathers its events, and writes them off the runtime's threads.
pub(crate) struct Writer {
    shared: Arc<Shared>,
    closed: CancellationToken,
}

struct Shared {
    journal: Journal,
    unwritten: Mutex<Vec<Event>>,
    /// After a failed write nothing more is written, so that only the last line can be torn.
    file: Mutex<Option<Result<Locked, JournalError>>>,
    /// Last, so that it is dropped after the file.
    _closed: DropGuard,
}

struct Locked {
    findings: redact::Findings,
    file: File,
    /// The version in the header.
    version: FormatVersion,
    is_synced: bool,
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being spawned shares the file.
        let _ = self.file.unlock();
    }
}

impl Writer {
    /// Starts a journal that holds no run yet.
    pub(crate) async fn create(journal: Journal) -> Result<Self, JournalError> {
        let prepare = |journal: &Journal, Locked { file, .. }: &mut Locked| {
            start(journal, file, FormatVersion::FIRST)?;
            sync_folder(journal).map_err(|error| JournalError::io(&journal.path, error))
        };
        Ok(Self::open(journal, true, prepare).await?.0)
    }

    /// Reads a journal's run, and gets ready to add to it.
    pub(crate) async fn reopen(journal: Journal) -> Result<(Self, Run), JournalError> {
        Self::open(journal, false, |journal, Locked { file, version, .. }| {
            let mut reader = journal.reader(file.try_clone())?;
            let run = reader.read_run()?;
            *version = reader.version();
            let cut = cut_after(file, reader.sound_bytes());
            cut.map(|()| run).map_err(|error| JournalError::io(&journal.path, error))
        })
        .await
    }

    /// Locks the file and has `prepare` look at it. A run that was just dropped may still hold
    /// the lock, and is waited for.
    async fn open<T: Send + 'static>(
        journal: Journal,
        create: bool,
        prepare: fn(&Journal, &mut Locked) -> Result<T, JournalError>,
    ) -> Result<(Self, T), JournalError> {
        let (closing, closed) = (lock(&CLOSING).clone(), CancellationToken::new());
        let (unwritten, file) = Default::default();
        let shared = Shared { journal, unwritten, file, _closed: closed.clone().drop_guard() };
        let writer = Self { shared: Arc::new(shared), closed };
        let attempt = move |shared: &Shared| {
            let mut locked = lock_file(&shared.journal, create)?;
            let prepared = prepare(&shared.journal, &mut locked)?;
            *lock(&shared.file) = Some(Ok(locked));
            Ok(prepared)
        };
        let mut opened = unblock(writer.shared.clone(), attempt).await;
        if opened.as_ref().is_err_and(|error| error.kind() == JournalErrorKind::InUse) {
            for closed in closing {
                closed.cancelled().await;
            }
            opened = unblock(writer.shared.clone(), attempt).await;
        }
        Ok((writer, opened?))
    }

    pub(crate) fn append(&self, event: &Event) {
        lock(&self.shared.unwritten).push(event.clone());
    }

    /// Writes what was appended, so that it outlasts the process. With `durably`, the machine too.
    pub(crate) fn flush(
        &self,
        durably: bool,
    ) -> impl Future<Output = Result<(), JournalError>> + use<> {
        unblock(self.shared.clone(), move |shared| shared.flush(durably))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // A reader may have seen these events, so they are written though nobody waits.
        if !lock(&self.shared.unwritten).is_empty()
            && let Ok(runtime) = Handle::try_current()
        {
            let shared = self.shared.clone();
            drop(spawn_blocking(&runtime, move || shared.flush(false)));
        }
        if Arc::strong_count(&self.shared) > 1 {
            let mut closing = lock(&CLOSING);
            closing.retain(|closed| !closed.is_cancelled());
            closing.push(self.closed.clone());
        }
    }
}

impl Shared {
    fn flush(&self, durably: bool) -> Result<(), JournalError> {
        // The events are taken under the file's lock, so that batches keep their order.
        let Some(file) = &mut *lock(&self.file) else { return Ok(()) };
        let events = mem::take(&mut *lock(&self.unwritten));
        let locked = file.as_mut().map_err(|error| error.clone())?;
        let written = locked.write(&self.journal, events, durably);
        let written = written.map_err(|error| JournalError::io(&self.journal.path, error));
        written.inspect_err(|error| *file = Err(error.clone()))
    }
}

async fn unblock<T: Send + 'static>(
    shared: Arc<Shared>,
    work: impl FnOnce(&Shared) -> Result<T, JournalError> + Send + 'static,
) -> Result<T, JournalError> {
    let path = shared.journal.path.clone();
    let done = spawn_blocking(&Handle::current(), move || work(&shared)).await;
    done.map_err(|error| JournalError::io(&path, error.into()))?
}

fn lock_file(journal: &Journal, create: bool) -> Result<Locked, JournalError> {
    let path = &journal.path;
    let file = File::options().read(true).write(true).create(create).truncate(false).open(path);
    let file = file.map_err(|error| JournalError::io(path, error))?;
    match file.try_lock() {
        Ok(()) => Ok(Locked {
            findings: Default::default(),
            file,
            version: FormatVersion::FIRST,
            is_synced: false,
        }),
        Err(TryLockError::Error(error)) => Err(JournalError::io(path, error)),
        Err(TryLockError::WouldBlock) => {
            Err(JournalError::new(JournalErrorKind::InUse, path, "another run is writing it"))
        }
    }
}

pub(super) fn write_whole(journal: &Journal, run: &Run) -> Result<(), JournalError> {
    let mut locked = lock_file(journal, true)?;
    locked.version = FormatVersion::of(run.stream());
    start(journal, &mut locked.file, locked.version)?;
    locked
        .write(journal, run.stream().to_vec(), false)
        .map_err(|error| JournalError::io(&journal.path, error))
}

fn start(journal: &Journal, file: &mut File, version: FormatVersion) -> Result<(), JournalError> {
    if journal.reader(file.try_clone())?.next().transpose()?.is_some() {
        let message = "it already holds a run: resume that, or name another file";
        return Err(JournalError::new(JournalErrorKind::HasRun, &journal.path, message));
    }
    let emptied = file.set_len(0).and_then(|()| file.rewind());
    let written = emptied.and_then(|()| file.write_all(header::line(version).as_bytes()));
    written.map_err(|error| JournalError::io(&journal.path, error))
}

/// A new file outlasts a power cut only once its folder is synced.
fn sync_folder(journal: &Journal) -> io::Result<()> {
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

impl Locked {
    fn write(&mut self, journal: &Journal, events: Vec<Event>, durably: bool) -> io::Result<()> {
        let needed = FormatVersion::of(&events);
        if needed > self.version {
            header::raise(&self.file, needed)?;
            self.version = needed;
        }
        self.is_synced &= events.is_empty();
        let mut lines = Vec::new();
        for mut event in events {
            if let Some(redact) = &journal.redact {
                redact::event(&mut event.kind, &**redact, &mut self.findings)?;
            }
            let start = lines.len();
            serde_json::to_writer(&mut lines, &event)?;
            lines.push(b'\n');
            if lines.len() - start > MAX_LINE {
                return Err(io::Error::other(format!("an event is over {} MiB", MAX_LINE >> 20)));
            }
        }
        self.file.write_all(&lines)?;
        if durably && !self.is_synced {
            self.file.sync_data()?;
            self.is_synced = true;
        }
        Ok(())
    }
}
