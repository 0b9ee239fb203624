//! Stored chats for cantus agents, served on the web or held in a terminal.
//!
//! ```
//! use cantus_chat::Chats;
//! use cantus_core::{Agent, testing::ScriptedModel};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let agent = Agent::new(ScriptedModel::new().say("你好。").say("You said hello."));
//! let chat = Chats::new().chat("mei", "first");
//! chat.take_turn().await?.run(&agent, "你好").await?;
//! let run = chat.take_turn().await?.run(&agent, "What did I say?").await?;
//! assert_eq!(run.conversation().messages().len(), 4);
//! # Ok(())
//! # }
//! ```

mod chat;
mod chats;
mod error;
mod hold;
mod log;
mod record;
#[cfg(any(feature = "terminal", feature = "web"))]
mod resolved;
mod store;
#[cfg(feature = "terminal")]
pub mod terminal;
mod turn;
#[cfg(any(feature = "terminal", feature = "web"))]
#[cfg_attr(not(feature = "web"), expect(dead_code, reason = "a terminal shows less than a page"))]
mod update;
#[cfg(feature = "web")]
pub mod web;

pub use self::{
    chat::{Chat, StoredRun},
    chats::{ChatInfo, Chats},
    error::{ChatError, ChatErrorKind},
    turn::Turn,
};

type Result<T, E = ChatError> = std::result::Result<T, E>;

/// Locks data that no panic can leave half changed, so poisoning is ignored.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
