use serde::{Deserialize, Serialize};

use crate::{error::Error, kernel::BLOCK};

/// The shape of a Llama-like network. It is stored in the packed weights, so its serialised field
/// names are part of the cache format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ModelConfig {
    pub(crate) vocabulary: usize,
    pub(crate) context: usize,
    pub(crate) layers: usize,
    /// The hidden size.
    pub(crate) width: usize,
    /// The intermediate size of the feed-forward block.
    pub(crate) feed_forward: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_size: usize,
    pub(crate) epsilon: f32,
    /// RoPE's angle per position, in radians, for each pair of a head's features.
    #[serde(rename = "frequencies")]
    pub(crate) rope_frequencies: Vec<f32>,
    /// Whether RoPE pairs adjacent features, as in GGUF's Llama, or features half a head apart.
    #[serde(rename = "adjacent_pairs")]
    pub(crate) rope_interleaved: bool,
}

/// Far above any real model's, and low enough that no product of sizes overflows.
const MAX_SIZE: usize = 1 << 20;

impl ModelConfig {
    /// Checks the sizes, and fills in the RoPE frequencies for the base `theta`.
    pub(crate) fn with_rope_base(mut self, theta: f64) -> Result<Self, Error> {
        let sizes = [
            ("vocabulary size", self.vocabulary, 1),
            ("layer count", self.layers, 1),
            ("key-value head count", self.kv_heads, 1),
            ("head count", self.heads, self.kv_heads),
            ("hidden size", self.width, BLOCK),
            ("feed-forward size", self.feed_forward, BLOCK),
            ("head size", self.head_size, BLOCK),
        ];
        for (name, size, unit) in sizes {
            if !(1..=MAX_SIZE).contains(&size) || !size.is_multiple_of(unit) {
                let rule = format!("a multiple of {unit} from 1 to {MAX_SIZE}");
                return Err(Error::Unsupported(format!("a {name} of {size}, which is not {rule}")));
            }
        }
        let pairs = self.head_size / 2;
        let frequency = |pair| theta.powf(-(pair as f64) / pairs as f64) as f32;
        self.rope_frequencies = (0..pairs).map(frequency).collect();
        Ok(self)
    }

    /// The number of vectors in one page of the KV cache.
    pub(crate) fn page_len(&self) -> usize {
        self.layers * self.kv_heads * 2 * self.head_size
    }
}
