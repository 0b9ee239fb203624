//! The forward pass of Llama, Mistral, Qwen2 and Qwen3, which differ only in optional tensors.

mod attention;

mod kv_cache;
#[cfg(test)]
mod tests;

use bytemuck::Zeroable;
use rayon::prelude::*;

use self::attention::AttentionHead;
pub(crate) use self::kv_cache::{KvCache, KvPage, PAGE_TOKENS};
use crate::{
    kernel::{BATCH, BLOCK, Block, Cpu, QuantizedBlock, math, with_isa},
    weights::{Layer, ModelConfig, Projection, Vector, Weights},
};

/// Appends `tokens` to `kv_cache`, and returns the logits after each of the last `wanted`.
pub(crate) fn forward(
    cpu: Cpu,
    weights: &Weights,
    kv_cache: &mut KvCache,
    tokens: &[u32],
    wanted: usize,
) -> Vec<Vec<f32>> {
    let config = weights.config();
    let sin_cos_at = |position: usize| {
        config
            .rope_frequencies
            .iter()
            .map(|frequency| (position as f32 * frequency).sin_cos())
            .collect()
    };
    let rope = (kv_cache.len()..).take(tokens.len()).map(sin_cos_at).collect();
    kv_cache.extend(tokens, config);
    ForwardPass { cpu, weights, config, rope }.run(kv_cache, tokens, wanted)
}

struct ForwardPass<'a> {
    cpu: Cpu,
    weights: &'a Weights,
    config: &'a ModelConfig,
    /// For each token still in the pass, RoPE's sine and cosine for each pair of features.
    rope: Vec<Vec<(f32, f32)>>,
}

impl ForwardPass<'_> {
    fn run(mut self, kv_cache: &mut KvCache, tokens: &[u32], wanted: usize) -> Vec<Vec<f32>> {
        let (weights, tensors) = (self.weights, self.weights.tensors());
        let embedding = weights.matrix(&tensors.embedding);
        let rows: Vec<_> = tokens.par_iter().map(|&token| embedding.row(token as usize)).collect();
        let blocks = 0..self.config.width / BLOCK;
        let mut hidden: Vec<_> =
            blocks.flat_map(|at| rows.iter().map(move |row| row[at])).collect();

        for (index, layer) in tensors.layers.iter().enumerate() {
            let mut input = self.rms_norm(&hidden, &layer.attention_norm);
            self.write_kv(index, layer, &input, kv_cache);
            if index + 1 == tensors.layers.len() {
                // Nothing but logits depends on the rest of the last layer.
                if wanted == 0 {
                    return Vec::new();
                }
                hidden = last_tokens(&hidden, tokens.len(), wanted);
                input = last_tokens(&input, tokens.len(), wanted);
                self.rope.drain(..tokens.len() - wanted);
            }
            let attended = self.attend(index, layer, &input, kv_cache);
            self.add_product(&layer.output, &attended, &mut hidden);
            let input = self.rms_norm(&hidden, &layer.feed_forward_norm);
            self.add_product(&layer.down, &self.gate_up(layer, &input), &mut hidden);
        }

        let head = weights.matrix(tensors.head.as_ref().unwrap_or(&tensors.embedding));
        let mut logits = vec![[0.0; BLOCK]; head.tiles() * wanted];
        head.add_product(self.cpu, &self.rms_norm(&hidden, &tensors.norm), wanted, &mut logits);
        let of_token = |token| {
            let mut logits =
                self.token(&logits, token).copied().collect::<Vec<_>>().into_flattened();
            logits.truncate(self.config.vocabulary);
            logits
        };
        (0..wanted).map(of_token).collect()
    }

    /// The number of tokens still in the pass.
    fn count(&self) -> usize {
        self.rope.len()
    }

    #[inline(always)]
    fn token<'b>(
        &self,
        blocks: &'b [Block],
        token: usize,
    ) -> impl Iterator<Item = &'b Block> + use<'b> {
        blocks[token..].iter().step_by(self.count())
    }

    fn rms_norm(&self, hidden: &[Block], norm: &Vector) -> Vec<QuantizedBlock> {
        let (norm, count) = (self.weights.vector(norm), self.count());
        let mut output = Vec::with_capacity(hidden.len());
        self.cpu.run(
            #[inline(always)]
            || {
                let mut factors = [0.0; BATCH];
                for (token, factor) in factors.iter_mut().enumerate().take(count) {
                    *factor = math::rms_factor(self.token(hidden, token), self.config.epsilon);
                }
                for (blocks, norm) in hidden.chunks(count).zip(norm) {
                    for (block, &factor) in blocks.iter().zip(&factors) {
                        output.push(QuantizedBlock::new(&math::scaled(block, norm, factor)));
                    }
                }
            },
        );
        output
    }

    fn add_product(&self, projection: &Projection, input: &[QuantizedBlock], hidden: &mut [Block]) {
        self.weights.matrix(&projection.matrix).add_product(self.cpu, input, self.count(), hidden);
        if let Some(bias) = &projection.bias {
            for (blocks, bias) in hidden.chunks_mut(self.count()).zip(self.weights.vector(bias)) {
                let values = blocks.as_flattened_mut().iter_mut();
                values.zip(bias.iter().cycle()).for_each(|(value, bias)| *value += bias);
            }
        }
    }

    /// One tile of a projection's output, for each token.
    fn project(
        &self,
        projection: &Projection,
        tile: usize,
        input: &[QuantizedBlock],
    ) -> Vec<Block> {
        let bias = projection.bias.as_ref().map(|bias| self.weights.vector(bias)[tile]);
        let mut output = vec![bias.unwrap_or_default(); self.count()];
        self.weights.matrix(&projection.matrix).add_tile_product(
            self.cpu,
            tile,
            input,
            &mut output,
        );
        output
    }

    /// One head of a projection's output, as `[token][feature]`.
    fn project_head(
        &self,
        projection: &Projection,
        head: usize,
        input: &[QuantizedBlock],
    ) -> Vec<f32> {
        let tiles = self.config.head_size / BLOCK;
        let mut features = vec![[0.0; BLOCK]; tiles * self.count()];
        for tile in 0..tiles {
            let blocks = self.project(projection, head * tiles + tile, input);
            features[tile..].iter_mut().step_by(tiles).zip(blocks).for_each(|(to, x)| *to = x);
        }
        features.into_flattened()
    }

    /// Applies RoPE to each token's query or key, after Qwen3's QK norm.
    fn apply_rope(&self, features: &mut [f32], norm: Option<&Vector>, scale: f32) {
        let size = self.config.head_size;
        let (stride, gap) = if self.config.rope_interleaved { (2, 1) } else { (1, size / 2) };
        for (head, rope) in features.chunks_mut(size).zip(&self.rope) {
            if let Some(norm) = norm {
                let blocks = head.as_chunks_mut().0;
                let factor = math::rms_factor(blocks.iter(), self.config.epsilon);
                for (block, norm) in blocks.iter_mut().zip(self.weights.vector(norm)) {
                    *block = math::scaled(block, norm, factor);
                }
            }
            for (at, (sin, cos)) in (0..).step_by(stride).zip(rope) {
                let (a, b) = (head[at] * scale, head[at + gap] * scale);
                (head[at], head[at + gap]) = (a * cos - b * sin, a * sin + b * cos);
            }
        }
    }

    /// Stores the tokens' keys and values for the layer `index`.
    fn write_kv(
        &self,
        index: usize,
        layer: &Layer,
        input: &[QuantizedBlock],
        kv_cache: &mut KvCache,
    ) {
        let ModelConfig { kv_heads, head_size, .. } = *self.config;
        let start = kv_cache.len() - self.count();
        let kv_cache = std::sync::Mutex::new(kv_cache);
        (0..kv_heads).into_par_iter().for_each(|head| {
            let mut keys = self.project_head(&layer.key, head, input);
            self.apply_rope(&mut keys, layer.key_norm.as_ref(), 1.0);
            let values = self.project_head(&layer.value, head, input);
            let pairs = keys.chunks(head_size).zip(values.chunks(head_size));
            let mut kv_cache = kv_cache.lock().expect("a panic ends the whole pass");
            for (position, (key, value)) in (start..).zip(pairs) {
                kv_cache.write(index * kv_heads + head, position, key, value);
            }
        });
    }

    fn attend(
        &self,
        index: usize,
        layer: &Layer,
        input: &[QuantizedBlock],
        kv_cache: &KvCache,
    ) -> Vec<QuantizedBlock> {
        let ModelConfig { heads, kv_heads, head_size: size, .. } = *self.config;
        let (tiles, count) = (size / BLOCK, self.count());
        let mut output = vec![QuantizedBlock::zeroed(); heads * tiles * count];
        output.par_chunks_mut(tiles * count).enumerate().for_each(|(head, output)| {
            let mut features = self.project_head(&layer.query, head, input);
            self.apply_rope(&mut features, layer.query_norm.as_ref(), (size as f32).sqrt().recip());
            let slot = index * kv_heads + head / (heads / kv_heads);
            with_isa!(self.cpu, |isa| AttentionHead { kv_cache, slot, size }
                .attend(isa, &mut features));
            self.cpu.run(
                #[inline(always)]
                || {
                    for (at, block) in features.as_chunks().0.iter().enumerate() {
                        output[at % tiles * count + at / tiles] = QuantizedBlock::new(block);
                    }
                },
            );
        });
        output
    }

    /// The feed-forward block's gate and up projections, through SwiGLU.
    fn gate_up(&self, layer: &Layer, input: &[QuantizedBlock]) -> Vec<QuantizedBlock> {
        let mut output =
            vec![QuantizedBlock::zeroed(); self.config.feed_forward / BLOCK * self.count()];
        output.par_chunks_mut(self.count()).enumerate().for_each(|(tile, output)| {
            let [gate, up] = [&layer.gate, &layer.up].map(|half| self.project(half, tile, input));
            self.cpu.run(
                #[inline(always)]
                || {
                    for ((output, gate), up) in output.iter_mut().zip(&gate).zip(&up) {
                        *output = QuantizedBlock::new(&math::swiglu(gate, up));
                    }
                },
            );
        });
        output
    }
}

/// The activations of the last `kept` of `count` tokens.
fn last_tokens<T: Copy>(activations: &[T], count: usize, kept: usize) -> Vec<T> {
    activations.chunks(count).flat_map(|tokens| &tokens[count - kept..]).copied().collect()
}
