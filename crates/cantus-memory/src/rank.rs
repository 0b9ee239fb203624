//! Turns a scope's scores into its best entries. Every store ranks through this.

/// The score of an entry that is no hit at all.
pub(crate) const ABSENT: f32 = f32::NEG_INFINITY;

/// How far an entry rises towards a better one that is one or two turns away. An answer often has
/// few of the words of the question beside it: on LoCoMo this takes BM25 from 0.63 to 0.72.
const LIFT: [f32; REACH] = [0.6, 0.45];

/// How many turns away an entry can lift another.
pub(crate) const REACH: usize = 2;

/// A scope's scores, one for each entry in the order that they were remembered.
#[derive(Default)]
pub(crate) struct Scores {
    /// BM25, as a share of what an entry full of every term would get. Zero is no match.
    pub(crate) keywords: Option<Vec<f32>>,
    /// Cosines, or [`ABSENT`].
    pub(crate) meaning: Option<Vec<f32>>,
}

impl Scores {
    /// The indices and scores of the best `limit` entries that `admits` takes, best first.
    pub(crate) fn best(self, limit: usize, admits: impl Fn(usize) -> bool) -> Vec<(usize, f32)> {
        match (self.keywords, self.meaning) {
            (None, None) => Vec::new(),
            (None, Some(meaning)) => top(&meaning, limit, admits),
            (Some(keywords), None) => top_with_neighbours(&keywords, 0.0, limit, admits),
            (Some(keywords), Some(meaning)) => {
                top_with_neighbours(&fuse(&keywords, meaning), ABSENT, limit, admits)
            }
        }
    }
}

/// A best match that covers less of the query than this counts for less. A Chinese question may
/// share only a number with English passages, and that must not outweigh its meaning.
const FULL_MATCH: f32 = 0.1;

/// Sums the two, each scaled so that its best is 1.
fn fuse(keywords: &[f32], mut meaning: Vec<f32>) -> Vec<f32> {
    // Models differ in the range of their cosines, so each is placed between the mean and the best.
    let present = meaning.iter().filter(|&&cosine| cosine > ABSENT);
    let (count, sum, best) = present.fold((0.0, 0.0, ABSENT), |(count, sum, best), &cosine| {
        (count + 1.0, sum + f64::from(cosine), best.max(cosine))
    });
    let mean = (sum / count) as f32;
    let spread = (best - mean).max(0.01);
    let weight = 1.0 / keywords.iter().copied().fold(FULL_MATCH, f32::max);
    for (score, &keyword) in meaning.iter_mut().zip(keywords) {
        if *score > ABSENT {
            *score = (*score - mean) / spread + weight * keyword;
        } else if keyword > 0.0 {
            *score = weight * keyword;
        }
    }
    meaning
}

/// Like [`top`], after entries have risen towards their better neighbours.
///
/// None rises past the neighbour that lifts it, so the best match stays first, and the winners are
/// all within reach of the entries that were best before. An entry at `floor` stays out.
fn top_with_neighbours(
    scores: &[f32],
    floor: f32,
    limit: usize,
    admits: impl Fn(usize) -> bool,
) -> Vec<(usize, f32)> {
    let mut lifted = Vec::new();
    for (seed, best) in top_above(scores, floor, limit, &admits) {
        lifted.push((seed, best));
        for (distance, lift) in (1..).zip(LIFT) {
            for index in [seed.wrapping_sub(distance), seed + distance] {
                if let Some(&score) = scores.get(index)
                    && floor < score
                    && score < best
                    && admits(index)
                {
                    lifted.push((index, score + lift * (best - score)));
                }
            }
        }
    }
    lifted.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    lifted.dedup_by_key(|(index, _)| *index);
    keep_best(&mut lifted, limit);
    lifted
}

/// The indices and values of the best `limit` scores that `admits` takes. Later ones win ties.
pub(crate) fn top(
    scores: &[f32],
    limit: usize,
    admits: impl Fn(usize) -> bool,
) -> Vec<(usize, f32)> {
    top_above(scores, ABSENT, limit, &admits)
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

fn keep_best(scores: &mut Vec<(usize, f32)>, limit: usize) {
    scores.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    scores.truncate(limit);
}
