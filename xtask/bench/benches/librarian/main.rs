//! How many of the librarian's tasks the local model solves.

#[path = "../../../../crates/cantus/examples/librarian/library.rs"]
mod library;
#[path = "../local/sides.rs"]
mod sides;
mod tasks;

use anyhow::Result;
use cantus_bench::{Options, Target, median};

use self::sides::{MAX_TOKENS, Peer};

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let solved =
        |attempts: &[tasks::Attempt]| attempts.iter().filter(|a| a.is_solved).count() as f64;
    let ours = tasks::attempt_all(sides::ours(options.peers)?, &options).await?;
    let unit = format!("of {}", ours.len());
    let target = Target::AtLeast((ours.len() * 13).div_ceil(14) as f64);
    options.report_against("tasks solved", solved(&ours), &unit, target);
    options.report("median task", median(ours.iter().map(|attempt| attempt.seconds)), "s");
    if options.peers {
        let theirs = tasks::attempt_all(Peer::start(MAX_TOKENS, MAX_TOKENS)?, &options).await?;
        options.report("llama.cpp: tasks solved", solved(&theirs), &unit);
    }
    Ok(())
}
