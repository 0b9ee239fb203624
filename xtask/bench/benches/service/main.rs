//! What a service with many users costs, and how long one user can hold up the others.
//!
//! `--limit` sets the number of users, which is otherwise 100,000.

mod large_runs;
mod memory_stalls;
mod memory_users;
mod stalled_streams;
mod stopwatch;

use std::{env, process::Command};

use anyhow::{Result, bail};
use cantus_bench::Options;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use xtask::stdout_of;

/// Names the one case that this process is to measure, so that its peak memory is its own.
const CASE: &str = "CANTUS_BENCH_CASE";

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(case) = env::var(CASE) {
        let figures = match serde_json::from_str(&case)? {
            ("users", input) => json!(memory_users::serve(serde_json::from_value(input)?).await?),
            ("run", input) => {
                let case = serde_json::from_value(input)?;
                json!(tokio::task::spawn_blocking(move || large_runs::measure(case)).await??)
            }
            _ => bail!("no such case: {case}"),
        };
        println!("{figures}");
        return Ok(());
    }
    let options = Options::from_args();
    stalled_streams::run(&options).await?;
    large_runs::run(&options)?;
    memory_users::run(&options).await?;
    memory_stalls::run(&options).await
}

fn in_own_process<T: DeserializeOwned>(name: &str, input: Value) -> Result<T> {
    let case = json!([name, input]).to_string();
    Ok(serde_json::from_str(&stdout_of(Command::new(env::current_exe()?).env(CASE, case))?)?)
}
