//! Ranks skills by the terms that they share with a request.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::terms;
use crate::Spec;

/// A skill that scores below this share of the best only distracts.
const MIN_SHARE_OF_BEST: f32 = 0.3;

/// An inverted index of skills' names, descriptions and parameters.
pub(super) struct Index {
    specs: Vec<Arc<Spec>>,
    /// For each term, the positions of the specs that hold it.
    postings: HashMap<Box<str>, Vec<usize>>,
    /// The distinct terms of each spec.
    lengths: Vec<usize>,
}

impl Index {
    pub(super) fn new(specs: Vec<Arc<Spec>>) -> Self {
        let (mut postings, mut lengths) = (HashMap::<_, Vec<_>>::new(), vec![0; specs.len()]);
        for (at, spec) in specs.iter().enumerate() {
            terms::for_each(&words_of(spec), |term| {
                let holders = postings.entry(term.into()).or_default();
                if holders.last() != Some(&at) {
                    holders.push(at);
                    lengths[at] += 1;
                }
            });
        }
        Self { specs, postings, lengths }
    }

    /// Whether it was made from these very specs.
    pub(super) fn is_of(&self, specs: &[Arc<Spec>]) -> bool {
        self.specs.iter().map(Arc::as_ptr).eq(specs.iter().map(Arc::as_ptr))
    }

    /// The best `limit` specs for `query`. As in BM25, rare terms and short specs count for more.
    pub(super) fn best(&self, query: &str, limit: usize) -> Vec<Arc<Spec>> {
        // Sorted, so that rounding cannot make two runs choose differently.
        let mut wanted = BTreeMap::new();
        terms::for_each(query, |term| wanted.extend(self.postings.get_key_value(term)));

        let count = self.specs.len() as f32;
        let mean_length = self.lengths.iter().sum::<usize>() as f32 / count;
        let mut scores = vec![0.0; self.specs.len()];
        for holders in wanted.into_values() {
            let rarity = ((count + 1.0) / (holders.len() as f32 + 0.5)).ln();
            for &at in holders {
                scores[at] += rarity / (0.6 + 0.4 * self.lengths[at] as f32 / mean_length);
            }
        }
        let floor = MIN_SHARE_OF_BEST * scores.iter().copied().fold(0.0, f32::max);
        let mut ranked: Vec<_> =
            self.specs.iter().zip(scores).filter(|(_, score)| *score > floor).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.into_iter().take(limit).map(|(spec, _)| spec.clone()).collect()
    }
}

fn words_of(spec: &Spec) -> String {
    let mut words = format!("{} {}", spec.name, spec.description);
    for (name, schema) in spec.args_schema["properties"].as_object().into_iter().flatten() {
        words.extend([" ", name, " ", schema["description"].as_str().unwrap_or_default()]);
    }
    words
}
