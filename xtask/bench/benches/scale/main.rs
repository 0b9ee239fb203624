//! cantus past one machine.

#[path = "../memory/approximate.rs"]
mod approximate;
#[path = "../memory/generated.rs"]
mod generated;
mod postgres;
#[path = "../recall/sets.rs"]
mod sets;
mod temporal;

use anyhow::Result;
use cantus_bench::Options;

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    if options.data.is_none() {
        temporal::run(&options).await?;
    }
    postgres::run(&options).await
}
