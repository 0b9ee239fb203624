//! Picks the next token.

use crate::{kernel::math::exp, settings::GenerationSettings};

pub(super) struct Sampler {
    pub(super) temperature: f32,
    top_p: f32,
    rng: fastrand::Rng,
}

impl Sampler {
    pub(super) fn new(settings: &GenerationSettings) -> Self {
        let rng = match settings.seed.or((settings.temperature == 0.0).then_some(0)) {
            Some(seed) => fastrand::Rng::with_seed(seed),
            None => fastrand::Rng::new(),
        };
        Self { temperature: settings.temperature, top_p: settings.top_p, rng }
    }

    /// Samples one of the `allowed` tokens, or returns `None` if there is none.
    pub(super) fn pick(&mut self, logits: &[f32], allowed: impl Fn(u32) -> bool) -> Option<u32> {
        let best = likeliest(logits, &allowed)?;
        if self.temperature == 0.0 {
            return Some(best);
        }
        let top = logits[best as usize];
        let weight = |(token, logit): (u32, &f32)| (token, exp((logit - top) / self.temperature));
        let candidates =
            (0..).zip(logits).map(weight).filter(|&(t, weight)| weight > 1e-7 && allowed(t));
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut sum = 0.0;
        for (_, weight) in &mut candidates {
            sum += *weight;
            *weight = sum;
        }
        let nucleus = candidates.iter().find(|(_, cumulative)| *cumulative >= self.top_p * sum)?.1;
        let draw = self.rng.f32() * nucleus;
        candidates.iter().find(|(_, cumulative)| *cumulative >= draw).map(|&(token, _)| token)
    }
}

pub(super) fn likeliest(logits: &[f32], allowed: impl Fn(u32) -> bool) -> Option<u32> {
    let mut best = (None, f32::NEG_INFINITY);
    for (token, &logit) in (0..).zip(logits) {
        if logit > best.1 && allowed(token) {
            best = (Some(token), logit);
        }
    }
    best.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_follow_the_nucleus_of_the_allowed_tokens() {
        let settings = GenerationSettings {
            temperature: 1.0,
            top_p: 0.85,
            seed: Some(1),
            ..Default::default()
        };
        let (mut sampler, mut counts) = (Sampler::new(&settings), [0; 4]);
        let logits = [0.1f32, 0.6, 5.0, 0.3].map(f32::ln);
        for _ in 0..3000 {
            counts[sampler.pick(&logits, |token| token != 2).unwrap() as usize] += 1;
        }
        assert!(
            counts[0] == 0 && counts[2] == 0 && (1900..2100).contains(&counts[1]),
            "{counts:?}"
        );
        assert_eq!(sampler.pick(&logits, |_| false), None);
    }
}
