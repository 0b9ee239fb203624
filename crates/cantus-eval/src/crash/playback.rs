//! A model that gives a recorded run's replies again.

use std::{collections::HashMap, future::ready, sync::Arc};

use cantus_core::{
    BoxFuture, Decision, Message, Part, Role, Run,
    event::{EventKind, Setup},
    model::{Cost, Deltas, Model, ModelError, Reply, Request, Usage},
};

/// All that came into a run from outside.
pub(super) struct Script {
    pub(super) setup: Option<Arc<Setup>>,
    /// Of the run itself, and then of each sub-agent.
    threads: Vec<Thread>,
    /// What each call was given from outside, in order, by its own id.
    pub(super) responses: HashMap<String, Vec<Response>>,
}

struct Thread {
    run: Arc<str>,
    question: String,
    replies: Vec<Reply>,
}

pub(super) enum Response {
    Decision(Decision),
    Result(Vec<Part>),
}

impl Script {
    pub(super) fn of(run: &Run) -> Self {
        let mut script = Self { setup: None, threads: Vec::new(), responses: HashMap::new() };
        for event in run.stream() {
            let mut respond = |id: &String, response| {
                script.responses.entry(id.clone()).or_default().push(response)
            };
            match &event.kind {
                EventKind::Decided { id, decision, .. } => {
                    respond(id, Response::Decision(decision.clone()))
                }
                EventKind::CallAnswered { id, parts, .. } => {
                    respond(id, Response::Result(parts.clone()))
                }
                EventKind::Started(setup) => {
                    script.setup.get_or_insert_with(|| setup.clone());
                    script.threads.push(Thread {
                        run: event.run.clone(),
                        question: setup.input.text(),
                        replies: Vec::new(),
                    });
                }
                EventKind::Replied(reply) => {
                    let thread = script.threads.iter_mut().rfind(|thread| thread.run == event.run);
                    thread.into_iter().for_each(|thread| thread.replies.push(reply.clone()));
                }
                _ => {}
            }
        }
        script
    }

    /// The reply that followed the request's last one, or else the first to its question.
    fn reply_to(&self, messages: &[Message]) -> Option<&Reply> {
        let is_asked = |thread: &&Thread| {
            messages
                .iter()
                .any(|it| it.role == Role::User && it.text().starts_with(&thread.question))
        };
        // A guard may have changed the question.
        let mut threads =
            Vec::from_iter(self.threads.iter().filter(is_asked).chain(self.threads.first()));
        threads.sort_by_key(|thread| {
            std::cmp::Reverse(thread.question.len() * usize::from(is_asked(thread)))
        });
        let thread = threads.first()?;
        let since_question = messages
            .iter()
            .rev()
            .take_while(|it| it.role != Role::User || !it.text().starts_with(&thread.question));
        let mut said =
            Vec::from_iter(since_question.filter(|message| message.role == Role::Assistant));
        said.reverse();
        let mut next = 0;
        for message in said {
            let found = thread.replies.iter().skip(next).position(|reply| is_same(reply, message));
            next += found.map_or(0, |at| at + 1);
        }
        thread.replies.get(next)
    }
}

fn is_same(reply: &Reply, message: &Message) -> bool {
    reply.calls().eq(message.calls()) && Part::text_of(&reply.parts) == message.text()
}

impl Model for Script {
    fn name(&self) -> &str {
        "recorded:model"
    }

    fn has_price(&self) -> bool {
        true
    }

    /// Where the recording has no more, as when it ended in a pause, the model just ends its turn.
    fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let mut reply = self
            .reply_to(&request.messages)
            .cloned()
            .unwrap_or_else(|| Reply::new([Part::Text("Done.".into())]));
        reply.usage.get_or_insert(Usage::default().with_cost(Cost::default()));
        Box::pin(ready(Ok(reply)))
    }
}
