//! The librarian's tasks, and what counts as solving one.

use std::time::Instant;

use anyhow::Result;
use cantus::{Agent, model::Model};
use cantus_bench::{Options, read_cases, spread};
use serde::Deserialize;

use crate::library;

#[derive(Deserialize)]
pub(crate) struct Task {
    id: String,
    query: String,
    calls: Vec<String>,
    answer: Answer,
}

#[derive(Deserialize)]
struct Answer {
    at_least: usize,
    of: Vec<String>,
}

pub(crate) struct Attempt {
    pub(crate) is_solved: bool,
    pub(crate) seconds: f64,
}

/// Has `model` try each task, once it has read the skills for a question that is no task.
pub(crate) async fn attempt_all(model: impl Model, options: &Options) -> Result<Vec<Attempt>> {
    let data = options.data.clone().unwrap_or(xtask::root().join("xtask/bench/cases/librarian"));
    let tasks = read_cases(&data.join("tasks.jsonl"))?;
    let catalogue = library::Catalogue::read(Some(&data.join("catalogue.jsonl")))?;
    eprintln!("{}", model.name());
    let agent = library::librarian(model, catalogue)?.max_iterations(8).build();
    agent.run("What is the fine for 2 days?").await?;
    let mut attempts = Vec::new();
    for task in spread::<Task>(tasks, options.limit.unwrap_or(usize::MAX)) {
        attempts.push(task.attempt(&agent).await?);
    }
    Ok(attempts)
}

impl Task {
    async fn attempt(&self, agent: &Agent) -> Result<Attempt> {
        let start = Instant::now();
        let run = agent.run(&self.query).await?;
        let seconds = start.elapsed().as_secs_f64();
        let conversation = run.conversation();
        let calls: Vec<_> = conversation.messages().iter().flat_map(|m| m.calls()).collect();
        let is_solved = run.answer().map(str::to_lowercase).is_some_and(|answer| {
            let quoted = self.answer.of.iter().filter(|text| answer.contains(&text.to_lowercase()));
            quoted.count() >= self.answer.at_least
                && self.calls.iter().all(|name| calls.iter().any(|call| call.name == *name))
                && calls.iter().all(|call| self.calls.contains(&call.name))
        });
        let calls: String = calls.iter().map(|c| format!("{}{} ", c.name, c.arguments)).collect();
        let verdict = if is_solved { "solved" } else { "FAILED" };
        eprintln!(
            "  {verdict} {seconds:5.2} s {}: {calls}{:?}",
            self.id,
            run.answer().unwrap_or("")
        );
        Ok(Attempt { is_solved, seconds })
    }
}
