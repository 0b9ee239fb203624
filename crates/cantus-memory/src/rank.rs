//! Turns a scope's scores into its best entries. Every store ranks through this.

/// The score of an entry that does not match.
pub(crate) const NO_HIT: f32 = f32::NEG_INFINITY;

/// An entry gains this share of the gap to a better score that is one or two entries away. In a
/// conversation the answer often has fewer of the query's words than the question before it. On
/// LoCoMo the boost takes BM25's recall from 0.63 to 0.72.
const BOOST: [f32; BOOST_WINDOW] = [0.6, 0.45];

/// The greatest distance at which one entry boosts another.
pub(crate) const BOOST_WINDOW: usize = 2;

/// A scope's scores, one for each entry in the order that they were remembered.
#[derive(Default)]
pub(crate) struct Scores {
    /// BM25, as a share of what an entry full of every term would get. Zero is no match.
    pub(crate) keywords: Option<Vec<f32>>,
    /// Cosines, or [`NO_HIT`].
    pub(crate) meaning: Option<Vec<f32>>,
}

impl Scores {
    pub(crate) fn ranking(self) -> Ranking {
        let (scores, boosts_above) = match (self.keywords, self.meaning) {
            (None, meaning) => (meaning.unwrap_or_default(), None),
            (Some(keywords), None) => (keywords, Some(0.0)),
            (Some(keywords), Some(meaning)) => (fuse(&keywords, meaning), Some(NO_HIT)),
        };
        Ranking { scores, boosts_above }
    }
}

/// One score for each entry.
pub(crate) struct Ranking {
    scores: Vec<f32>,
    /// The score of an entry that is no hit, if hits boost their neighbours.
    boosts_above: Option<f32>,
}

impl Ranking {
    /// The indices and scores of the best `limit` entries that `admits` takes, best first.
    pub(crate) fn best(&self, limit: usize, admits: impl Fn(usize) -> bool) -> Vec<(usize, f32)> {
        match self.boosts_above {
            Some(floor) => top_with_neighbours(&self.scores, floor, limit, admits),
            None => top(&self.scores, limit, admits),
        }
    }
}

/// Keyword scores are divided by the best one, or by this if the best is lower. A Chinese question
/// may share only a number with English passages, and that must not outweigh its meaning.
const FULL_MATCH: f32 = 0.1;

/// Adds keyword scores to cosines, each scaled so that its best is 1.
fn fuse(keywords: &[f32], mut meaning: Vec<f32>) -> Vec<f32> {
    // Models differ in the range of their cosines, so each is placed between the mean and the best.
    let present = meaning.iter().filter(|&&cosine| cosine > NO_HIT);
    let (count, sum, best) = present.fold((0.0, 0.0, NO_HIT), |(count, sum, best), &cosine| {
        (count + 1.0, sum + f64::from(cosine), best.max(cosine))
    });
    let mean = (sum / count) as f32;
    let spread = (best - mean).max(0.01);
    let weight = 1.0 / keywords.iter().copied().fold(FULL_MATCH, f32::max);
    for (score, &keyword) in meaning.iter_mut().zip(keywords) {
        if *score > NO_HIT {
            *score = (*score - mean) / spread + weight * keyword;
        } else if keyword > 0.0 {
            *score = weight * keyword;
        }
    }
    meaning
}

/// Like [`top`], after boosting the entries that are near better ones.
///
/// A boosted score stays below its neighbour's, so only the neighbours of the unboosted top
/// `limit` need a look. An entry whose score is `floor` is never a hit.
fn top_with_neighbours(
    scores: &[f32],
    floor: f32,
    limit: usize,
    admits: impl Fn(usize) -> bool,
) -> Vec<(usize, f32)> {
    let mut boosted = Vec::new();
    for (seed, best) in top_above(scores, floor, limit, &admits) {
        boosted.push((seed, best));
        for (distance, boost) in (1..).zip(BOOST) {
            for index in [seed.wrapping_sub(distance), seed + distance] {
                if let Some(&score) = scores.get(index)
                    && floor < score
                    && score < best
                    && admits(index)
                {
                    boosted.push((index, score + boost * (best - score)));
                }
            }
        }
    }
    boosted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    boosted.dedup_by_key(|(index, _)| *index);
    keep_best(&mut boosted, limit);
    boosted
}

/// The indices and values of the best `limit` scores that `admits` takes. Later ones win ties.
pub(crate) fn top(
    scores: &[f32],
    limit: usize,
    admits: impl Fn(usize) -> bool,
) -> Vec<(usize, f32)> {
    top_above(scores, NO_HIT, limit, &admits)
}

fn top_above(
    scores: &[f32],
    mut floor: f32,
    limit: usize,
    admits: &impl Fn(usize) -> bool,
) -> Vec<(usize, f32)> {
    const BLOCK: usize = 32;
    let mut best = Vec::new();
    for (block, scores) in scores.chunks(BLOCK).enumerate().rev() {
        // Most blocks hold no contender, and without `any`'s early exit this test is vectorised.
        if !scores.iter().fold(false, |found, &score| found | (score > floor)) {
            continue;
        }
        let scores = (block * BLOCK..).zip(scores.iter().copied());
        best.extend(scores.filter(|&(index, score)| score > floor && admits(index)));
        if best.len() / 2 >= limit {
            keep_best(&mut best, limit);
            floor = best.last().map_or(f32::INFINITY, |&(_, worst)| worst);
        }
    }
    keep_best(&mut best, limit);
    best
}

pub(crate) fn keep_best(scores: &mut Vec<(usize, f32)>, limit: usize) {
    scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    scores.truncate(limit);
}
