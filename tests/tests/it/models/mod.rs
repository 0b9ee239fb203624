//! Models as the agent and applications use them.

mod contract;
mod fallback;
mod in_runs;
mod librarian;
mod llama_server;
#[allow(dead_code, reason = "the providers' own tests use the rest")]
#[path = "../../../../crates/cantus-providers/tests/it/mock.rs"]
mod mock;
mod names;
