//! The ignored tests start a Temporal server: `cargo xtask e2e` runs them.

mod bursts;
mod connecting;
mod control;
mod failures;
mod histories;
mod open_loop;
mod outages;
mod parity;
mod processes;
mod sizes;
mod support;
mod tls;
