//! Models over HTTP: OpenAI and compatible servers, Anthropic and Gemini.
//!
//! Applications use these through `cantus::model`. Each provider only writes its requests and
//! reads its replies; retries, timeouts, keys and errors are one transport that all of them share.
//!
//! ```
//! use cantus_core::model::Model;
//! use cantus_providers::OpenAi;
//!
//! let model = OpenAi::compatible("http://localhost:8080/v1", "smollm2").with_temperature(0.2);
//! assert_eq!(model.name(), "openai:smollm2");
//! ```

// A new variant of one of core's enums must fail the lint in every match that does not name it.
#![warn(clippy::wildcard_enum_match_arm)]
// Each provider uses only a part of what they share.
#![cfg_attr(
    not(all(feature = "bedrock", feature = "openai", feature = "prices", feature = "vertex")),
    allow(dead_code, unused_imports, unused_macros)
)]

#[cfg(feature = "anthropic")]
mod anthropic;
mod arguments;
#[cfg(feature = "bedrock")]
mod bedrock;
mod client;
mod files;
#[cfg(feature = "gemini")]
mod gemini;
mod history;
mod json;
#[cfg(feature = "openai")]
mod openai;
mod prices;
mod receipt;
mod schema;
mod settings;
mod thought;
mod transport;
mod turn;
#[cfg(feature = "vertex")]
mod vertex;
mod workarounds;

#[cfg(feature = "anthropic")]
pub use self::anthropic::Anthropic;
#[cfg(feature = "gemini")]
pub use self::gemini::Gemini;
#[cfg(feature = "openai")]
pub use self::openai::{OpenAi, OpenAiEmbedder};
pub use self::{settings::ToolChoice, transport::Credential};
