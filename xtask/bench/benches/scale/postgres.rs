//! Memory on Postgres: with `--data`, its recall beside the embedded memory's on that set;
//! without, its speed in one scope as the table grows to `--limit` entries, or 1,000,000, and
//! that of approximate search in a scope of that size.

use anyhow::{Result, ensure};
use cantus::memory::{Bm25Memory, EmbeddingMemory, Entry, HybridMemory, Memory, MemoryExt, Query};
use cantus_bench::{Options, Target};
use xtask::postgres::Postgres;

use crate::{
    approximate,
    generated::{Generated, median_ms, query, text},
    sets::Set,
};

/// How many entries each scope has.
const SCOPE: usize = 1000;
/// How many scopes are written to in turn, so that a scope's rows are not all side by side.
const INTERLEAVED: usize = 10;

pub(crate) async fn run(options: &Options) -> Result<()> {
    let server = Postgres::given_or_new()?;
    match &options.data {
        Some(folder) => recall(options, &server, &Set::read(folder, options.limit)?).await,
        None => {
            let memory = EmbeddingMemory::connect(&server.database()?, Generated).await?;
            approximate::compare(
                options,
                "on Postgres",
                memory,
                options.limit.unwrap_or(1_000_000),
            )
            .await?;
            growth(options, &server).await
        }
    }
}

async fn recall(options: &Options, server: &Postgres, set: &Set) -> Result<()> {
    let compare = async |kind, embedded: Box<dyn Memory>, shared: Box<dyn Memory>| -> Result<()> {
        let (embedded, shared) =
            (set.recall_at_10(embedded).await?, set.recall_at_10(shared).await?);
        let case = |what| format!("{}: {kind}, {what}", set.name);
        options.report(&case("embedded"), embedded, "recall@10");
        options.report(&case("on Postgres"), shared, "recall@10");
        let gap = (embedded - shared).abs();
        options.report_against(&case("the gap"), gap, "recall@10", Target::AtMost(0.02));
        Ok(())
    };
    let embedder = set.embedder();
    let shared = Bm25Memory::connect(&server.database()?).await?;
    compare("BM25", Box::new(Bm25Memory::new()), Box::new(shared)).await?;
    let shared = EmbeddingMemory::connect(&server.database()?, embedder.clone()).await?;
    compare("embedding", Box::new(EmbeddingMemory::new(embedder.clone())), Box::new(shared))
        .await?;
    let shared = HybridMemory::connect(&server.database()?, embedder.clone()).await?;
    compare("hybrid", Box::new(HybridMemory::new(embedder)), Box::new(shared)).await
}

async fn growth(options: &Options, server: &Postgres) -> Result<()> {
    let url = server.database()?;
    let kinds: [(&str, &dyn Memory); 3] = [
        ("BM25", &Bm25Memory::connect(&url).await?),
        ("embedding", &EmbeddingMemory::connect(&url, Generated).await?),
        ("hybrid", &HybridMemory::connect(&url, Generated).await?),
    ];
    let (group, hybrid) = (SCOPE * INTERLEAVED, kinds[2].1);
    let small = (options.limit.unwrap_or(1_000_000) / 10).max(1).next_multiple_of(group);
    let scope = |n: usize| (n / group * INTERLEAVED + n % INTERLEAVED).to_string();
    let entry = |n| Entry::new(text(n)).with_scope(scope(n));

    let mut times = Vec::new();
    for new in [0..small, small..10 * small] {
        for first in new.clone().step_by(group) {
            for batch in (first..first + group).step_by(SCOPE) {
                hybrid.remember_all((batch..batch + SCOPE).map(entry)).await?;
            }
            for n in first..first + INTERLEAVED {
                hybrid.recall(Query::new("encodes the backlog").with_scope(scope(n))).await?;
            }
        }
        // Lets the server settle, or its work after the load would be timed.
        server.execute(&url, "VACUUM ANALYZE")?;
        server.execute(&url, "CHECKPOINT")?;
        let case = |what: &str| format!("Postgres, {} entries: {what}", new.end);
        for (kind, memory) in kinds {
            let queries = (0..300)
                .map(|n| n * INTERLEAVED)
                .map(|n| Query::new(query(n)).with_scope(scope(n)));
            let ms = median_ms(queries, async |query| {
                ensure!(!memory.recall(query).await?.is_empty(), "a query found nothing");
                Ok(())
            });
            let ms = ms.await?;
            options.report(&case(&format!("{kind} recall in a scope of {SCOPE}")), ms, "ms");
            times.push(ms);
        }
        let entries = (0..100).map(|n| entry(n).with_scope("new"));
        let ms = median_ms(entries, async |entry| Ok(hybrid.insert(entry).await?)).await?;
        options.report(&case("remember"), ms, "ms");
    }
    for (index, (kind, _)) in kinds.iter().enumerate() {
        let case = format!("Postgres, ten times the entries: {kind} recall's time");
        let ratio = times[kinds.len() + index] / times[index];
        options.report_against(&case, ratio, "x", Target::AtMost(2.0));
    }
    Ok(())
}
