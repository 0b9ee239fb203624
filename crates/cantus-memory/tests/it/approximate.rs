use cantus_core::memory::{Entry, Filter, MemoryExt, Query};
use cantus_memory::EmbeddingMemory;

use crate::support::{Fake, best, entry, ids};

/// Like a real model's, a vector is the sum of a large part that all share, a topic, and its own.
pub(crate) fn embedder() -> Fake {
    Fake::new(|text| {
        let number: u64 = text.parse().unwrap();
        let [mut shared, mut topic, mut own] =
            [0, 1 + number % 50, 99 + number].map(fastrand::Rng::with_seed);
        Ok((0..100).map(|_| 3.0 * shared.f32() + topic.f32() + own.f32()).collect())
    })
}

pub(crate) async fn keeps_the_top_ten(exact: EmbeddingMemory) {
    let numbered = |n: u32| entry(&n.to_string(), &n.to_string()).with_metadata("n", n);
    exact.remember_all((0..21_000).map(numbered)).await.unwrap();
    let (approximate, mut kept) = (exact.clone().with_approximate_search(), 0);
    for query in (30_000..30_020).map(|n| n.to_string()) {
        let (found, expected) = (approximate.recall(&query).await, exact.recall(&query).await);
        let (found, expected) = (found.unwrap(), expected.unwrap());
        kept += found.iter().filter(|hit| expected.contains(hit)).count();
    }
    assert!(kept >= 196, "{kept} of 200");

    approximate.remember(Entry::new("40000")).await.unwrap();
    let newest = best(&approximate, "40000").await;
    assert_eq!(newest.text(), "40000");
    approximate.forget(&newest).await.unwrap();
    assert_ne!(best(&approximate, "40000").await.text(), "40000");
    let filtered = Query::new("40000").with_filter(Filter::range("n", 1..4));
    assert_eq!(ids(&approximate, filtered).await.len(), 3, "a filter makes it exact");
}

#[tokio::test]
async fn keeps_the_top_ten_in_ram() {
    keeps_the_top_ten(EmbeddingMemory::new(embedder())).await;
}
