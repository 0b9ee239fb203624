//! Stored chats on each store, and the service that clients reach them through.

mod clients;
mod contract;
mod crash;
mod desk;
mod processes;
mod server;
mod stored;
mod web;
