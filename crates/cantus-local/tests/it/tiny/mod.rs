//! Tiny models with random weights.

#![allow(dead_code, reason = "the unit tests and the integration tests each use a part")]

mod files;

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use serde_json::{Value, json};

pub(crate) const ARCHITECTURES: [&str; 7] =
    ["llama", "mistral", "qwen2", "qwen3", "smollm3", "granite", "gemma3_text"];
const WIDTH: usize = 256;
const HEADS: usize = 4;
pub(crate) const END: usize = 257;
pub(crate) const OPEN_CALL: usize = 258;
pub(crate) const CLOSE_CALL: usize = 259;
pub(crate) const VOCABULARY: usize = 260;

const PLAIN_TEMPLATE: &str = "\
{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}\
<|im_start|>assistant:";
const TOOL_TEMPLATE: &str = "\
{% for tool in tools or [] %}{{ tool | tojson }}\n{% endfor %}\
{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content.strip() }}\
{% for call in m.tool_calls %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}\
<|im_end|>\n{% endfor %}<|im_start|>assistant:";

pub(crate) struct Tiny {
    /// A `config.json`.
    pub(crate) config: Value,
    pub(crate) tensors: HashMap<String, Tensor>,
    /// Each tensor's name in GGUF.
    gguf_names: HashMap<String, String>,
    template: String,
    /// The tokens after the 256 bytes. The first two are control tokens.
    special_tokens: [&'static str; 4],
}

impl Tiny {
    /// All but Llama's have a template with tools.
    pub(crate) fn new(architecture: &str) -> Self {
        let config = config(architecture);
        let size = |name: &str| config[name].as_u64().unwrap() as usize;
        let (head_size, layers) = (size("head_dim"), size("num_hidden_layers"));
        let (queries, keys) = (HEADS * head_size, size("num_key_value_heads") * head_size);
        let feed_forward_norm = match architecture {
            "gemma3_text" => "pre_feedforward_layernorm.weight",
            _ => "post_attention_layernorm.weight",
        };
        let mut parts = vec![
            ("input_layernorm.weight", "attn_norm.weight", vec![WIDTH]),
            ("self_attn.q_proj.weight", "attn_q.weight", vec![queries, WIDTH]),
            ("self_attn.k_proj.weight", "attn_k.weight", vec![keys, WIDTH]),
            ("self_attn.v_proj.weight", "attn_v.weight", vec![keys, WIDTH]),
            ("self_attn.o_proj.weight", "attn_output.weight", vec![WIDTH, queries]),
            (feed_forward_norm, "ffn_norm.weight", vec![WIDTH]),
            ("mlp.gate_proj.weight", "ffn_gate.weight", vec![2 * WIDTH, WIDTH]),
            ("mlp.up_proj.weight", "ffn_up.weight", vec![2 * WIDTH, WIDTH]),
            ("mlp.down_proj.weight", "ffn_down.weight", vec![WIDTH, 2 * WIDTH]),
        ];
        parts.extend(match architecture {
            "qwen2" => vec![
                ("self_attn.q_proj.bias", "attn_q.bias", vec![queries]),
                ("self_attn.k_proj.bias", "attn_k.bias", vec![keys]),
                ("self_attn.v_proj.bias", "attn_v.bias", vec![keys]),
            ],
            "qwen3" => vec![
                ("self_attn.q_norm.weight", "attn_q_norm.weight", vec![head_size]),
                ("self_attn.k_norm.weight", "attn_k_norm.weight", vec![head_size]),
            ],
            "gemma3_text" => vec![
                ("self_attn.q_norm.weight", "attn_q_norm.weight", vec![head_size]),
                ("self_attn.k_norm.weight", "attn_k_norm.weight", vec![head_size]),
                ("post_attention_layernorm.weight", "post_attention_norm.weight", vec![WIDTH]),
                ("post_feedforward_layernorm.weight", "post_ffw_norm.weight", vec![WIDTH]),
            ],
            _ => vec![],
        });

        let template = if architecture == "llama" { PLAIN_TEMPLATE } else { TOOL_TEMPLATE };
        let mut tiny = Self {
            config,
            tensors: HashMap::new(),
            gguf_names: HashMap::new(),
            template: template.into(),
            special_tokens: ["<|im_start|>", "<|im_end|>", "<tool_call>", "</tool_call>"],
        };
        tiny.add("model.embed_tokens.weight", "token_embd.weight", &[VOCABULARY, WIDTH]);
        tiny.add("model.norm.weight", "output_norm.weight", &[WIDTH]);
        if tiny.config["tie_word_embeddings"] == false {
            tiny.add("lm_head.weight", "output.weight", &[VOCABULARY, WIDTH]);
        }
        for layer in 0..layers {
            for (name, gguf, shape) in &parts {
                let name = format!("model.layers.{layer}.{name}");
                tiny.add(&name, &format!("blk.{layer}.{gguf}"), shape);
            }
        }
        tiny
    }

    /// Values are scaled so that every step matters to the logits, and are exact in 16 bits.
    pub(crate) fn add(&mut self, name: &str, gguf_name: &str, shape: &[usize]) {
        let mut rng = fastrand::Rng::with_seed(self.tensors.len() as u64);
        let (centre, spread) = match shape {
            [_] if name.ends_with("weight") => (1.0 - self.norm_offset(), 0.5),
            [_, columns] if !name.contains("embed") => (0.0, 2.0 / (*columns as f32).sqrt()),
            // Gemma multiplies its embedding by 16, which would drown what its layers add.
            _ if self.config["model_type"] == "gemma3_text" => (0.0, 0.125),
            _ => (0.0, 1.0),
        };
        let values = (0..shape.iter().product()).map(|_| centre + spread * (rng.f32() * 2.0 - 1.0));
        let tensor = Tensor::from_vec(values.collect(), shape, &Device::Cpu).unwrap();
        let rounded = tensor.to_dtype(DType::BF16).unwrap().to_dtype(DType::F32).unwrap();
        self.tensors.insert(name.into(), rounded);
        self.gguf_names.insert(name.into(), gguf_name.into());
    }

    /// What is added to each of a norm's weights, as they are in safetensors.
    fn norm_offset(&self) -> f32 {
        if self.config["model_type"] == "gemma3_text" { 1.0 } else { 0.0 }
    }

    /// Sets the template, and the texts of the tokens [`OPEN_CALL`] and [`CLOSE_CALL`].
    pub(crate) fn with_chat(mut self, template: &str, markers: [&'static str; 2]) -> Self {
        self.template = template.into();
        self.special_tokens[2..].copy_from_slice(&markers);
        self
    }

    /// Makes `next` all but certain after `token`.
    pub(crate) fn with_habit(mut self, token: usize, next: usize) -> Self {
        let cue = self.tensors["model.embed_tokens.weight"].narrow(0, token, 1).unwrap();
        let head = self.tensors.get_mut("lm_head.weight").unwrap();
        let row = ((cue * 0.25).unwrap() + head.narrow(0, next, 1).unwrap()).unwrap();
        *head = head.slice_assign(&[next..next + 1, 0..WIDTH], &row).unwrap();
        self
    }
}

/// A `config.json`, with enough layers for each kind that the architecture has.
fn config(architecture: &str) -> Value {
    let mut config = json!({
        "model_type": architecture, "vocab_size": VOCABULARY, "hidden_size": WIDTH,
        "intermediate_size": 2 * WIDTH, "num_hidden_layers": 2, "head_dim": WIDTH / HEADS,
        "num_attention_heads": HEADS, "num_key_value_heads": 2, "hidden_act": "silu",
        "max_position_embeddings": 4096, "rope_theta": 500.0, "rms_norm_eps": 1e-5,
        "tie_word_embeddings": false, "attention_bias": false, "eos_token_id": END,
    });
    let qwen = |head_size: usize| {
        json!({
            "head_dim": head_size, "sliding_window": 4096, "use_sliding_window": false, "max_window_layers": 2,
        })
    };
    let own = match architecture {
        "mistral" => json!({"sliding_window": 20}),
        "qwen2" => qwen(WIDTH / HEADS),
        "qwen3" => qwen(128),
        "smollm3" => json!({"num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0]}),
        "granite" => json!({
            "embedding_multiplier": 0.5, "attention_multiplier": 0.04, "residual_multiplier": 0.6,
            "logits_scaling": 4.0,
        }),
        "gemma3_text" => json!({
            "num_hidden_layers": 6, "num_key_value_heads": 1, "sliding_window": 20, "sliding_window_pattern": 6,
            "hidden_activation": "gelu_pytorch_tanh", "rope_local_base_freq": 50.0,
            "query_pre_attn_scalar": WIDTH / HEADS, "tie_word_embeddings": true,
        }),
        _ => json!({}),
    };
    config.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    config
}
