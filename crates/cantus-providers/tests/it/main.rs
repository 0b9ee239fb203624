//! The providers against a mock server on loopback. Most tests are data, in `tests/cases`.

#![cfg(all(feature = "anthropic", feature = "gemini", feature = "openai"))]

mod case;
mod embedder;
mod mock;
mod spoiled;
mod transport;
mod wire;
