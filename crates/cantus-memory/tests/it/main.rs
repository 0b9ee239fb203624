//! The memories, through their public API.

#![cfg(all(feature = "bm25", feature = "embedding", feature = "postgres", feature = "sqlite"))]

mod agent;
mod contract;
mod crash;
mod jsonl;
mod keywords;
mod meaning;
mod models;
mod postgres;
mod short_term;
mod sqlite;
mod support;
