//! Approximate search against exact search, in one scope of any store.

use anyhow::Result;
use cantus::memory::{EmbeddingMemory, Entry, MemoryExt};
use cantus_bench::{Options, Target, median};

use crate::generated::median_ms;

/// `exact` is empty, and has the generated embedder.
pub(crate) async fn compare(
    options: &Options,
    place: &str,
    exact: EmbeddingMemory,
    size: usize,
) -> Result<()> {
    const QUERIES: usize = 20;
    for first in (0..size).step_by(10_000) {
        exact.remember_all((first..size).take(10_000).map(|n| Entry::new(n.to_string()))).await?;
    }
    let approximate = exact.clone().with_approximate_search();
    approximate.recall("encodes and sketches the backlog").await?;
    let (mut times, mut kept) = ([Vec::new(), Vec::new()], 0);
    for query in (0..QUERIES).map(|n| format!("query {n}")) {
        let mut hits = Vec::new();
        for (memory, times) in [&exact, &approximate].into_iter().zip(&mut times) {
            let recall = async |query| {
                hits.push(memory.recall(query).await?);
                Ok(())
            };
            times.push(median_ms([&query], recall).await?);
        }
        kept += hits[0].iter().filter(|hit| hits[1].iter().any(|it| it.id() == hit.id())).count();
    }
    let case = |what| format!("{size} vectors, {place}: {what}");
    let [exact, approximate] = times.map(median);
    options.report(&case("exact search"), exact, "ms");
    options.report(&case("approximate search"), approximate, "ms");
    options.report_against(&case("its speed"), exact / approximate, "x", Target::AtLeast(5.0));
    let kept = kept as f64 / (10 * QUERIES) as f64;
    options.report_against(&case("its top ten kept"), kept, "share", Target::AtLeast(0.98));
    Ok(())
}
