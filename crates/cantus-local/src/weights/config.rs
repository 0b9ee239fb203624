use serde::{Deserialize, Serialize};

/// The shape of a network. It is stored in the packed weights, so it is part of the cache format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ModelConfig {
    pub(crate) vocabulary: usize,
    pub(crate) context: usize,
    /// The hidden size.
    pub(crate) width: usize,
    /// The intermediate size of the feed-forward block.
    pub(crate) feed_forward: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_size: usize,
    pub(crate) epsilon: f32,
    pub(crate) activation: Activation,
    pub(crate) scales: Scales,
    /// For each RoPE, its angle per position, in radians, for each pair of a head's features.
    pub(crate) ropes: Vec<Vec<f32>>,
    pub(crate) layers: Vec<LayerConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Activation {
    Silu,
    Gelu,
}

/// What each of these is multiplied by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scales {
    pub(crate) embedding: f32,
    /// The product of a query and a key.
    pub(crate) attention: f32,
    /// What a block adds to the hidden state.
    pub(crate) residual: f32,
    pub(crate) logits: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LayerConfig {
    /// Its place in [`ModelConfig::ropes`], or `None` for a layer that ignores positions.
    pub(crate) rope: Option<usize>,
    /// How many tokens a token attends to, itself included, if not all before it.
    pub(crate) window: Option<usize>,
}

impl ModelConfig {
    /// The number of vectors in one page of the KV cache.
    pub(crate) fn page_len(&self) -> usize {
        self.layers.len() * self.kv_heads * 2 * self.head_size
    }
}
