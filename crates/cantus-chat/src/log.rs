//! Writes a run's events to its chat.

use std::{
    io, mem,
    sync::{Arc, Mutex},
    time::SystemTime,
};

use cantus_core::{
    BoxFuture,
    event::{Event, EventKind, EventLog},
};

use crate::{
    Chat, ChatError, Result,
    hold::{Hold, Holder, Leaving},
    lock,
    record::{self, HEAD, History},
    store::{Record, Write},
};

const TITLE_CHARS: usize = 60;

pub(crate) struct Log {
    writer: Arc<Writer>,
    _hold: Hold,
}

/// What a new run's head is made from, once its first event has come.
pub(crate) struct Opening {
    pub(crate) parent: Option<(u32, History)>,
    pub(crate) message_id: Option<String>,
}

struct Writer {
    chat: Chat,
    holder: Arc<Holder>,
    run: u32,
    unwritten: Mutex<Vec<Event>>,
    /// After a failed write nothing more is written, so that the run has no gap.
    progress: tokio::sync::Mutex<Result<Progress>>,
}

struct Progress {
    opening: Option<Opening>,
    batches: u32,
    is_durable: bool,
}

impl Log {
    pub(crate) fn new(hold: Hold, run: u32, batches: u32, opening: Option<Opening>) -> Self {
        let writer = Arc::new(Writer {
            chat: hold.chat.clone(),
            holder: hold.holder.clone(),
            run,
            unwritten: Mutex::default(),
            progress: Ok(Progress { opening, batches, is_durable: true }).into(),
        });
        // A reader may have seen the last events of a run that is dropped, so they are written too.
        let last = writer.clone();
        *lock(&hold.last_write) = Some(Box::pin(async move { drop(last.flush(false).await) }));
        Self { writer, _hold: hold }
    }
}

impl EventLog for Log {
    fn append(&self, event: &Event) {
        lock(&self.writer.unwritten).push(event.clone());
    }

    fn flush(&self, durably: bool) -> BoxFuture<'static, io::Result<()>> {
        let writer = self.writer.clone();
        Box::pin(async move {
            let write = tokio::spawn(async move { writer.flush(durably).await });
            write.await?.map_err(io::Error::other)
        })
    }
}

impl Writer {
    async fn flush(&self, durably: bool) -> Result<()> {
        // The events are taken under the lock, so that batches keep their order.
        let mut state = self.progress.lock().await;
        let progress = state.as_mut().map_err(|error| error.clone())?;
        let events = mem::take(&mut *lock(&self.unwritten));
        let written = self.write(progress, events, durably).await;
        written.inspect_err(|error| *state = Err(error.clone()))
    }

    async fn write(
        &self,
        progress: &mut Progress,
        events: Vec<Event>,
        durably: bool,
    ) -> Result<()> {
        if events.is_empty() && (progress.is_durable || !durably) {
            return Ok(());
        }
        let is_last = events.last().is_some_and(|event| event.ending().is_some());
        progress.is_durable = durably || is_last;
        progress.batches += u32::from(!events.is_empty());
        let mut write = Write {
            records: Vec::new(),
            title: String::new(),
            time: SystemTime::now(),
            token: self.holder.token,
            releases: is_last,
            durably: progress.is_durable,
        };
        let (chat, opening) = (self.chat.clone(), progress.opening.take());
        let (run, batch) = (self.run, progress.batches);
        // A message may hold many megabytes of files.
        let encoded = tokio::task::spawn_blocking(move || {
            let mut events = events;
            if let Some((opening, first)) = opening.zip(events.first_mut()) {
                open(&chat, run, opening, first, &mut write)?;
            }
            if !events.is_empty() {
                let data = record::encode(&events)?;
                write.records.push(Record { run, batch, message_id: String::new(), data });
            }
            Ok::<_, ChatError>(write)
        });
        let write = encoded.await.map_err(ChatError::unavailable)??;
        self.chat.shared.store.write(&self.chat.key, write).await?;
        if is_last {
            drop(Leaving(self.chat.clone(), self.holder.clone()));
        }
        Ok(())
    }
}

/// Moves the conversation out of a run's `first` event, into its head.
fn open(
    chat: &Chat,
    run: u32,
    opening: Opening,
    first: &mut Event,
    write: &mut Write,
) -> Result<()> {
    let EventKind::Started(setup) = &mut first.kind else {
        return Err(ChatError::damaged("a run does not begin with its start"));
    };
    let words = setup.input.text();
    let words =
        words.split(|it: char| it.is_whitespace() || it.is_control()).filter(|it| !it.is_empty());
    write.title = words
        .flat_map(|word| [' '].into_iter().chain(word.chars()))
        .skip(1)
        .take(TITLE_CHARS)
        .collect();

    let messages = mem::take(&mut Arc::make_mut(setup).history);
    let (history, data) = History::following(opening.parent, run, messages)?;
    chat.shared.histories.insert(&chat.key, first.run.clone(), history);
    let message_id = opening.message_id.unwrap_or_else(|| first.run.to_string());
    write.records.push(Record { run, batch: HEAD, message_id, data });
    Ok(())
}
