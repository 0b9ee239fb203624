//! A run's updates so far, which any number of clients read at their own pace.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Response;
use serde::Serialize;
use tokio::{sync::watch, time::timeout};

use super::{
    ChatBody,
    history::{self, Exchange},
    response,
};
use crate::{Chat, update::Update};

/// Proxies close a connection that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const CHUNK_BYTES: usize = 32 << 10;
pub(super) const RESTARTING: &str = "The server is restarting. Attach again, and the run goes on.";

#[derive(Default)]
pub(super) struct Told {
    /// The run's id, once it has begun.
    pub(super) run: String,
    pub(super) number: u32,
    pub(super) updates: Vec<Update>,
}

/// A place in a feed.
pub(super) struct Reader {
    pub(super) feed: watch::Receiver<Told>,
    pub(super) next: usize,
}

/// Server-sent events, as they are gathered for one write.
#[derive(Default)]
pub(super) struct Events(Vec<u8>);

impl Events {
    /// Compact JSON has no line break, so nothing in it can end the event.
    pub(super) fn push(&mut self, event: impl Serialize) {
        self.0.extend(b"data: ");
        serde_json::to_writer(&mut self.0, &event).expect("a value is written to memory");
        self.0.extend(b"\n\n");
    }

    pub(super) fn push_done(&mut self) {
        self.0.extend(b"data: [DONE]\n\n");
    }
}

/// Writes updates in one protocol.
pub(super) trait Encoder: Send + 'static {
    fn begin(&mut self, told: &Told, out: &mut Events);

    fn write(&mut self, update: &Update, out: &mut Events);

    /// Whether the client needs the stored history before it is sent this last update.
    fn needs_history(&self, _end: &Update) -> bool {
        false
    }

    fn write_history(&mut self, _: &[Exchange], _: &mut Events) {}
}

struct Streamer<E> {
    reader: Reader,
    encoder: E,
    chat: Chat,
    has_begun: bool,
    has_ended: bool,
}

impl Reader {
    pub(super) fn stream(self, chat: Chat, encoder: impl Encoder) -> Response<ChatBody> {
        let streamer = Streamer { reader: self, encoder, chat, has_begun: false, has_ended: false };
        let next = |mut streamer: Streamer<_>| async { Some((streamer.next().await?, streamer)) };
        response::events(stream::unfold(streamer, next).boxed())
    }
}

impl<E: Encoder> Streamer<E> {
    async fn next(&mut self) -> Option<Bytes> {
        let mut out = Events::default();
        while out.0.is_empty() {
            if self.has_ended {
                return None;
            }
            let next = self.reader.next;
            let more = self.reader.feed.wait_for(|told| told.updates.len() > next);
            let end = match timeout(KEEP_ALIVE, more).await {
                Err(_) => return Some(Bytes::from_static(b":\n\n")),
                Ok(told) => {
                    let told = told.ok()?;
                    if !std::mem::replace(&mut self.has_begun, true) {
                        self.encoder.begin(&told, &mut out);
                    }
                    let mut unread = told.updates[next..].iter();
                    loop {
                        match unread.next().filter(|_| out.0.len() < CHUNK_BYTES) {
                            None => break None,
                            Some(end @ Update::End(_)) => break Some(end.clone()),
                            Some(update) => self.encoder.write(update, &mut out),
                        }
                        self.reader.next += 1;
                    }
                }
            };
            if let Some(end) = end {
                self.end(&end, &mut out).await;
            }
        }
        Some(out.0.into())
    }

    async fn end(&mut self, end: &Update, out: &mut Events) {
        if self.encoder.needs_history(end) {
            match Box::pin(history::load(&self.chat)).await {
                Ok(exchanges) => self.encoder.write_history(&exchanges, out),
                Err(error) => tracing::warn!(%error, "cannot send a client its chat"),
            }
        }
        self.encoder.write(end, out);
        self.has_ended = true;
    }
}
