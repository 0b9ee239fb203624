//! Works out a network's shape from its settings, under their names in `config.json`.

use std::f32::consts::TAU;

use serde::Deserialize;
use serde_json::Value;

use super::{
    architecture::Architecture,
    config::{Activation, LayerConfig, ModelConfig, Scales},
};
use crate::{error::Error, kernel::BLOCK};

/// Far above any real model's, and low enough that no product of sizes overflows.
const MAX_SIZE: usize = 1 << 20;

#[derive(Deserialize)]
pub(super) struct Hyperparameters {
    vocab_size: usize,
    max_position_embeddings: usize,
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    hidden_act: Option<String>,
    /// Gemma's name for `hidden_act`.
    hidden_activation: Option<String>,
    pub(super) tie_word_embeddings: Option<bool>,

    embedding_multiplier: Option<f32>,
    attention_multiplier: Option<f32>,
    query_pre_attn_scalar: Option<f32>,
    residual_multiplier: Option<f32>,
    logits_scaling: Option<f32>,
    attn_logit_softcapping: Option<f32>,
    final_logit_softcapping: Option<f32>,

    rope_theta: Option<f64>,
    /// The base in layers with a sliding window, if they have their own.
    rope_local_base_freq: Option<f64>,
    rope_scaling: Option<Value>,
    /// Where transformers 5 keeps the three above.
    rope_parameters: Option<Value>,
    /// Despite its name, 1 for a layer with RoPE.
    no_rope_layers: Option<Vec<u8>>,
    no_rope_layer_interval: Option<usize>,

    sliding_window: Option<usize>,
    layer_types: Option<Vec<String>>,
    use_sliding_window: Option<bool>,
    /// The layers before this one have no window.
    max_window_layers: Option<usize>,
    /// Every layer whose number is a multiple of this has no window.
    sliding_window_pattern: Option<usize>,
}

impl Hyperparameters {
    pub(super) fn new(architecture: &Architecture, given: &Value) -> serde_json::Result<Self> {
        let mut settings = (architecture.defaults)(given);
        for (key, value) in given.as_object().into_iter().flatten().filter(|it| !it.1.is_null()) {
            settings[key] = value.clone();
        }
        Self::deserialize(settings)
    }

    pub(super) fn config(&self) -> Result<ModelConfig, Error> {
        let (width, heads) = (self.hidden_size, self.num_attention_heads);
        let kv_heads = self.num_key_value_heads.unwrap_or(heads);
        let head_size = self.head_dim.unwrap_or(width / heads.max(1));
        let sizes = [
            ("vocabulary size", self.vocab_size, 1),
            ("layer count", self.num_hidden_layers, 1),
            ("key-value head count", kv_heads, 1),
            ("head count", heads, kv_heads),
            ("hidden size", width, BLOCK),
            ("feed-forward size", self.intermediate_size, BLOCK),
            ("head size", head_size, BLOCK),
        ];
        for (name, size, unit) in sizes {
            if !(1..=MAX_SIZE).contains(&size) || !size.is_multiple_of(unit) {
                let rule = format!("a multiple of {unit} from 1 to {MAX_SIZE}");
                return Err(Error::Unsupported(format!("a {name} of {size}, which is not {rule}")));
            }
        }
        if self.attn_logit_softcapping.or(self.final_logit_softcapping).is_some_and(|it| it > 0.0) {
            return Err(Error::Unsupported("soft-capped logits".into()));
        }
        let activation = match self.hidden_activation.as_deref().or(self.hidden_act.as_deref()) {
            None | Some("silu") => Activation::Silu,
            Some("gelu_pytorch_tanh") => Activation::Gelu,
            Some(other) => return Err(Error::Unsupported(format!("the activation {other:?}"))),
        };
        let usual_attention = self.query_pre_attn_scalar.unwrap_or(head_size as f32).sqrt().recip();
        Ok(ModelConfig {
            vocabulary: self.vocab_size,
            context: self.max_position_embeddings,
            width,
            feed_forward: self.intermediate_size,
            heads,
            kv_heads,
            head_size,
            epsilon: self.rms_norm_eps,
            activation,
            scales: Scales {
                embedding: self.embedding_multiplier.unwrap_or(1.0),
                attention: self.attention_multiplier.unwrap_or(usual_attention),
                residual: self.residual_multiplier.unwrap_or(1.0),
                logits: self.logits_scaling.unwrap_or(1.0).recip(),
            },
            ropes: self.ropes(head_size)?,
            layers: (0..self.num_hidden_layers).map(|index| self.layer(index)).collect(),
        })
    }

    fn layer(&self, index: usize) -> LayerConfig {
        let is_nth =
            |interval: Option<usize>| interval.is_some_and(|n| (index + 1).is_multiple_of(n));
        let has_window = match self.layer_types.as_ref().and_then(|types| types.get(index)) {
            Some(kind) => kind == "sliding_attention",
            None => {
                self.use_sliding_window != Some(false)
                    && index >= self.max_window_layers.unwrap_or(0)
                    && !is_nth(self.sliding_window_pattern)
            }
        };
        let window = self.sliding_window.filter(|&window| has_window && window > 0);
        let has_rope = match self.no_rope_layers.as_ref().and_then(|flags| flags.get(index)) {
            Some(&flag) => flag != 0,
            None => !is_nth(self.no_rope_layer_interval),
        };
        let is_local = window.is_some() && self.rope_local_base_freq.is_some();
        LayerConfig { rope: has_rope.then_some(is_local.into()), window }
    }

    /// The usual RoPE, and then that of the layers with a window, if they have their own.
    fn ropes(&self, head_size: usize) -> Result<Vec<Vec<f32>>, Error> {
        let all = self.rope_parameters.as_ref().or(self.rope_scaling.as_ref());
        let all = all.unwrap_or(&Value::Null);
        let usual = (all.get("full_attention").unwrap_or(all), self.rope_theta.unwrap_or(1e4));
        let local = self.rope_local_base_freq.map(|base| (&all["sliding_attention"], base));
        let frequencies = |(rope, base): (&Value, f64)| {
            let (base, pairs) = (rope["rope_theta"].as_f64().unwrap_or(base), head_size / 2);
            let frequency = |pair| base.powf(-(pair as f64) / pairs as f64) as f32;
            (0..pairs).map(|pair| scaled(frequency(pair), rope)).collect()
        };
        [usual].into_iter().chain(local).map(frequencies).collect()
    }
}

/// `frequency`, slowed as `rope` says for a context that is longer than in training.
fn scaled(frequency: f32, rope: &Value) -> Result<f32, Error> {
    let number = |name: &str| {
        let number = rope[name].as_f64().map(|number| number as f32);
        number.ok_or_else(|| Error::Invalid(format!("the rope scaling has no {name}")))
    };
    let kept = match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default" | "none") => return Ok(frequency),
        Some("linear") => 0.0,
        // Low frequencies are scaled, high ones are kept, and those between are interpolated.
        Some("llama3") => {
            let rotations = number("original_max_position_embeddings")? * frequency / TAU;
            let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
            ((rotations - low) / (high - low)).clamp(0.0, 1.0)
        }
        Some(kind) => return Err(Error::Unsupported(format!("the rope scaling {kind:?}"))),
    };
    Ok(frequency * (kept + (1.0 - kept) / number("factor")?))
}
