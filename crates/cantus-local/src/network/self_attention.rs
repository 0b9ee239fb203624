//! A layer's attention block: projections, RoPE, and the sharing of the work between threads.

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::{
    ForwardPass, Sequence,
    attention::{AttentionHead, MAX_QUERIES},
};
use crate::{
    kernel::{BLOCK, QuantizedBlock, math, with_isa},
    weights::{ModelConfig, Projection, Vector},
};

/// Where a token stands.
pub(super) struct Place {
    sequence: usize,
    position: usize,
    /// For each RoPE, the sines and the cosines of its angles here.
    rotations: Vec<(Vec<f32>, Vec<f32>)>,
}

impl Place {
    pub(super) fn new(sequence: usize, position: usize, config: &ModelConfig) -> Self {
        let rotation = |rope: &Vec<f32>| {
            rope.iter().map(|frequency| (position as f32 * frequency).sin_cos()).unzip()
        };
        Self { sequence, position, rotations: config.ropes.iter().map(rotation).collect() }
    }
}

impl ForwardPass<'_> {
    /// Stores the tokens' keys and values for the layer `index`.
    pub(super) fn write_kv(
        &self,
        index: usize,
        input: &[QuantizedBlock],
        sequences: &mut [Sequence],
    ) {
        let (layer, size) = (&self.weights.tensors().layers[index], self.config.head_size);
        let mut writers: Vec<_> = (0..self.config.kv_heads).map(|_| Vec::new()).collect();
        for Sequence { kv_cache, tokens, .. } in sequences {
            let heads = kv_cache.writers(index, kv_cache.len() - tokens.len(), self.config);
            writers.iter_mut().zip(heads).for_each(|(writers, writer)| writers.push(writer));
        }
        writers.into_par_iter().enumerate().for_each(|(head, mut writers)| {
            let (mut keys, values) = rayon::join(
                || self.project_head(&layer.key, head, input),
                || self.project_head(&layer.value, head, input),
            );
            self.rotate(index, &mut keys, layer.key_norm.as_ref(), 1.0);
            for ((place, key), value) in
                self.places.iter().zip(keys.chunks(size)).zip(values.chunks(size))
            {
                writers[place.sequence].write(place.position, key, value);
            }
        });
    }

    /// The output of all the heads of the layer `index`.
    pub(super) fn attend(
        &self,
        index: usize,
        input: &[QuantizedBlock],
        sequences: &[Sequence],
    ) -> Vec<QuantizedBlock> {
        let ModelConfig { heads, kv_heads, head_size: size, .. } = *self.config;
        let (layer, count) = (&self.weights.tensors().layers[index], self.count());
        let query_head = |head| {
            let mut queries = self.project_head(&layer.query, head, input);
            self.rotate(
                index,
                &mut queries,
                layer.query_norm.as_ref(),
                self.config.scales.attention,
            );
            queries
        };
        let mut features: Vec<_> = (0..heads).into_par_iter().map(query_head).collect();

        // Queries that read the same keys go together, in lots that leave work for each thread.
        let mut queries = Vec::with_capacity(heads * count);
        for (kv_head, group) in features.chunks_mut(heads / kv_heads).enumerate() {
            let mut group: Vec<_> = group.iter_mut().map(|head| head.chunks_mut(size)).collect();
            for place in &self.places {
                let features = group.iter_mut().filter_map(Iterator::next);
                queries
                    .extend(features.map(|it| ((kv_head, place.sequence), (place.position, it))));
            }
        }
        let (keys, mut queries): (Vec<_>, Vec<_>) = queries.into_iter().unzip();
        let lot = (queries.len() / rayon::current_num_threads()).clamp(1, MAX_QUERIES);
        let (mut lots, mut rest) = (Vec::new(), &mut queries[..]);
        for keys in keys.chunk_by(PartialEq::eq).flat_map(|alike| alike.chunks(lot)) {
            lots.extend(rest.split_off_mut(..keys.len()).map(|queries| (keys[0], queries)));
        }
        lots.into_par_iter().for_each_init(Vec::new, |scores, ((kv_head, sequence), queries)| {
            let head = AttentionHead {
                kv_cache: sequences[sequence].kv_cache,
                slot: index * kv_heads + kv_head,
                size,
                window: self.config.layers[index].window,
            };
            with_isa!(self.cpu, |isa| head.attend(isa, queries, scores));
        });

        let tiles = size / BLOCK;
        let mut output = vec![QuantizedBlock::zeroed(); heads * tiles * count];
        output.par_chunks_mut(tiles * count).zip(features).for_each(|(output, features)| {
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

    /// Normalises and scales each token's query or key, and applies the RoPE of the layer `index`.
    fn rotate(&self, index: usize, features: &mut [f32], norm: Option<&Vector>, scale: f32) {
        let size = self.config.head_size;
        self.cpu.run(
            #[inline(always)]
            || {
                for (head, place) in features.chunks_mut(size).zip(&self.places) {
                    if let Some(norm) = norm {
                        let blocks = head.as_chunks_mut().0;
                        let factor = math::rms_factor(blocks.iter(), self.config.epsilon);
                        for (block, norm) in blocks.iter_mut().zip(self.weights.vector(norm)) {
                            *block = math::scaled(block, norm, factor);
                        }
                    }
                    head.iter_mut().for_each(|feature| *feature *= scale);
                    let Some(rope) = self.config.layers[index].rope else { continue };
                    let ((first, second), (sines, cosines)) =
                        (head.split_at_mut(size / 2), &place.rotations[rope]);
                    for ((a, b), (sin, cos)) in
                        first.iter_mut().zip(second).zip(sines.iter().zip(cosines))
                    {
                        (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
                    }
                }
            },
        );
    }
}
