//! The memories, through their public API.

#![cfg(all(feature = "bm25", feature = "embedding", feature = "postgres", feature = "sqlite"))]

mod agent;
mod approximate;
mod backup;
mod cache;
mod contract;
mod crash;
mod heap;
mod jsonl;
mod keywords;
mod meaning;
mod models;
mod order;
mod postgres;
mod refusals;
mod short_term;
mod sqlite;
mod stored_index;
mod support;
