//! A framework for LLM agents. A plain function becomes a skill that a model can call, and what
//! the model sends is coerced or refused, and never takes the process down.
//!
//! ```
//! use cantus::{prelude::*, testing::ScriptedModel};
//!
//! /// Search the library catalogue.
//! #[skill]
//! fn search_book(topic: String, #[arg(default = 5)] n: u32) -> String {
//!     format!("{n} books on {topic}")
//! }
//!
//! # fn main() -> Result<(), cantus::RunError> {
//! let model = ScriptedModel::new().call("search_book", r#"{"topic":"科幻","n":"3"}"#).say("三本。");
//! let run = cantus::blocking::wait(Agent::new(model).run("找 3 本科幻小說"))?;
//! assert_eq!(run.answer(), Some("三本。"));
//! # Ok(()) }
//! ```
//!
//! Start from [`skill`] and [`Agent`]. A [`Journal`] lets a [`Run`] be resumed and replayed, and
//! the [`Inspector`] shows what it did.
//!
//! # Features
//!
//! None is on by default, and any can be combined.
//!
//! | Feature | Brings |
//! | --- | --- |
//! | `local` | A language [model] in this process |
//! | `openai`, `anthropic`, `gemini` | [Models](model) over HTTP |
//! | `bedrock`, `vertex` | Claude on Amazon Bedrock; Claude and Gemini on Google's Vertex AI |
//! | `prices` | A table of hosted models' prices, for a run's [cost](Run::cost) |
//! | `bm25` | [Memory](memory) by keywords, in any script |
//! | `embedding` | Embedding and reranking models in this process, for memory by meaning |
//! | `sqlite` | Memory that outlasts the process |
//! | `postgres` | Memory that many processes share |
//! | `documents` | Answers from a folder of Markdown, text, HTML, PDF and DOCX, with citations |
//! | `chats` | Each user's chats and paused runs, in RAM, or with `sqlite` or `postgres` there |
//! | `web` | Those chats over HTTP, for the Vercel AI SDK and AG-UI, with a chat page |
//! | `terminal` | A chat in the terminal |
//! | `eval` | Evaluations, and a crash test for your own agent |
//! | `mcp` | MCP tools as skills, and skills as an MCP server |
//! | `protobuf` | Calls as Protocol Buffers |
//! | `temporal` | Runs as Temporal workflows |

mod model_name;

pub use cantus_core::{
    Attachment, BoxFuture, Call, CallResult, Failure, Image, Message, Opaque, Part, Role,
};

pub use cantus_macros::debug;
/// A plain function as a skill.
///
/// ```
/// /// Move money between two of the user's accounts.
/// #[cantus::skill(effect, needs_approval)]
/// async fn transfer(from: String, to: String, #[arg(min = 1)] amount: u32) -> String {
///     format!("Moved {amount} from {from} to {to}.")
/// }
///
/// assert_eq!(transfer::skill().spec().name, "transfer");
/// ```
///
pub use cantus_macros::skill;

#[doc(hidden)]
pub use cantus_core::__private;
pub use cantus_core::{
    Access, Answer, CallError, Cancel, Checked, Context, FallibleFn, MissingValue, Output, Param,
    Registry, RegistryError, Skill, SkillBuilder, SkillError, SkillFn, Spec, get_registry,
    register_skill,
};
pub use cantus_core::{ArgsError, Coercion, Fault, FaultKind, ParamPool, parse_param};

/// What most programs need: `use cantus::prelude::*`.
pub mod prelude {
    pub use crate::memory::MemoryExt;
    pub use crate::{
        Agent, Context, Inspector, Param, Registry, Skill, get_registry, register_skill, skill,
    };
}

pub use cantus_core::{
    Agent, AgentBuilder, Cause, CheckedCall, Conversation, Decision, Divergence, Fork, Journal,
    JournalError, JournalErrorKind, JournalReader, Knowledge, Outcome, OutputError, PartialJson,
    Passage, Replay, Resumable, Run, RunBuilder, RunError, RunStream, Steering, SteeringError,
    TextStream, TurnSettings,
};

/// For programs with no async runtime.
pub mod blocking {
    pub use cantus_core::blocking::{iter, wait};
}

/// What happens in a run. A run is its events: all else is worked out from them.
pub mod event {
    pub use cantus_core::event::{
        Event, EventKind, EventLog, Limits, Observer, Origin, Recollection, Recovery, Setup, Source,
    };
}

pub use cantus_inspect::Inspector;

/// The parts of the [`Inspector`], for a live run or one too long to hold.
pub mod inspect {
    pub use cantus_inspect::{Diff, Narrator, Summary, printable};
}

/// For tests that need no key, network or weights.
pub mod testing {
    pub use cantus_core::testing::ScriptedModel;
    #[cfg(feature = "eval")]
    pub use cantus_eval::{CrashFailure, crash_test};
}

/// Cases, run on agents side by side, and a report on how they did.
///
/// Needs the feature `eval`.
#[cfg(feature = "eval")]
pub mod eval {
    pub use cantus_eval::{
        Attempt, Case, Comparison, Eval, EvalError, Finding, Report, Score, Verdict,
    };
}

/// The [`Model`](model::Model) trait, and the models that implement it.
pub mod model {
    pub use cantus_core::model::{
        Citation, Cost, Delta, Deltas, Fallback, Finish, Model, ModelError, ModelErrorKind, Price,
        Priced, Reply, Request, Sampling, Usage,
    };
    #[cfg(feature = "local")]
    pub use cantus_local::{LocalModel, Prompting, Quantization};
    #[cfg(feature = "anthropic")]
    pub use cantus_providers::Anthropic;
    #[cfg(feature = "gemini")]
    pub use cantus_providers::Gemini;
    #[cfg(feature = "openai")]
    pub use cantus_providers::OpenAi;
    #[cfg(any(feature = "anthropic", feature = "gemini", feature = "openai"))]
    pub use cantus_providers::{Credential, ToolChoice};

    pub use crate::model_name::from_name;
}

/// What an agent remembers, and how it finds it again.
pub mod memory {
    pub use cantus_core::memory::{
        Condition, Embed, Entries, Entry, Filter, Forget, Hit, Memory, MemoryError,
        MemoryErrorKind, MemoryExt, Purpose, Query, Scope,
    };
    #[cfg(feature = "bm25")]
    pub use cantus_memory::{Bm25Memory, HybridMemory};
    #[cfg(feature = "embedding")]
    pub use cantus_memory::{Embedder, Reranker};
    pub use cantus_memory::{EmbeddingMemory, Progress, ShortTermMemory, skills};
    #[cfg(feature = "openai")]
    pub use cantus_providers::OpenAiEmbedder;
}

/// Documents that an agent answers from and cites, kept in any memory.
///
/// Needs the feature `documents`.
#[cfg(feature = "documents")]
pub mod documents {
    pub use cantus_documents::{
        Documents, FolderSync, NewText, SkipCause, Skipped, SyncProgress, SyncReport,
    };
}

/// Each user's conversations and paused runs.
///
/// Needs the feature `chats`.
#[cfg(feature = "chats")]
pub mod chats {
    pub use cantus_chat::{Chat, ChatError, ChatErrorKind, ChatInfo, Chats, StoredRun, Turn};
}

/// An agent's chats as an HTTP service, for the Vercel AI SDK and for AG-UI.
///
/// Needs the feature `web`.
#[cfg(feature = "web")]
pub mod web {
    pub use cantus_chat::web::{ChatBody, ChatService};
}

/// A chat in the terminal.
///
/// Needs the feature `terminal`.
#[cfg(feature = "terminal")]
pub mod terminal {
    pub use cantus_chat::terminal::{chat, chat_in};
}

/// The Model Context Protocol: a server's tools as skills, and a registry as a server.
///
/// Needs the feature `mcp`.
#[cfg(feature = "mcp")]
pub mod mcp {
    pub use cantus_mcp::{
        Client, Connection, HttpServer, McpError, McpErrorKind, OAuth, Prompt, Resource, Server,
    };
}

/// Durable runs: workers that drive agents as Temporal workflows, and a client that starts them.
///
/// Needs the feature `temporal`.
#[cfg(feature = "temporal")]
pub mod temporal {
    pub use cantus_temporal::{
        Client, ClientBuilder, Events, RunBuilder, RunHandle, RunInfo, TemporalError,
        TemporalErrorKind, Worker, replay_history,
    };
}
