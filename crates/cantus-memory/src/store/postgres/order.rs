//! Runs the writes to each scope in the order in which they were sent, and those to different
//! scopes side by side.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use cantus_core::memory::{Entry, Scope};
use tokio::sync::{mpsc::UnboundedReceiver, oneshot::Sender, watch};

use super::{Server, session::timed_out, write};
use crate::{Result, store::Selection, tasks::blocking, unpoisoned};

pub(super) enum Write {
    Insert(Vec<Entry>, Sender<Result<()>>),
    Delete(Scope, Selection, Sender<Result<u64>>),
}

/// For each scope with a write under way, a channel that closes when the last such write ends.
type LastWrites = Arc<Mutex<HashMap<Scope, watch::Receiver<()>>>>;

/// Starts each write in a task of its own, until the memory is dropped.
pub(super) async fn dispatch(server: Arc<Server>, mut writes: UnboundedReceiver<Write>) {
    let last_writes = LastWrites::default();
    while let Some(write) = writes.recv().await {
        let server = server.clone();
        match write {
            Write::Insert(entries, reply) => {
                let ticket = Ticket::new(&last_writes, entries.iter().map(Entry::scope).collect());
                tokio::spawn(ticket.run(server, reply, |server| async move {
                    let batches = blocking(|| write::Batch::split(entries)).await?;
                    let has_vectors = server.has_vectors;
                    server
                        .connections
                        .with(async |it| write::insert(it, batches, has_vectors).await)
                        .await
                }));
            }
            Write::Delete(scope, which, reply) => {
                let ticket = Ticket::new(&last_writes, [&scope].into());
                tokio::spawn(ticket.run(server, reply, |server| async move {
                    server
                        .connections
                        .with(async |session| write::delete(session, scope, which).await)
                        .await
                }));
            }
        }
    }
}

/// A write's place in the queues of its scopes. Dropping it lets the next writes run.
struct Ticket {
    last_writes: LastWrites,
    scopes: Vec<Scope>,
    earlier: Vec<watch::Receiver<()>>,
    ended: watch::Sender<()>,
}

impl Ticket {
    fn new(last_writes: &LastWrites, scopes: HashSet<&Scope>) -> Self {
        let (ended, receiver) = watch::channel(());
        let scopes: Vec<Scope> = scopes.into_iter().cloned().collect();
        let mut last = unpoisoned(last_writes.lock());
        let earlier = scopes.iter().filter_map(|it| last.insert(it.clone(), receiver.clone()));
        Self { last_writes: last_writes.clone(), earlier: earlier.collect(), scopes, ended }
    }

    async fn run<T, F: Future<Output = Result<T>>>(
        mut self,
        server: Arc<Server>,
        reply: Sender<Result<T>>,
        write: impl FnOnce(Arc<Server>) -> F,
    ) {
        if tokio::time::timeout(server.connections.query_timeout, self.wait()).await.is_ok() {
            reply.send(write(server).await).ok();
            return;
        }
        let error =
            timed_out("earlier writes to the scope did not end", server.connections.query_timeout);
        reply.send(Err(error.at(&server.connections.address))).ok();
        // Later writes wait only for this one, and must not overtake the earlier ones.
        self.wait().await;
    }

    async fn wait(&mut self) {
        for earlier in &mut self.earlier {
            // Nothing is ever sent, so this returns when the channel closes.
            earlier.changed().await.ok();
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let (mut last, own) = (unpoisoned(self.last_writes.lock()), self.ended.subscribe());
        for scope in &self.scopes {
            if last.get(scope).is_some_and(|last| last.same_channel(&own)) {
                last.remove(scope);
            }
        }
    }
}
