//! The trait that language models implement, and what passes through it.

mod cost;
mod error;
mod fallback;
mod files;
mod usage;

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    cost::{Price, Priced},
    error::{ModelError, ModelErrorKind},
    fallback::Fallback,
    usage::{Cost, Usage},
};
use crate::{BoxFuture, Call, Message, Part, Spec, json::is_default};

/// A language model.
///
/// ```
/// # use cantus_core::{BoxFuture, Part, model::{Deltas, Model, ModelError, Reply, Request}};
/// struct Echo;
///
/// impl Model for Echo {
///     fn name(&self) -> &str {
///         "echo"
///     }
///
///     fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
///         let text = request.messages.last().map(|last| last.text()).unwrap_or_default();
///         Box::pin(async { Ok(Reply::new([Part::Text(text)])) })
///     }
/// }
/// ```
pub trait Model: Send + Sync + 'static {
    /// A name for events and spans, as `provider:model`, such as `openai:gpt-6-sol`.
    fn name(&self) -> &str;

    /// How many tokens a request and its reply may hold together, if that is known.
    fn context_size(&self) -> Option<usize> {
        None
    }

    /// Whether its replies come with their [cost](Usage::cost), as a limit on cost needs.
    fn has_price(&self) -> bool {
        false
    }

    /// Gives the model's next turn, and passes its text to `deltas` as it comes.
    /// Dropping the future must stop the work.
    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>>;
}

macro_rules! forward_model {
    ($($pointer:ident),*) => {$(
        impl<M: Model + ?Sized> Model for $pointer<M> {
            fn name(&self) -> &str {
                (**self).name()
            }

            fn context_size(&self) -> Option<usize> {
                (**self).context_size()
            }

            fn has_price(&self) -> bool {
                (**self).has_price()
            }

            fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
                (**self).reply(request, deltas)
            }
        }
    )*};
}
forward_model!(Arc, Box);

/// All that a model sees for one turn. Cloning copies no history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Request {
    /// The system prompt, or an empty string.
    pub system: Arc<str>,
    /// The conversation so far. It starts on a user's message, and each call has its result.
    pub messages: Arc<Vec<Message>>,
    /// The skills that the model may call, in an order that is fixed for the conversation.
    pub skills: Arc<[Arc<Spec>]>,
    /// For typed output, the object that the text of the final answer must be. The system prompt
    /// asks for it too, so a model with no way to enforce a schema can ignore this.
    pub output: Option<Arc<Spec>>,
    /// What takes the place of the model's own settings, for this turn.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sampling: Sampling,
    /// Whether the last message is the loop's own, about an answer that missed its type.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_correction: bool,
    /// The name of the skill, if any, that searches for more skills and gives a list of specs.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skill_search: Option<String>,
}

impl Request {
    /// A request with no system prompt and no skills.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { messages: Arc::new(messages.into_iter().collect()), ..Self::default() }
    }
}

/// How a model chooses its tokens. A field that is `None` leaves the model's own setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Sampling {
    /// The temperature.
    #[serde(skip_serializing_if = "is_default")]
    pub temperature: Option<f64>,
    /// The most tokens in the reply.
    #[serde(skip_serializing_if = "is_default")]
    pub max_tokens: Option<usize>,
}

/// A model's turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reply {
    /// Text, calls and opaque data, in the order that the model sent them.
    pub parts: Vec<Part>,
    /// Why the model stopped.
    pub finish: Finish,
    /// What the turn cost, where the model said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The model that gave it, as `provider:model`, in the server's own words where it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the provider knows it by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The sources that the provider gave for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub citations: Vec<Citation>,
}

impl Reply {
    /// A complete turn of unknown cost.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        Self {
            parts: parts.into_iter().collect(),
            finish: Finish::Complete,
            usage: None,
            model: None,
            id: None,
            citations: Vec::new(),
        }
    }

    /// The calls in this turn.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.parts.iter().filter_map(Part::as_call)
    }
}

/// Why a model stopped. The calls of a turn run only if it is `Complete` or `Other`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// It ended its turn.
    Complete,
    /// It was cut off by its output limit or its context.
    Truncated,
    /// It, or a filter, declined, for the reason given.
    Refused(String),
    /// The server paused the turn, and goes on when the turn is sent back.
    Paused,
    /// A reason that cantus does not know, in the server's words.
    Other(String),
}

/// A source that a provider's own tool, such as its web search, gave for a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Citation {
    /// Its address, or an empty string for a source that has none.
    pub url: String,
    /// Its title, or an empty string.
    pub title: String,
    /// The words of it that are cited, or an empty string.
    pub quote: String,
}

/// A piece of a reply that is still being written, or news of a call that is still running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delta {
    /// More of the reply's text.
    Text(String),
    /// More of the model's reasoning, which is no part of the answer.
    Reasoning(String),
    /// More of the arguments of one of the reply's calls.
    #[non_exhaustive]
    Arguments {
        /// The call's place among the reply's calls, from 0. It has no sure id until the reply ends.
        index: usize,
        /// The skill's name.
        name: String,
        /// How many bytes of the arguments came before. It is 0 again if the request is retried.
        offset: usize,
        /// The next piece.
        text: String,
    },
    /// What a skill [reported](crate::Context::report_progress). No model sends this.
    #[non_exhaustive]
    Progress {
        /// The call's id.
        id: String,
        /// The skill's words.
        message: String,
    },
}

impl Delta {
    /// The piece `text` of a call's [arguments](Self::Arguments).
    pub fn arguments(
        index: usize,
        name: impl Into<String>,
        offset: usize,
        text: impl Into<String>,
    ) -> Self {
        Self::Arguments { index, name: name.into(), offset, text: text.into() }
    }
}

/// Where a model sends its [`Delta`]s. The default discards them.
#[derive(Clone, Default)]
pub struct Deltas(Option<Arc<dyn Fn(Delta) + Send + Sync>>);

impl Deltas {
    /// Passes each delta to `watch`, which must not block.
    pub fn new(watch: impl Fn(Delta) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(watch)))
    }

    /// Sends a delta, from any thread.
    pub fn send(&self, delta: Delta) {
        if let Some(watch) = &self.0 {
            watch(delta);
        }
    }

    /// Whether anyone sees what is sent. A turn whose text was seen cannot be retried unnoticed.
    pub fn is_watched(&self) -> bool {
        self.0.is_some()
    }
}

impl fmt::Debug for Deltas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deltas").field("is_watched", &self.is_watched()).finish()
    }
}
