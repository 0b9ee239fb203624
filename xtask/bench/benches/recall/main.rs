//! Recall@10 of each kind of memory, with its shipped defaults, on the set that `--data` names.

mod sets;

use anyhow::{Context, Result};
use cantus::memory::{Bm25Memory, EmbeddingMemory, HybridMemory, Reranker};
use cantus_bench::{Options, Target};

use self::sets::Set;

const TARGETS: &[(&str, f64)] = &[
    ("locomo: BM25", 0.69),
    ("locomo: hybrid", 0.76),
    ("locomo: hybrid, reranked", 0.80),
    ("drcd: BM25", 0.99),
    ("drcd-simplified: BM25", 0.99),
    ("xquad-ru-ru: BM25", 0.985),
    ("xquad-ar-ar: BM25", 0.98),
    ("xquad-zh-en: embedding", 0.92),
    ("xquad-zh-en: hybrid", 0.90),
];

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let folder = options
        .data
        .as_ref()
        .context("give --data a folder with corpus.jsonl and queries.jsonl")?;
    let set = Set::read(folder, options.limit)?;
    let report = |kind: &str, recall| {
        let case = format!("{}: {kind}", set.name);
        match TARGETS.iter().find(|(name, _)| *name == case) {
            Some(&(_, target)) => {
                options.report_against(&case, recall, "recall@10", Target::AtLeast(target));
            }
            None => options.report(&case, recall, "recall@10"),
        }
    };

    let embedder = set.embedder();
    report("BM25", set.recall_at_10(Bm25Memory::new()).await?);
    report("embedding", set.recall_at_10(EmbeddingMemory::new(embedder.clone())).await?);
    report("hybrid", set.recall_at_10(HybridMemory::new(embedder.clone())).await?);
    if set.is_english() {
        let reranked = HybridMemory::new(embedder).with_reranker(Reranker::english());
        report("hybrid, reranked", set.recall_at_10(reranked).await?);
    }
    Ok(())
}
