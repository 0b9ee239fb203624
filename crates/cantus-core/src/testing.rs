//! A model for tests, which needs no key, network or weights.

use std::{
    collections::VecDeque,
    fmt,
    sync::{Arc, Mutex},
};

#[doc(hidden)]
pub use crate::stand_in::StandIn;
use crate::{
    BoxFuture, Call, Message, Part, lock,
    model::{Delta, Deltas, Model, ModelError, ModelErrorKind, Reply, Request},
};

type Answer = dyn Fn(&Request) -> Reply + Send + Sync;

/// A model that follows a script, and keeps the requests that it gets.
///
/// Clones share the script and the requests, so give the agent a clone and ask the original.
///
/// ```
/// # use cantus_core::{Agent, testing::ScriptedModel};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let model = ScriptedModel::new().say("Hello.");
/// Agent::new(model.clone()).run("Hi").await?;
/// assert_eq!(model.requests().len(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct ScriptedModel {
    shared: Arc<Mutex<Shared>>,
    otherwise: Option<Arc<Answer>>,
    context_size: Option<usize>,
    streams_arguments: bool,
}

#[derive(Default)]
struct Shared {
    script: VecDeque<Result<Reply, ModelError>>,
    /// Each request holds only the messages after those that it shares with the one before, so
    /// that a long run takes memory in proportion to its length.
    requests: Vec<(usize, Request)>,
    last_messages: Vec<Message>,
}

impl ScriptedModel {
    /// A model with an empty script. A request past the script's end is an error.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a turn that calls a skill, with the arguments as a model would write them.
    #[must_use]
    pub fn call(self, name: &str, arguments: &str) -> Self {
        self.calls([(name, arguments)])
    }

    /// Adds a turn that makes several calls.
    #[must_use]
    pub fn calls<'a>(self, calls: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let call = |(name, arguments)| Part::Call(Call::new("", name, arguments));
        self.then(Reply::new(calls.into_iter().map(call)))
    }

    /// Adds a turn that answers with `text`.
    #[must_use]
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Reply::new([Part::Text(text.into())]))
    }

    /// Adds any turn.
    #[must_use]
    pub fn then(self, reply: Reply) -> Self {
        lock(&self.shared).script.push_back(Ok(reply));
        self
    }

    /// Adds a turn that fails.
    #[must_use]
    pub fn fail(self, error: ModelError) -> Self {
        lock(&self.shared).script.push_back(Err(error));
        self
    }

    /// Works out each turn past the script's end from its request.
    #[must_use]
    pub fn otherwise(self, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self { otherwise: Some(Arc::new(answer)), ..self }
    }

    /// Reports a context of this many tokens.
    #[must_use]
    pub fn with_context_size(self, tokens: usize) -> Self {
        Self { context_size: Some(tokens), ..self }
    }

    /// Streams the arguments of its calls, a character at a time. Text is always streamed.
    #[doc(hidden)]
    #[must_use]
    pub fn with_streamed_arguments(self) -> Self {
        Self { streams_arguments: true, ..self }
    }

    /// The requests so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        let mut messages = Vec::new();
        let whole = |(shared, request): &(usize, Request)| {
            messages.truncate(*shared);
            messages.extend_from_slice(&request.messages);
            Request { messages: Arc::new(messages.clone()), ..request.clone() }
        };
        lock(&self.shared).requests.iter().map(whole).collect()
    }

    fn next_turn(&self, request: &Request) -> Result<Reply, ModelError> {
        let mut shared = lock(&self.shared);
        shared.keep(request);
        let (scripted, count) = (shared.script.pop_front(), shared.requests.len());
        drop(shared);
        scripted
            .or_else(|| self.otherwise.as_ref().map(|answer| Ok(answer(request))))
            .unwrap_or_else(|| {
                let message = format!("the script has no turn left for request {count}");
                Err(ModelError::new(ModelErrorKind::InvalidRequest, message))
            })
    }
}

impl Shared {
    fn keep(&mut self, request: &Request) {
        let pairs = self.last_messages.iter().zip(&*request.messages);
        let shared = pairs.take_while(|(last, new)| last == new).count();
        let new = &request.messages[shared..];
        self.last_messages.truncate(shared);
        self.last_messages.extend_from_slice(new);
        self.requests
            .push((shared, Request { messages: Arc::new(new.to_vec()), ..request.clone() }));
    }
}

impl Model for ScriptedModel {
    fn name(&self) -> &str {
        "scripted:model"
    }

    fn context_size(&self) -> Option<usize> {
        self.context_size
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        Box::pin(async move {
            let reply = self.next_turn(&request)?;
            for part in &reply.parts {
                if let Part::Text(text) = part {
                    text.split_inclusive(' ')
                        .for_each(|word| deltas.send(Delta::Text(word.into())));
                }
            }
            for (index, call) in reply.calls().enumerate().filter(|_| self.streams_arguments) {
                for (offset, character) in call.arguments.char_indices() {
                    deltas.send(Delta::arguments(index, &call.name, offset, character));
                }
            }
            Ok(reply)
        })
    }
}

impl fmt::Debug for ScriptedModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let turns_left = lock(&self.shared).script.len();
        f.debug_struct("ScriptedModel").field("turns_left", &turns_left).finish_non_exhaustive()
    }
}
