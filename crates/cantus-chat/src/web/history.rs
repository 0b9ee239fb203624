//! A stored chat as its user saw it.

use cantus_core::{Message, Outcome, Passage, Run, event::EventKind, model::Citation};

use crate::{
    Chat, ChatError, Result, StoredRun,
    update::{Ending, ShownCall, ShownResult, Teller, Update, Waiting},
};

/// A user's message, and the reply to it.
pub(super) struct Exchange {
    pub(super) number: u32,
    pub(super) run: String,
    pub(super) message_id: String,
    pub(super) question: Message,
    pub(super) steps: Vec<Step>,
    /// `None` while the run is going.
    pub(super) ending: Option<Ending>,
}

#[derive(Default)]
pub(super) struct Step {
    pub(super) number: u32,
    pub(super) text: String,
    pub(super) calls: Vec<(ShownCall, Option<ShownResult>)>,
    pub(super) passages: Vec<Passage>,
    pub(super) links: Vec<Citation>,
}

pub(super) async fn load(chat: &Chat) -> Result<Vec<Exchange>> {
    let mut runs = chat.history().await?;
    let Some(last) = runs.pop() else { return Ok(Vec::new()) };
    // Only the newest run can still wait for a call.
    let newest = chat.run(last.number).await?;
    let tell = move || {
        let last =
            Exchange::of(StoredRun { events: newest.stream().to_vec(), ..last }, Some(&newest));
        runs.into_iter().map(|run| Exchange::of(run, None)).chain([last]).flatten().collect()
    };
    tokio::task::spawn_blocking(tell).await.map_err(ChatError::unavailable)
}

impl Exchange {
    fn of(
        StoredRun { number, message_id, events }: StoredRun,
        newest: Option<&Run>,
    ) -> Option<Self> {
        let EventKind::Started(setup) = &events.first()?.kind else { return None };
        let mut teller = Teller::default();
        let mut updates = teller.tell_all(&events);
        let ending = match (newest, &events.last()?.kind) {
            (Some(run), _) => {
                (*run.outcome() != Outcome::Unfinished).then(|| teller.ending_of(run))
            }
            (None, EventKind::Ended { outcome, .. }) => Some(Ending::of(outcome)),
            (None, _) => Some(Ending::Cancelled),
        };
        ending.iter().for_each(|ending| teller.end(ending.clone(), &mut updates));
        let (run, question) = (teller.run().to_owned(), setup.input.clone());
        let mut exchange = Self { number, run, message_id, question, steps: Vec::new(), ending };
        for update in updates {
            match (update, exchange.steps.last_mut()) {
                (Update::Step(number), _) => {
                    exchange.steps.push(Step { number, ..Step::default() })
                }
                (update, Some(step)) => step.add(update),
                (_, None) => {}
            }
        }
        Some(exchange)
    }

    pub(super) fn waiting(&self, id: &str) -> Option<&Waiting> {
        let Some(Ending::Paused(waiting)) = &self.ending else { return None };
        waiting.iter().find(|waiting| waiting.id == id)
    }
}

impl Step {
    fn add(&mut self, update: Update) {
        let place = |id: &str| self.calls.iter().position(|(call, _)| call.id == id);
        match update {
            Update::Edited(call) => {
                if let Some(at) = place(&call.id) {
                    self.calls[at].0 = *call;
                }
            }
            Update::Result { id, result } => {
                if let Some(at) = place(&id) {
                    self.calls[at].1 = Some(*result);
                }
            }
            Update::Retract => *self = Self { number: self.number, ..Self::default() },
            Update::Text(text) => self.text += &text,
            Update::Call(call) => self.calls.push((*call, None)),
            Update::Passage(passage) => self.passages.push(*passage),
            Update::Link(link) => self.links.push(*link),
            _ => {}
        }
    }
}
