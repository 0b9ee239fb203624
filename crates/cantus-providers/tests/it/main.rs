//! The providers against a mock server on loopback. Most tests are data, in `tests/cases`.

#![cfg(all(feature = "bedrock", feature = "openai", feature = "prices", feature = "vertex"))]

mod case;
mod clouds;
mod corrupted;
mod embedder;
mod mock;
mod requests;
mod transport;
mod wire;
