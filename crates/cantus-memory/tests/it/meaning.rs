//! Recall by meaning, with embedders that the tests supply.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use cantus_core::memory::{Forget, MemoryErrorKind, MemoryExt};
use cantus_memory::{EmbeddingMemory, HybridMemory};

use crate::support::{Fake, bag_of_words, best, entry, ids};

#[tokio::test]
async fn each_entry_is_encoded_once_and_only_when_its_scope_is_searched() {
    let embedder = Fake::words();
    let memory = EmbeddingMemory::new(embedder.clone());
    memory.remember_all(["green tea", "black coffee"]).await.unwrap();
    memory.remember(entry("a", "not asked for").with_scope("other")).await.unwrap();
    assert!(embedder.take_passages().is_empty());

    let (tea, coffee) = tokio::join!(best(&memory, "tea"), best(&memory, "coffee"));
    assert_eq!([tea.text(), coffee.text()], ["green tea", "black coffee"]);
    assert_eq!(embedder.take_passages(), ["green tea", "black coffee"]);

    memory.remember("warm milk").await.unwrap();
    assert_eq!(best(&memory, "milk").await.text(), "warm milk");
    assert_eq!(embedder.take_passages(), ["warm milk"]);
}

#[tokio::test]
async fn a_backlog_reports_its_progress() {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let seen = reports.clone();
    let memory = EmbeddingMemory::new(Fake::words())
        .with_progress(move |now| seen.lock().unwrap().push((now.done(), now.total())));
    memory.remember_all((0..300).map(|n| n.to_string())).await.unwrap();
    for _ in 0..2 {
        memory.recall("7").await.unwrap();
        assert_eq!(*reports.lock().unwrap(), [(128, 300), (256, 300), (300, 300)]);
    }
}

#[tokio::test]
async fn an_entry_replaced_while_it_is_encoded_does_not_get_the_old_vector() {
    let embedder = Fake::words();
    let memory = EmbeddingMemory::new(embedder.clone());
    for _ in 0..50 {
        memory.remember(entry("a", "green tea")).await.unwrap();
        let replace = async {
            while embedder.take_passages().last().is_none_or(|text| text != "green tea") {
                tokio::task::yield_now().await;
            }
            memory.remember(entry("a", "black coffee")).await.unwrap();
        };
        tokio::join!(replace, ids(&memory, "tea"));
        assert!(best(&memory, "black coffee").await.score() > 0.999);
        assert!(best(&memory, "green tea").await.score() < 0.5);
    }
}

#[tokio::test]
async fn the_end_of_a_long_text_is_found() {
    let embedder = Fake::words();
    let memory = EmbeddingMemory::new(embedder.clone());
    let long = format!("{} zeppelin", "很長 ".repeat(2000));
    memory.remember_all([entry("long", &long), entry("short", "other things")]).await.unwrap();
    assert_eq!(ids(&memory, "zeppelin").await, ["long", "short"]);
    assert!(embedder.take_passages().iter().all(|chunk| chunk.len() <= 1200));
}

#[tokio::test]
async fn a_failed_embedder_loses_nothing() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let memory = HybridMemory::new(Fake::new(move |text| {
        let fails = text != "tea" && is_down.load(Ordering::Relaxed);
        if fails { Err("server down".into()) } else { Ok(bag_of_words(text)) }
    }));
    memory.remember("green tea").await.unwrap();
    let error = memory.recall("tea").await.unwrap_err();
    assert_eq!((error.kind(), error.message()), (MemoryErrorKind::Model, "`fake`: server down"));
    down.store(false, Ordering::Relaxed);
    assert_eq!(best(&memory, "tea").await.text(), "green tea");
}

#[tokio::test]
async fn bad_vectors_are_refused() {
    let memory = EmbeddingMemory::new(Fake::new(|text| {
        Ok(text.split(' ').filter_map(|number| number.parse().ok()).collect())
    }));
    for (bad, cause) in [("NaN 1", "NaN"), ("none", "a vector of 0"), ("1 2 3", "3 dimensions")] {
        memory.remember(entry("good", "1 0")).await.unwrap();
        assert!(best(&memory, "0 0").await.score().is_finite());
        memory.remember(entry("bad", bad)).await.unwrap();
        for query in ["1 0", bad] {
            let error = memory.recall(query).await.unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
        memory.forget(Forget::entry("bad")).await.unwrap();
    }
}

#[tokio::test]
async fn search_gives_the_exact_top_ten_and_their_cosines() {
    // As in real models, a few large components are common to all vectors.
    fn vector(seed: u64) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(seed);
        let vector: Vec<f32> =
            (0..384).map(|i| random.f32() + if i < 3 { 4.0 } else { -0.5 }).collect();
        let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
        vector.iter().map(|x| x / length).collect()
    }
    let memory = EmbeddingMemory::new(Fake::new(|text| Ok(vector(text.parse().unwrap()))));
    memory.remember_all((0..2000).map(|n| n.to_string())).await.unwrap();
    let vectors: Vec<_> = (0..2000).map(vector).collect();
    for seed in 5000..5020 {
        let query = vector(seed);
        let cosine = |other: &Vec<f32>| other.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>();
        let mut exact: Vec<f32> = vectors.iter().map(cosine).collect();
        exact.sort_by(|a, b| b.total_cmp(a));
        let hits = memory.recall(seed.to_string()).await.unwrap();
        assert_eq!(hits.len(), 10);
        for (hit, exact) in hits.iter().zip(exact) {
            assert!((hit.score() - exact).abs() < 1e-4, "{} for {exact}", hit.score());
            assert!((cosine(&vectors[hit.text().parse::<usize>().unwrap()]) - exact).abs() < 1e-4);
        }
    }
}

#[tokio::test]
async fn hybrid_finds_what_either_part_finds() {
    let is_drink = |text: &str| text.contains("tea") || text.contains("drink");
    let memory = HybridMemory::new(Fake::new(move |text| Ok(vec![1.0, is_drink(text).into()])));
    memory.remember_all(["green tea", "ticket X9", "a walk", "a nap"]).await.unwrap();
    assert_eq!(best(&memory, "drink").await.text(), "green tea");
    assert_eq!(best(&memory, "X9").await.text(), "ticket X9");
}
