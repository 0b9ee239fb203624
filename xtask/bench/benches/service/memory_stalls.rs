//! The longest time for which the largest calls to a memory block the async runtime.

use std::{error::Error, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use cantus::{
    BoxFuture,
    memory::{
        Bm25Memory, Embed, Entry, HybridMemory, Memory, MemoryExt, Purpose, Query, Scope,
        ShortTermMemory,
    },
};
use cantus_bench::{Options, Target};

use crate::{memory_users::text, stopwatch::Longest};

const LONGEST_TEXT: usize = 16 << 20;

/// An embedder that takes no time, so that only the memory's own work is measured.
struct Lengths;

impl Embed for Lengths {
    fn name(&self) -> &str {
        "lengths"
    }

    fn embed(
        &self,
        texts: Vec<String>,
        _: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn Error + Send + Sync>>> {
        Box::pin(async move { Ok(texts.iter().map(|text| vec![text.len() as f32; 384]).collect()) })
    }
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let (folder, size) = (tempfile::tempdir()?, options.limit.unwrap_or(100_000));
    let memories: [(&str, Arc<dyn Memory>); 3] = [
        ("short-term", Arc::new(ShortTermMemory::new(size))),
        ("BM25 in RAM", Arc::new(Bm25Memory::new())),
        ("hybrid on SQLite", Arc::new(HybridMemory::open(folder.path().join("db"), Lengths)?)),
    ];
    for (name, memory) in memories {
        let (call, stall) = tokio::task::spawn_blocking(move || {
            // On one thread, whatever blocks the runtime delays the task that watches it.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(longest_stall(memory, size))
        })
        .await??;
        let (case, ms) = (format!("stall, {name}: {call}"), stall.as_secs_f64() * 1e3);
        options.report_against(&case, ms, "ms", Target::AtMost(20.0));
    }
    Ok(())
}

/// The call that blocked the runtime for longest, and for how long.
async fn longest_stall(memory: Arc<dyn Memory>, size: usize) -> Result<(&'static str, Duration)> {
    let folder = tempfile::tempdir()?;
    let (file, long) = (folder.path().join("export"), text(0, LONGEST_TEXT));
    let words = long[..40].to_owned();
    let many = (0..size).map(|n| Entry::new(text(n, 132)).with_scope("many")).collect::<Vec<_>>();
    let all = Query::new(&words).with_scope("many").with_limit(usize::MAX);

    let mut longest = Longest::default();
    longest.time("remember 16 MiB", memory.remember(long.clone())).await?;
    longest.time("first recall of 16 MiB", memory.recall(&words)).await?;
    longest.time("warm recall of 16 MiB", memory.recall(&words)).await?;
    longest.time("a query of 16 MiB", memory.recall(long)).await?;
    longest.time("remember_all", memory.remember_all(many)).await?;
    ensure!(!longest.time("recall with no limit", memory.recall(all)).await?.is_empty());
    longest.time("export", memory.export(&file)).await?;
    longest.time("forget a scope", memory.forget(Scope::new("many"))).await?;
    longest.time("import", memory.import(&file)).await?;
    longest.time("drop", async { drop(memory) }).await;
    Ok((longest.call, longest.stall))
}
