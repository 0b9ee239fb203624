//! How many of the librarian's tasks the local model solves.

#[path = "../../../../crates/cantus/examples/librarian/library.rs"]
mod library;
#[path = "../local/sides.rs"]
mod sides;
mod tasks;

use anyhow::Result;
use cantus_bench::{Options, Target, median};

use self::sides::{MAX_TOKENS, Sides};

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let solved =
        |attempts: &[tasks::Attempt]| attempts.iter().filter(|a| a.is_solved).count() as f64;
    let sides = Sides::new(&options, sides::RECOMMENDED_MODEL, "Q8_0")?;
    let ours = tasks::attempt_all(sides.ours(), &options).await?;
    let unit = format!("of {}", ours.len());
    let target = Target::AtLeast((ours.len() * 13).div_ceil(14) as f64);
    options.report_against("tasks solved", solved(&ours), &unit, target);
    options.report("median task", median(ours.iter().map(|attempt| attempt.seconds)), "s");
    if let Some(peer) = sides.peer(MAX_TOKENS, 2048)? {
        let theirs = tasks::attempt_all(peer, &options).await?;
        options.report("llama.cpp: tasks solved", solved(&theirs), &unit);
    }
    Ok(())
}
