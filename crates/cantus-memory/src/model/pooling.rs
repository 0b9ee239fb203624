//! What goes into an encoder, and how its output becomes one vector.

/// The tokens of one text, or of a pair.
pub(super) struct Tokens {
    pub(super) ids: Vec<u32>,
    /// Where the second text of a pair starts.
    pub(super) second: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Pooling {
    Mean,
    First,
}

/// How a text's states become one vector.
#[derive(Clone, Copy)]
pub(super) struct Pooler {
    pub(super) pooling: Pooling,
    /// How many of the first tokens are a prompt that is left out.
    pub(super) skipped: usize,
}

impl Pooler {
    pub(super) const FIRST: Self = Self { pooling: Pooling::First, skipped: 0 };

    /// The `states` of at least one token lie side by side.
    pub(super) fn pool(self, states: &[f32], width: usize) -> Vec<f32> {
        let count = states.len() / width;
        let states = states.chunks(width).skip(self.skipped.min(count - 1));
        let mean = |i| states.clone().map(|state| state[i]).sum::<f32>() / states.len() as f32;
        match self.pooling {
            Pooling::Mean => (0..width).map(mean).collect(),
            Pooling::First => states.clone().next().unwrap_or_default().to_vec(),
        }
    }
}
