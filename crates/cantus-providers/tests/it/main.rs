//! The providers against a mock server on loopback. Most tests are data, in `tests/cases`.

#![cfg(all(feature = "anthropic", feature = "gemini", feature = "openai"))]

mod case;
mod corrupted;
mod embedder;
mod mock;
mod transport;
mod wire;
