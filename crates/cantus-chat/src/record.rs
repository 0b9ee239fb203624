//! A run as records: first its head, and then its events, a batch for each write.
//!
//! A run's first event holds the whole conversation before it. That is stored in the head, as the
//! difference from the conversation that its parent started with, so a turn takes the same space
//! late as early.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use cantus_core::{
    Message, Run,
    event::{Event, EventKind},
};
use quick_cache::{Weighter, sync::Cache};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Chat, ChatError, Result, StoredRun,
    store::{Key, Record},
};

pub(crate) const HEAD: u32 = 0;
const CACHE_BYTES: u64 = 64 << 20;
const CACHED_CHATS: usize = 1024;

#[derive(Serialize, Deserialize)]
pub(crate) struct Head<'a> {
    /// The run that it follows, or 0.
    parent: u32,
    /// The nearest run before it, or itself, that keeps nothing of its parent's conversation.
    base: u32,
    /// How many of the messages that its parent started with come before `messages`.
    kept: usize,
    messages: Cow<'a, [Message]>,
}

/// The conversation that a run started with.
#[derive(Clone, Default)]
pub(crate) struct History {
    pub(crate) messages: Arc<Vec<Message>>,
    base: u32,
    /// Roughly its size.
    bytes: usize,
}

impl History {
    /// The history of the run `number`, and its head as it is stored.
    pub(crate) fn following(
        parent: Option<(u32, Self)>,
        number: u32,
        messages: Arc<Vec<Message>>,
    ) -> Result<(Self, String)> {
        let (parent, old) = parent.unwrap_or_default();
        let kept = old.messages.iter().zip(&*messages).take_while(|(old, new)| old == new).count();
        let (base, bytes) = if kept == 0 { (number, 0) } else { (old.base, old.bytes) };
        let head = encode(&Head { parent, base, kept, messages: messages[kept..].into() })?;
        Ok((Self { messages, base, bytes: bytes + head.len() }, head))
    }
}

/// The history of each recent chat's newest run, with that run's id.
pub(crate) struct Histories(Cache<Key, (Arc<str>, History), ByBytes>);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, (Arc<str>, History)> for ByBytes {
    fn weight(&self, _: &Key, (_, history): &(Arc<str>, History)) -> u64 {
        history.bytes.max(1024) as u64
    }
}

impl Histories {
    pub(crate) fn new() -> Self {
        Self(Cache::with_weighter(CACHED_CHATS, CACHE_BYTES, ByBytes))
    }

    pub(crate) fn insert(&self, key: &Key, run: Arc<str>, history: History) {
        self.0.insert(key.clone(), (run, history));
    }

    pub(crate) fn remove(&self, key: &Key) {
        self.0.remove(key);
    }

    fn get(&self, key: &Key, run: &str) -> Option<History> {
        self.0.get(key).filter(|(cached, _)| **cached == *run).map(|(_, history)| history)
    }
}

pub(crate) struct Loaded {
    pub(crate) number: u32,
    pub(crate) run: Run,
    pub(crate) history: History,
    /// How many batches it has.
    pub(crate) batches: u32,
}

impl Chat {
    pub(crate) async fn load_last(&self) -> Result<Option<Loaded>> {
        self.settled().await;
        match self.store()?.newest(&self.key, None).await? {
            0 => Ok(None),
            number => self.load(number).await.map(Some),
        }
    }

    pub(crate) async fn load(&self, number: u32) -> Result<Loaded> {
        let (mut events, batches) = self.load_events(number, HEAD).await?;
        let Some(Event { run, kind: EventKind::Started(setup), .. }) = events.first_mut() else {
            return Err(ChatError::no_such(format!("run {number} in the chat")));
        };
        let history = match self.shared.histories.get(&self.key, run) {
            Some(history) => history,
            None => {
                let history = self.load_history(number).await?;
                self.shared.histories.insert(&self.key, run.clone(), history.clone());
                history
            }
        };
        Arc::make_mut(setup).history = history.messages.clone();
        let run = Run::try_from(events).map_err(ChatError::damaged)?;
        Ok(Loaded { number, run, history, batches })
    }

    /// A run's events after its batch `seen`, and its last batch.
    pub(crate) async fn load_events(&self, number: u32, seen: u32) -> Result<(Vec<Event>, u32)> {
        let records = self.store()?.read(&self.key, number..=number, seen + 1..=u32::MAX).await?;
        let last = records.last().map_or(seen, |record| record.batch);
        let batches: Vec<(_, Vec<Event>)> = decode_all(records).await?;
        Ok((batches.into_iter().flat_map(|(_, events)| events).collect(), last))
    }

    pub(crate) async fn parent_of(&self, number: u32) -> Result<u32> {
        Ok(self.load_head(number).await?.parent)
    }

    async fn load_head(&self, number: u32) -> Result<Head<'static>> {
        let head = self.load_heads(number, number).await?.pop();
        Ok(head.ok_or_else(|| ChatError::no_such(format!("run {number} in the chat")))?.1)
    }

    /// The heads from the run `first` on that lead to the run `last`, oldest first.
    async fn load_heads(&self, first: u32, last: u32) -> Result<Vec<(Place, Head<'static>)>> {
        let records = self.store()?.read(&self.key, first..=last, HEAD..=HEAD).await?;
        let mut heads: Vec<(Place, Head<'static>)> = decode_all(records).await?;
        let mut wanted = last;
        heads.reverse();
        heads.retain(|(place, head)| {
            let is_on_branch = place.run == wanted;
            if is_on_branch {
                wanted = head.parent;
            }
            is_on_branch
        });
        heads.reverse();
        Ok(heads)
    }

    async fn load_history(&self, number: u32) -> Result<History> {
        let base = self.load_head(number).await?.base;
        let (mut messages, mut bytes) = (Vec::new(), 0);
        for (place, head) in self.load_heads(base, number).await? {
            if head.kept > messages.len() {
                return Err(ChatError::damaged(format!("a run before {} is missing", place.run)));
            }
            messages.truncate(head.kept);
            messages.extend(head.messages.into_owned());
            bytes += place.bytes;
        }
        Ok(History { messages: Arc::new(messages), base, bytes })
    }

    pub(crate) async fn load_branch(&self) -> Result<Vec<StoredRun>> {
        self.settled().await;
        let newest = self.store()?.newest(&self.key, None).await?;
        let mut runs = BTreeMap::new();
        for (Place { run: number, message_id, .. }, _) in self.load_heads(1, newest).await? {
            runs.insert(number, StoredRun { number, message_id, events: Vec::new() });
        }
        let mut records = self.store()?.read(&self.key, 1..=newest, HEAD + 1..=u32::MAX).await?;
        records.retain(|record| runs.contains_key(&record.run));
        for (place, events) in decode_all::<Vec<Event>>(records).await? {
            runs.entry(place.run).and_modify(|run| run.events.extend(events));
        }
        Ok(runs.into_values().collect())
    }
}

/// A record, but for its data.
struct Place {
    run: u32,
    message_id: String,
    bytes: usize,
}

pub(crate) fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(ChatError::unavailable)
}

/// More than this is parsed off the runtime's threads.
pub(crate) const INLINE_BYTES: usize = 64 << 10;

async fn decode_all<T: DeserializeOwned + Send + 'static>(
    records: Vec<Record>,
) -> Result<Vec<(Place, T)>> {
    let bytes: usize = records.iter().map(|record| record.data.len()).sum();
    let decode = |Record { run, message_id, data, .. }| {
        let value = serde_json::from_str(&data).map_err(ChatError::damaged)?;
        Ok((Place { run, message_id, bytes: data.len() }, value))
    };
    let work = move || records.into_iter().map(decode).collect();
    match bytes > INLINE_BYTES {
        true => tokio::task::spawn_blocking(work).await.map_err(ChatError::unavailable)?,
        false => work(),
    }
}
