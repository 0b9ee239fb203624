//! Starts, resumes and follows runs. Each has a task of its own, so it outlasts its request.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use cantus_core::{
    Cause, Outcome, Run, RunBuilder, RunError, RunStream, Skill, event::EventKind,
    model::ModelErrorKind,
};
use futures_util::{FutureExt, StreamExt};
use http::{StatusCode, request::Parts};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    ChatService,
    feed::{Reader, Told},
    input::{self, IfKnown, Question, Response},
    response::{Answer, Refusal},
};
use crate::{
    Chat, ChatErrorKind, Turn, lock,
    resolved::Resolved,
    store::Key,
    update::{Ending, Teller},
};

/// How often the store is read for a run in another process.
const POLL: Duration = Duration::from_millis(200);
/// How often stopping looks again. That outlasts the lease of a process that has died.
const STOP_POLLS: usize = 75;

/// The runs of this process.
#[derive(Default)]
pub(super) struct Runs {
    feeds: Mutex<HashMap<Key, watch::Receiver<Told>>>,
    by_user: watch::Sender<HashMap<String, usize>>,
    closing: CancellationToken,
    closed: CancellationToken,
}

/// One of a user's runs at once.
struct Slot(Arc<Runs>, String);

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.by_user.send_modify(|counts| {
            let left = counts.remove(&self.1).unwrap_or(1) - 1;
            counts.extend((left > 0).then(|| (self.1.clone(), left)));
        });
    }
}

impl Runs {
    pub(super) async fn shut_down(&self, grace: Duration) {
        self.closing.cancel();
        let mut counts = self.by_user.subscribe();
        let mut idle = async || drop(counts.wait_for(HashMap::is_empty).await);
        timeout(grace, idle()).await.ok();
        self.closed.cancel();
        idle().await;
    }
}

/// A request's dealings with one chat.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) service: ChatService,
    pub(super) chat: Chat,
    /// Tools that the client runs.
    pub(super) tools: Vec<Skill>,
    parts: Parts,
}

impl Visit {
    pub(super) fn new(service: ChatService, chat: Chat, parts: Parts) -> Self {
        Self { service, chat, tools: Vec::new(), parts }
    }

    /// The run that answers the message `id`, if the chat has one.
    pub(super) async fn run_for(&self, id: Option<&str>) -> Answer<Option<u32>> {
        let Some(id) = id.filter(|id| !id.contains('\0')) else { return Ok(None) };
        Ok(Some(self.chat.store()?.newest(&self.chat.key, Some(id)).await?).filter(|it| *it > 0))
    }

    /// Starts a run. `Err` has the run that the chat already has for this very message.
    pub(super) async fn ask(&self, question: Question) -> Answer<Result<Reader, u32>> {
        let Question { id, message, if_known, newest_run } = question;
        // Taken first, so that no other copy of the message can slip in after the look.
        let turn = self.chat.take_turn().await;
        let (known, mut repeated) = (self.run_for(id.as_deref()).await?, None);
        if let Some(number) = known {
            let (events, _) = self.chat.load_events(number, 0).await?;
            let first = events.first().map(|event| &event.kind);
            repeated = known
                .filter(|_| matches!(first, Some(EventKind::Started(it)) if it.input == message));
        }
        if let Some(number) = repeated.filter(|_| if_known != IfKnown::Regenerates) {
            return Ok(Err(number));
        }
        let (mut turn, slot) = (turn?, self.slot()?);
        if newest_run.is_some_and(|seen| seen != turn.newest()) {
            return Err(Refusal::conflict("the chat has changed meanwhile"));
        } else if let Some(failed) = turn.failed_run().filter(|_| repeated == Some(turn.newest())) {
            let (teller, told) = retell(failed, turn.newest());
            return Ok(Ok(self.launch(turn.resume(&self.service.agent)?, teller, told, slot)));
        } else if let Some(number) = known.filter(|_| if_known != IfKnown::Follows) {
            turn = turn.instead_of(number).await?;
        }
        let turn = id.into_iter().try_fold(turn, Turn::with_message_id)?;
        let told = Told { number: turn.newest() + 1, ..Told::default() };
        Ok(Ok(self.launch(turn.run(&self.service.agent, message), Teller::default(), told, slot)))
    }

    /// Stops the newest run, even one whose process has died, which attaching would resume.
    pub(super) async fn stop(&self) -> Answer<()> {
        let number = self.chat.store()?.newest(&self.chat.key, None).await?;
        self.chat.stop().await?;
        for _ in 0..STOP_POLLS {
            let last = self.chat.load_last().await?;
            if !last
                .is_some_and(|it| it.number == number && *it.run.outcome() == Outcome::Unfinished)
            {
                break;
            }
            match self.chat.take_turn().await {
                Ok(turn) if turn.broken_run(number).is_some() => {
                    self.chat.stop().await?;
                    let run =
                        (self.service.prepare)(turn.resume(&self.service.agent)?, &self.parts);
                    run.await.map_err(Refusal::internal)?;
                }
                Err(error) if error.kind() != ChatErrorKind::Busy => return Err(error.into()),
                Ok(_) | Err(_) => sleep(POLL).await,
            }
        }
        Ok(())
    }

    /// Resumes the paused run, and gives what follows. `None` if no response fits a waiting call.
    pub(super) async fn respond(&self, responses: &[Response]) -> Answer<Option<Reader>> {
        let turn = self.chat.take_turn().await?;
        let Some(run) = turn.last_run() else { return Ok(None) };
        let (teller, told) = retell(run, turn.newest());
        let resolved = input::resolve(&teller.waiting(run), responses);
        if resolved.is_empty() {
            return Ok(None);
        } else if !self.service.takes_edits && resolved.iter().any(Resolved::is_edit) {
            return Err(Refusal(
                StatusCode::FORBIDDEN,
                "a call may be approved or denied, not edited".into(),
            ));
        }
        let (slot, next) = (self.slot()?, told.updates.len());
        let run =
            resolved.into_iter().fold(turn.resume(&self.service.agent)?, |run, it| it.give(run));
        Ok(Some(Reader { next, ..self.launch(run, teller, told, slot) }))
    }

    /// The newest run from its start, wherever it is going on. One whose process died is resumed.
    pub(super) async fn attach(&self) -> Answer<Option<Reader>> {
        if let Some(feed) = lock(&self.service.runs.feeds).get(&self.chat.key) {
            return Ok(Some(Reader { feed: feed.clone(), next: 0 }));
        }
        let Some(last) = self.chat.load_last().await? else { return Ok(None) };
        let (mut teller, mut told) = retell(&last.run, last.number);
        if *last.run.outcome() != Outcome::Unfinished {
            teller.end(teller.ending_of(&last.run), &mut told.updates);
            return Ok(Some(Reader { feed: watch::channel(told).1, next: 0 }));
        } else if let Some(resumed) = self.take_over(last.number).await? {
            return Ok(Some(resumed));
        }
        let (sender, feed) = watch::channel(told);
        tokio::spawn(self.clone().follow(teller, sender, last.batches));
        Ok(Some(Reader { feed, next: 0 }))
    }

    /// Resumes the run `number`, if it has broken off and nobody has it.
    async fn take_over(&self, number: u32) -> Answer<Option<Reader>> {
        let turn = match self.chat.take_turn().await {
            Err(error) if error.kind() == ChatErrorKind::Busy => return Ok(None),
            turn => turn?,
        };
        let Some(run) = turn.broken_run(number) else { return Ok(None) };
        let (teller, told) = retell(run, number);
        let slot = self.slot()?;
        Ok(Some(self.launch(turn.resume(&self.service.agent)?, teller, told, slot)))
    }

    /// Feeds a client from the store, until the run ends or the client goes.
    async fn follow(self, mut teller: Teller, feed: watch::Sender<Told>, seen: u32) {
        let ending = tokio::select! {
            ending = self.poll_store(&mut teller, &feed, seen) => {
                ending.unwrap_or_else(|Refusal(_, why)| Ending::Failed(why))
            }
            () = self.service.runs.closed.cancelled() => Ending::Suspended,
            () = feed.closed() => return,
        };
        feed.send_modify(|told| teller.end(ending, &mut told.updates));
    }

    async fn poll_store(
        &self,
        teller: &mut Teller,
        feed: &watch::Sender<Told>,
        mut seen: u32,
    ) -> Answer<Ending> {
        let (number, mut has_taken_over) = (feed.borrow().number, false);
        loop {
            // Asked first, so that what is read next is all that a holder who has left wrote.
            let is_busy = self.chat.is_busy().await?;
            let (events, last) = self.chat.load_events(number, seen).await?;
            seen = last;
            feed.send_modify(|told| told.updates.extend(teller.tell_all(&events)));
            if events.last().is_some_and(|event| event.ending().is_some()) {
                return Ok(teller.ending_of(&self.chat.run(number).await?));
            } else if !is_busy {
                let is_newest = self.chat.store()?.newest(&self.chat.key, None).await? == number;
                if has_taken_over || !is_newest {
                    return Ok(Ending::Cancelled);
                }
                has_taken_over = self.take_over(number).await?.is_some();
            }
            sleep(POLL).await;
        }
    }

    fn slot(&self) -> Answer<Slot> {
        let (runs, user) = (&self.service.runs, &self.chat.key.user);
        let mut count = 0;
        runs.by_user.send_modify(|counts| {
            count = *counts.entry(user.clone()).and_modify(|count| *count += 1).or_insert(1);
        });
        let (slot, limit) = (Slot(runs.clone(), user.clone()), self.service.max_runs_per_user);
        if runs.closing.is_cancelled() {
            return Err(Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                "the server is shutting down".into(),
            ));
        } else if count > limit {
            return Err(Refusal(
                StatusCode::TOO_MANY_REQUESTS,
                format!("a user may have {limit} runs at once"),
            ));
        }
        Ok(slot)
    }

    fn launch(&self, run: RunBuilder, mut teller: Teller, told: Told, slot: Slot) -> Reader {
        let run = (self.service.prepare)(run, &self.parts).extra_skills(self.tools.clone());
        let (runs, chat, (sender, feed)) =
            (slot.0.clone(), self.chat.clone(), watch::channel(told));
        lock(&runs.feeds).insert(chat.key.clone(), feed.clone());
        tokio::spawn(async move {
            let told =
                runs.closed.run_until_cancelled(tell(run.events(), &mut teller, &sender)).await;
            chat.settled().await;
            let ending = match told {
                Some(Ok(run)) => teller.ending_of(&run),
                Some(Err(error)) => failure(&error),
                None => Ending::Suspended,
            };
            let mut feeds = lock(&runs.feeds);
            if feeds.get(&chat.key).is_some_and(|feed| feed.same_channel(&sender.subscribe())) {
                feeds.remove(&chat.key);
            }
            drop((feeds, slot));
            sender.send_modify(|told| teller.end(ending, &mut told.updates));
        });
        Reader { feed, next: 0 }
    }
}

fn retell(run: &Run, number: u32) -> (Teller, Told) {
    let mut teller = Teller::default();
    let updates = teller.tell_all(run.stream());
    (teller, Told { run: run.id().to_owned(), number, updates })
}

async fn tell(
    mut events: RunStream,
    teller: &mut Teller,
    feed: &watch::Sender<Told>,
) -> Result<Run, RunError> {
    while let Some(event) = events.next().await {
        // Readers are woken once for all that is ready.
        let mut updates = Vec::new();
        teller.tell(&event, &mut updates);
        while let Some(Some(event)) = events.next().now_or_never() {
            teller.tell(&event, &mut updates);
        }
        feed.send_modify(|told| {
            if told.run.is_empty() {
                told.run = teller.run().to_owned();
            }
            told.updates.append(&mut updates);
        });
    }
    events.finish().await
}

/// The error itself can name servers and files, so it goes only to the log.
fn failure(error: &RunError) -> Ending {
    tracing::error!(%error, "a chat's run failed");
    Ending::Failed(match error.cause() {
        Cause::Model(error) if error.kind() == ModelErrorKind::Unsupported => {
            "The model does not take this file.".into()
        }
        Cause::Model(error) => format!("The model failed: {}.", error.kind()),
        _ => "The run failed.".into(),
    })
}
