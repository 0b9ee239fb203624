//! `cantus run`: one question, and its answer on stdout.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use cantus::{Cancel, Run, RunBuilder, inspect::printable};
use serde_json::{Value, json};

use crate::{EXIT_NO_ANSWER, agent::Settings, live::USER, print_to_stderr, write_json};

pub(crate) async fn run(
    settings: &Settings,
    question: String,
    journal: Option<PathBuf>,
    as_json: bool,
) -> Result<ExitCode> {
    let is_agent_file = question.ends_with(".toml") && Path::new(&question).is_file();
    ensure!(!is_agent_file, "the question is missing: cantus run {question} \"Your question\"");
    let question = match question.as_str() {
        "-" => io::read_to_string(io::stdin()).context("cannot read the question")?,
        _ => question,
    };
    ensure!(!question.trim().is_empty(), "the question is empty");

    let (agent, cancel) = (settings.agent().await?, Cancel::new());
    let run = agent.run(question).scope(USER).cancel_on(cancel.clone());
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| cancel.cancel()) });
    let run = match journal.into_iter().fold(run, RunBuilder::journal).await {
        Ok(run) => run,
        Err(error) => error.run().cloned().ok_or(error)?,
    };

    if as_json {
        crate::ignore_closed_pipe(write_json(&mut io::stdout(), &report(&run)))?;
    } else if let Some(answer) = run.answer() {
        writeln!(io::stdout(), "{}", printable(&answer.replace("\r\n", "\n")))?;
        run.citations().iter().for_each(|it| print_to_stderr(&format!("[{}] {it}", it.number)));
    }
    if run.answer().is_some() {
        return Ok(ExitCode::SUCCESS);
    }
    print_to_stderr(&format!("error: there is no answer: {}", run.outcome()));
    for call in run.pending() {
        let (name, arguments) = (call.name, call.arguments);
        print_to_stderr(&format!(
            "{name} {arguments} waits for you. Use `cantus chat`, or leave it out of `approve`."
        ));
    }
    Ok(ExitCode::from(EXIT_NO_ANSWER))
}

fn report(run: &Run) -> Value {
    let calls = run.calls().into_iter().map(|(call, result)| {
        let arguments =
            serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!(call.arguments));
        let (text, failure) = (result.map(|it| it.text()), result.and_then(|it| it.failure));
        json!({"name": call.name, "arguments": arguments, "result": text, "failure": failure})
    });
    let usage = run.usage();
    json!({
        "run": run.id(),
        "outcome": run.outcome().to_string(),
        "answer": run.answer(),
        "citations": run.citations(),
        "calls": Vec::from_iter(calls),
        "pending": run.pending(),
        "usage": {"input": usage.input, "output": usage.output},
        "cost_usd": run.cost().map(|cost| cost.as_usd()),
    })
}
