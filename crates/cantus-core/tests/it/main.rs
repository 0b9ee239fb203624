//! Tests of the public API, a module a topic.

mod agent;
mod layers;
mod partial;
mod skill;
