//! What sets each architecture apart, whichever format its files are in.

use serde_json::{Value, json};

use crate::error::Error;

pub(super) struct Architecture {
    /// Its `model_type` in `config.json`, or its `general.architecture` in GGUF.
    names: &'static [&'static str],
    /// The settings that its files may leave out, under their names in `config.json`.
    pub(super) defaults: fn(&Value) -> Value,
    /// Whether each head's query and key are normalised.
    pub(super) has_head_norms: bool,
    /// Whether the outputs of attention and of the feed-forward block are normalised.
    pub(super) has_output_norms: bool,
    /// Whether safetensors hold each norm's weights less 1.
    pub(super) offsets_norms: bool,
    /// Whether GGUF puts the two features that RoPE turns together next to each other.
    pub(super) interleaves_heads: bool,
}

const LLAMA: Architecture = Architecture {
    names: &["llama"],
    defaults: |_| json!({"use_sliding_window": false}),
    has_head_norms: false,
    has_output_norms: false,
    offsets_norms: false,
    interleaves_heads: true,
};

const ARCHITECTURES: [Architecture; 7] = [
    LLAMA,
    Architecture { names: &["mistral"], defaults: |_| json!({}), ..LLAMA },
    Architecture { names: &["qwen2"], interleaves_heads: false, ..LLAMA },
    Architecture { names: &["qwen3"], has_head_norms: true, interleaves_heads: false, ..LLAMA },
    Architecture {
        names: &["smollm3"],
        defaults: |_| json!({"use_sliding_window": false, "no_rope_layer_interval": 4}),
        ..LLAMA
    },
    // It differs only in its multipliers, which its files state.
    Architecture { names: &["granite"], ..LLAMA },
    Architecture {
        names: &["gemma3", "gemma3_text"],
        defaults: gemma3_defaults,
        has_head_norms: true,
        has_output_norms: true,
        offsets_norms: true,
        interleaves_heads: false,
    },
];

fn gemma3_defaults(given: &Value) -> Value {
    json!({
        "vocab_size": 262_208, "max_position_embeddings": 131_072, "rms_norm_eps": 1e-6,
        "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
        "hidden_act": "gelu_pytorch_tanh", "tie_word_embeddings": true,
        "rope_theta": 1e6, "rope_local_base_freq": 1e4, "sliding_window_pattern": 6,
        "embedding_multiplier": given["hidden_size"].as_f64().map(f64::sqrt),
        // GGUF has no key for this. It is the head size in all models but the one of 27B.
        "query_pre_attn_scalar": (given["num_hidden_layers"] == 62).then_some(168),
    })
}

impl Architecture {
    pub(super) fn named(name: &str) -> Result<&'static Self, Error> {
        ARCHITECTURES.iter().find(|it| it.names.contains(&name)).ok_or_else(|| {
            let known = ARCHITECTURES.map(|it| it.names[0]).join(", ");
            Error::Unsupported(format!("the architecture {name:?}, only {known}"))
        })
    }
}
