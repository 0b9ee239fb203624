use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    future::ready,
    ops::RangeInclusive,
    sync::Mutex,
};

use super::{Catalog, Key, Pending, Record, Store, Write};
use crate::{ChatInfo, lock};

/// Each user's chats, by id.
#[derive(Default)]
pub(crate) struct Ram(Mutex<HashMap<String, HashMap<String, Kept>>>);

struct Kept {
    info: ChatInfo,
    records: BTreeMap<(u32, u32), Record>,
    runs_by_message: HashMap<String, u32>,
}

impl Ram {
    /// What `work` gives for the chat, or the default if there is no such chat.
    fn with<T: Default + Send + 'static>(
        &self,
        key: &Key,
        work: impl FnOnce(&mut Kept) -> T,
    ) -> Pending<'_, T> {
        let mut users = lock(&self.0);
        let chat = users.get_mut(&key.user).and_then(|chats| chats.get_mut(&key.chat));
        Box::pin(ready(Ok(chat.map(work).unwrap_or_default())))
    }
}

impl Catalog for Ram {
    fn list(&self, user: &str) -> Pending<'_, Vec<ChatInfo>> {
        let users = lock(&self.0);
        let chats = users.get(user).into_iter().flat_map(HashMap::values);
        let mut list = Vec::from_iter(chats.map(|chat| chat.info.clone()));
        list.sort_by_key(|info| Reverse(info.updated));
        Box::pin(ready(Ok(list)))
    }

    fn rename(&self, key: &Key, title: &str) -> Pending<'_, bool> {
        self.with(key, |chat| {
            chat.info.title = title.to_owned();
            true
        })
    }

    fn newest(&self, key: &Key, message_id: Option<&str>) -> Pending<'_, u32> {
        self.with(key, |chat| match message_id {
            Some(id) => chat.runs_by_message.get(id).copied().unwrap_or(0),
            None => chat.records.last_key_value().map_or(0, |(_, record)| record.run),
        })
    }

    fn read(
        &self,
        key: &Key,
        runs: RangeInclusive<u32>,
        batches: RangeInclusive<u32>,
    ) -> Pending<'_, Vec<Record>> {
        self.with(key, |chat| {
            let from = chat.records.range((*runs.start(), *batches.start())..).map(|(_, it)| it);
            let in_runs = from.take_while(|record| runs.contains(&record.run));
            in_runs.filter(|record| batches.contains(&record.batch)).cloned().collect()
        })
    }
}

impl Store for Ram {
    fn delete(&self, key: &Key) -> Pending<'_, ()> {
        let mut users = lock(&self.0);
        if let Some(chats) = users.get_mut(&key.user) {
            chats.remove(&key.chat);
            if chats.is_empty() {
                users.remove(&key.user);
            }
        }
        Box::pin(ready(Ok(())))
    }

    fn write(&self, key: &Key, write: Write) -> Pending<'_, ()> {
        let mut users = lock(&self.0);
        let chats = users.entry(key.user.clone()).or_default();
        let chat = chats.entry(key.chat.clone()).or_insert_with(|| Kept {
            info: ChatInfo { id: key.chat.clone(), title: write.title, updated: write.time },
            records: BTreeMap::new(),
            runs_by_message: HashMap::new(),
        });
        chat.info.updated = write.time;
        for record in write.records {
            if !record.message_id.is_empty() {
                chat.runs_by_message.insert(record.message_id.clone(), record.run);
            }
            chat.records.insert((record.run, record.batch), record);
        }
        Box::pin(ready(Ok(())))
    }
}
