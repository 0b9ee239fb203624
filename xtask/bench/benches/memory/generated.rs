//! Entries and vectors that are the same in every run.

use std::error::Error;

use cantus::{
    BoxFuture,
    memory::{Embed, Purpose},
};
use fastrand::Rng;

/// A sentence of 8 to 32 made-up words, drawn by Zipf's law from 50,000. None is a stop word, so
/// the commonest is in most sentences and every engine must search it.
pub(crate) fn text(number: usize) -> String {
    let mut random = Rng::with_seed(number as u64);
    let mut text = String::new();
    for _ in 0..random.usize(8..=32) {
        let mut rank = 50_000_f32.powf(random.f32()) as usize;
        while rank > 0 {
            text.extend([b"bdgkpvxz"[rank % 8], b"aiou"[rank / 8 % 4]].map(char::from));
            rank /= 32;
        }
        text.push_str("k ");
    }
    text
}

/// The first four words of the sentence `number`.
pub(crate) fn query(number: usize) -> String {
    text(number).split_inclusive(' ').take(4).collect()
}

/// A unit vector for `text`. Like a real model's, it is the sum of a part that all share, a topic,
/// and a part of its own.
pub(crate) fn vector(text: &str) -> Vec<f32> {
    let seed = text.bytes().fold(0_u64, |hash, byte| hash.wrapping_mul(257) ^ u64::from(byte));
    let mut own = Rng::with_seed(seed);
    let mut parts = [Rng::with_seed(0), Rng::with_seed(own.u64(1..200)), own];
    let mut component = |_| parts.iter_mut().map(|part| part.f32() - 0.5).sum::<f32>();
    let vector: Vec<f32> = (0..384).map(&mut component).collect();
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    vector.iter().map(|x| x / length).collect()
}

/// An embedder that gives [`vector`], so that a search is timed without a model.
pub(crate) struct Generated;

impl Embed for Generated {
    fn name(&self) -> &str {
        "generated"
    }

    fn embed(
        &self,
        texts: Vec<String>,
        _: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn Error + Send + Sync>>> {
        Box::pin(async move { Ok(texts.iter().map(|text| vector(text)).collect()) })
    }
}

/// The median time, in milliseconds, of `work` on each of `inputs`.
pub(crate) async fn median_ms<T>(
    inputs: impl IntoIterator<Item = T>,
    mut work: impl AsyncFnMut(T) -> anyhow::Result<()>,
) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    for input in inputs {
        let start = std::time::Instant::now();
        work(input).await?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(cantus_bench::median(times))
}
