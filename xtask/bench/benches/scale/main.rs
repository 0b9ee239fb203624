//! cantus past one machine.

#[path = "../memory/generated.rs"]
mod generated;
mod postgres;
#[path = "../recall/sets.rs"]
mod sets;

use anyhow::Result;
use cantus_bench::Options;

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    postgres::run(&options).await
}
