//! The forward pass, which takes tokens of several sequences through the weights together.
//!
//! No token's result depends on the others in its pass, to the last bit.

mod attention;
mod kv_cache;
mod self_attention;
#[cfg(test)]
mod tests;

use bytemuck::Zeroable;
use rayon::prelude::*;

pub(crate) use self::kv_cache::{KvCache, KvPage, PAGE_TOKENS};
use self::self_attention::Place;
use crate::{
    kernel::{BLOCK, Block, Cpu, QuantizedBlock, math},
    weights::{Activation, Layer, ModelConfig, Projection, Vector, Weights},
};

/// One sequence's part in a pass.
pub(crate) struct Sequence<'a> {
    pub(crate) kv_cache: &'a mut KvCache,
    pub(crate) tokens: &'a [u32],
    /// How many of the last tokens get logits.
    pub(crate) wanted: usize,
}

/// Appends each sequence's tokens to its KV cache, and returns all the wanted logits, in order.
pub(crate) fn forward(cpu: Cpu, weights: &Weights, sequences: &mut [Sequence]) -> Vec<Vec<f32>> {
    let config = weights.config();
    let (mut tokens, mut places, mut is_wanted) = (Vec::new(), Vec::new(), Vec::new());
    for (index, sequence) in sequences.iter_mut().enumerate() {
        let (start, count) = (sequence.kv_cache.len(), sequence.tokens.len());
        places.extend((start..start + count).map(|position| Place::new(index, position, config)));
        is_wanted.extend((0..count).map(|at| at + sequence.wanted >= count));
        tokens.extend(sequence.tokens);
        sequence.kv_cache.extend(sequence.tokens, config);
    }
    ForwardPass { cpu, weights, config, places }.run(sequences, &tokens, &is_wanted)
}

struct ForwardPass<'a> {
    cpu: Cpu,
    weights: &'a Weights,
    config: &'a ModelConfig,
    /// One for each token that is still in the pass.
    places: Vec<Place>,
}

impl ForwardPass<'_> {
    fn run(
        mut self,
        sequences: &mut [Sequence],
        tokens: &[u32],
        is_wanted: &[bool],
    ) -> Vec<Vec<f32>> {
        let layers = &self.weights.tensors().layers;
        let mut hidden = self.embed(tokens);
        for (index, layer) in layers.iter().enumerate() {
            let mut input = self.normalized(&hidden, &layer.attention_norm, QuantizedBlock::new);
            self.write_kv(index, &input, sequences);
            if index + 1 == layers.len() {
                // Nothing but logits depends on the rest of the last layer.
                keep_tokens(&mut self.places, is_wanted);
                keep_tokens(&mut hidden, is_wanted);
                keep_tokens(&mut input, is_wanted);
                if self.places.is_empty() {
                    return Vec::new();
                }
            }
            let attended = self.attend(index, &input, sequences);
            self.add_residual(&layer.output, layer.output_norm.as_ref(), &attended, &mut hidden);
            let input = self.normalized(&hidden, &layer.feed_forward_norm, QuantizedBlock::new);
            let gated = self.gate_up(layer, &input);
            self.add_residual(&layer.down, layer.down_norm.as_ref(), &gated, &mut hidden);
        }
        self.logits(&hidden)
    }

    /// The number of tokens still in the pass.
    fn count(&self) -> usize {
        self.places.len()
    }

    #[inline(always)]
    fn token<'b>(
        &self,
        blocks: &'b [Block],
        token: usize,
    ) -> impl Iterator<Item = &'b Block> + use<'b> {
        blocks[token..].iter().step_by(self.count())
    }

    fn embed(&self, tokens: &[u32]) -> Vec<Block> {
        let embedding = self.weights.matrix(&self.weights.tensors().embedding);
        let rows: Vec<_> = tokens.par_iter().map(|&token| embedding.row(token as usize)).collect();
        let scale = self.config.scales.embedding;
        let blocks = 0..self.config.width / BLOCK;
        blocks.flat_map(|at| rows.iter().map(move |row| row[at].map(|x| x * scale))).collect()
    }

    fn logits(&self, hidden: &[Block]) -> Vec<Vec<f32>> {
        let tensors = self.weights.tensors();
        let head = self.weights.matrix(tensors.head.as_ref().unwrap_or(&tensors.embedding));
        let input = self.normalized(hidden, &tensors.norm, QuantizedBlock::new);
        let mut blocks = vec![[0.0; BLOCK]; head.tiles() * self.count()];
        head.add_product(self.cpu, &input, self.count(), &mut blocks);
        let scale = self.config.scales.logits;
        let of_token = |token| {
            let scaled = self.token(&blocks, token).map(|block| block.map(|logit| logit * scale));
            let mut logits = scaled.collect::<Vec<_>>().into_flattened();
            logits.truncate(self.config.vocabulary);
            logits
        };
        (0..self.count()).into_par_iter().map(of_token).collect()
    }

    /// Each block of `hidden` after RMS normalisation, as `convert` makes it.
    fn normalized<T>(
        &self,
        hidden: &[Block],
        norm: &Vector,
        convert: impl Fn(&Block) -> T,
    ) -> Vec<T> {
        let (norm, count) = (self.weights.vector(norm), self.count());
        let (mut factors, mut output) = (vec![0.0; count], Vec::with_capacity(hidden.len()));
        self.cpu.run(
            #[inline(always)]
            || {
                for (token, factor) in factors.iter_mut().enumerate() {
                    *factor = math::rms_factor(self.token(hidden, token), self.config.epsilon);
                }
                for (blocks, norm) in hidden.chunks(count).zip(norm) {
                    for (block, &factor) in blocks.iter().zip(&factors) {
                        output.push(convert(&math::scaled(block, norm, factor)));
                    }
                }
            },
        );
        output
    }

    /// Adds the output of a block's last projection to `hidden`.
    fn add_residual(
        &self,
        projection: &Projection,
        norm: Option<&Vector>,
        input: &[QuantizedBlock],
        hidden: &mut [Block],
    ) {
        let scale = self.config.scales.residual;
        let add = |hidden: &mut [Block], update: &[Block]| {
            let pairs = hidden.as_flattened_mut().iter_mut().zip(update.as_flattened());
            pairs.for_each(|(value, update)| *value += update * scale);
        };
        let tiles = hidden.par_chunks_mut(self.count()).enumerate();
        let Some(norm) = norm else {
            return tiles
                .for_each(|(tile, hidden)| add(hidden, &self.project(projection, tile, input)));
        };
        let update: Vec<_> = tiles.map(|(tile, _)| self.project(projection, tile, input)).collect();
        add(hidden, &self.normalized(&update.concat(), norm, |block| *block));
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
        let matrix = self.weights.matrix(&projection.matrix);
        matrix.add_tile_product(self.cpu, tile, input, &mut output);
        output
    }

    /// The feed-forward block's gate and up projections, through its activation.
    fn gate_up(&self, layer: &Layer, input: &[QuantizedBlock]) -> Vec<QuantizedBlock> {
        let mut output =
            vec![QuantizedBlock::zeroed(); self.config.feed_forward / BLOCK * self.count()];
        output.par_chunks_mut(self.count()).enumerate().for_each(|(tile, output)| {
            let [gate, up] = [&layer.gate, &layer.up].map(|half| self.project(half, tile, input));
            self.cpu.run(
                #[inline(always)]
                || {
                    for ((output, gate), up) in output.iter_mut().zip(&gate).zip(&up) {
                        *output = QuantizedBlock::new(&match self.config.activation {
                            Activation::Silu => math::swiglu(gate, up),
                            Activation::Gelu => math::geglu(gate, up),
                        });
                    }
                },
            );
        });
        output
    }
}

/// Drops the other tokens from `items`, which are laid out as `[block][token]`.
fn keep_tokens<T>(items: &mut Vec<T>, is_kept: &[bool]) {
    let mut is_kept = is_kept.iter().cycle();
    items.retain(|_| is_kept.next() == Some(&true));
}
