//! Each error must show how to write an async closure that captures a pool.

#![allow(unused)]

use framework::{Agent, Decision, Skill, Spec, testing::ScriptedModel};
use serde_json::Value;

#[derive(Clone)]
struct Pool(String);

impl Pool {
    async fn ask<T>(&self, answer: T) -> T {
        answer
    }
}

fn before_call(pool: Pool) {
    let agent = Agent::builder(ScriptedModel::new());
    agent.before_call(async move |_, _| pool.ask(Decision::Allow).await);
}

fn after_call(pool: Pool) {
    let agent = Agent::builder(ScriptedModel::new());
    agent.after_call(async move |_, _, _| pool.ask(Decision::Allow).await);
}

fn build(pool: Pool) {
    Skill::builder("f").build(async move |id: u32| pool.ask(id).await);
}

fn build_fallible(pool: Pool) {
    Skill::builder("f").build_fallible(async move |id: u32| pool.ask(Ok::<_, String>(id)).await);
}

fn from_schema(pool: Pool, spec: Spec) {
    Skill::from_schema(spec, async move |args: Value, _| pool.ask(Ok::<_, String>(args)).await);
}

fn main() {}
