//! BERT's forward pass.
//!
//! Texts are laid end to end instead of padded, and each attends only to itself, so a text has the
//! same vector alone as in any batch. Each thread takes whole batches, which stay in its cache.

use rayon::prelude::*;
use serde::Deserialize;

use super::{
    files::Weights,
    matrix::Matrix,
    pooling::{Pooler, Tokens},
    rows::{self, Norm},
};
use crate::BoxError;

/// A batch takes no more texts once it has this many tokens.
const BATCH: usize = 160;

#[derive(Deserialize)]
pub(super) struct Config {
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    vocab_size: usize,
    type_vocab_size: usize,
    max_position_embeddings: usize,
    layer_norm_eps: f32,
}

impl Config {
    pub(super) fn new(json: serde_json::Value) -> Result<Self, BoxError> {
        let config = Self::deserialize(json).map_err(|error| format!("config.json: {error}"))?;
        let heads = config.num_attention_heads;
        if config.hidden_size.min(config.intermediate_size) == 0
            || !config.hidden_size.is_multiple_of(heads)
        {
            return Err("config.json: the sizes of the layers and heads do not fit".into());
        }
        Ok(config)
    }
}

pub(super) struct Bert {
    pub(super) width: usize,
    heads: usize,
    words: Vec<f32>,
    positions: Vec<f32>,
    types: Vec<f32>,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    query: Matrix,
    key: Matrix,
    value: Matrix,
    attended: Matrix,
    attended_norm: Norm,
    expand: Matrix,
    contract: Matrix,
    contracted_norm: Norm,
}

/// Takes out the linear map `name`.
pub(super) fn linear(
    weights: &mut Weights,
    name: &str,
    (outputs, inputs): (usize, usize),
) -> Result<Matrix, BoxError> {
    let weight = weights.take(&format!("{name}.weight"), &[outputs, inputs])?;
    let bias = weights.take(&format!("{name}.bias"), &[outputs])?;
    Ok(Matrix::new((outputs, inputs), &bias, |output, input| weight[output * inputs + input]))
}

impl Bert {
    pub(super) fn new(config: &Config, weights: &mut Weights) -> Result<Self, BoxError> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let norm = |weights: &mut Weights, name: &str| -> Result<Norm, BoxError> {
            Ok(Norm {
                scale: weights.take(&format!("{name}.LayerNorm.weight"), &[width])?,
                shift: weights.take(&format!("{name}.LayerNorm.bias"), &[width])?,
                epsilon: config.layer_norm_eps,
            })
        };
        let mut layers = Vec::new();
        for number in 0..config.num_hidden_layers {
            let name = |part| format!("encoder.layer.{number}.{part}");
            layers.push(Layer {
                query: linear(weights, &name("attention.self.query"), (width, width))?,
                key: linear(weights, &name("attention.self.key"), (width, width))?,
                value: linear(weights, &name("attention.self.value"), (width, width))?,
                attended: linear(weights, &name("attention.output.dense"), (width, width))?,
                attended_norm: norm(weights, &name("attention.output"))?,
                expand: linear(weights, &name("intermediate.dense"), (inner, width))?,
                contract: linear(weights, &name("output.dense"), (width, inner))?,
                contracted_norm: norm(weights, &name("output"))?,
            });
        }
        let norm = norm(weights, "embeddings")?;
        let mut table = |name, rows| {
            weights.take(&format!("embeddings.{name}_embeddings.weight"), &[rows, width])
        };
        Ok(Self {
            width,
            heads: config.num_attention_heads,
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?,
            types: table("token_type", config.type_vocab_size)?,
            norm,
            layers,
        })
    }

    /// One vector for each text. None may be empty.
    pub(super) fn run(&self, texts: &[Tokens], pooler: Pooler) -> Result<Vec<Vec<f32>>, BoxError> {
        let (mut batches, mut start, mut tokens) = (Vec::new(), 0, 0);
        for (index, text) in texts.iter().enumerate() {
            tokens += text.ids.len();
            if tokens >= BATCH || index + 1 == texts.len() {
                batches.push(&texts[start..=index]);
                (start, tokens) = (index + 1, 0);
            }
        }
        // Rayon starts another caller's work only when a thread is idle, as it is between waves.
        let mut vectors = Vec::with_capacity(texts.len());
        for wave in batches.chunks(16 * rayon::current_num_threads()) {
            let wave = wave.par_iter().with_max_len(1).map(|batch| self.pooled(batch, pooler));
            vectors.extend(wave.collect::<Result<Vec<_>, _>>()?.into_iter().flatten());
        }
        Ok(vectors)
    }

    fn pooled(&self, texts: &[Tokens], pooler: Pooler) -> Result<Vec<Vec<f32>>, BoxError> {
        let (states, mut own) = (self.forward(texts)?, 0..0);
        let pool = |text: &Tokens| {
            own = own.end..own.end + text.ids.len() * self.width;
            pooler.pool(&states[own.clone()], self.width)
        };
        Ok(texts.iter().map(pool).collect())
    }

    /// The last layer's state for each token.
    fn forward(&self, texts: &[Tokens]) -> Result<Vec<f32>, BoxError> {
        let mut states = self.embed(texts)?;
        let [mut query, mut key, mut value, mut wide, mut change] = [const { Vec::new() }; 5];
        let mut attended = vec![0.0; states.len()];
        for layer in &self.layers {
            layer.query.apply(&states, &mut query);
            layer.key.apply(&states, &mut key);
            layer.value.apply(&states, &mut value);
            let mut start = 0;
            for text in texts {
                let own = start..start + text.ids.len() * self.width;
                let inputs = [&query, &key, &value].map(|all| &all[own.clone()]);
                start = own.end;
                self.attend(inputs, &mut attended[own]);
            }
            layer.attended.apply(&attended, &mut change);
            layer.attended_norm.add_and_apply(&mut states, &change);

            layer.expand.apply(&states, &mut wide);
            rows::gelu(&mut wide);
            layer.contract.apply(&wide, &mut change);
            layer.contracted_norm.add_and_apply(&mut states, &change);
        }
        Ok(states)
    }

    fn embed(&self, texts: &[Tokens]) -> Result<Vec<f32>, BoxError> {
        let (mut words, mut places) = (Vec::new(), Vec::new());
        for text in texts {
            for (position, &id) in text.ids.iter().enumerate() {
                words.extend(self.row(&self.words, id as usize)?);
                let kind = self.row(&self.types, usize::from(position >= text.second))?;
                let position = self.row(&self.positions, position)?;
                places.extend(position.iter().zip(kind).map(|(a, b)| a + b));
            }
        }
        self.norm.add_and_apply(&mut words, &places);
        Ok(words)
    }

    fn row<'a>(&self, table: &'a [f32], index: usize) -> Result<&'a [f32], BoxError> {
        let row = table.chunks_exact(self.width).nth(index);
        row.ok_or_else(|| "its tokenizer does not fit its weights".into())
    }

    /// Self-attention within one text.
    fn attend(&self, [query, key, value]: [&[f32]; 3], output: &mut [f32]) {
        let (width, size) = (self.width, self.width / self.heads);
        let tokens = query.len() / width;
        let scale = (size as f32).sqrt().recip();
        let mut shares = vec![0.0; tokens * tokens];
        for head in (0..width).step_by(size) {
            let keys = Matrix::new((tokens, size), &[], |t, i| key[t * width + head + i] * scale);
            keys.apply_spaced((&query[head..], width), (&mut shares, tokens));
            rows::softmax(&mut shares, tokens);
            let values = Matrix::new((size, tokens), &[], |i, t| value[t * width + head + i]);
            values.apply_spaced((&shares, tokens), (&mut output[head..], width));
        }
    }
}
