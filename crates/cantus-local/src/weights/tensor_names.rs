//! What each tensor is called, in safetensors and in GGUF.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileFormat {
    Safetensors,
    Gguf,
}

/// A name in each [`FileFormat`], without `.weight` or `.bias`.
pub(super) type Names = [&'static str; 2];

pub(super) const EMBEDDING: Names = ["model.embed_tokens", "token_embd"];
pub(super) const NORM: Names = ["model.norm", "output_norm"];
pub(super) const HEAD: Names = ["lm_head", "output"];
const LAYER: Names = ["model.layers", "blk"];

pub(super) const ATTENTION_NORM: Names = ["input_layernorm", "attn_norm"];
pub(super) const QUERY: Names = ["self_attn.q_proj", "attn_q"];
pub(super) const KEY: Names = ["self_attn.k_proj", "attn_k"];
pub(super) const VALUE: Names = ["self_attn.v_proj", "attn_v"];
pub(super) const QUERY_NORM: Names = ["self_attn.q_norm", "attn_q_norm"];
pub(super) const KEY_NORM: Names = ["self_attn.k_norm", "attn_k_norm"];
pub(super) const OUTPUT: Names = ["self_attn.o_proj", "attn_output"];
pub(super) const FEED_FORWARD_NORM: Names = ["post_attention_layernorm", "ffn_norm"];
pub(super) const GATE: Names = ["mlp.gate_proj", "ffn_gate"];
pub(super) const UP: Names = ["mlp.up_proj", "ffn_up"];
pub(super) const DOWN: Names = ["mlp.down_proj", "ffn_down"];

/// Where outputs are normalised too, the usual name of the feed-forward norm has another meaning.
pub(super) const OUTPUT_NORM: Names = ["post_attention_layernorm", "post_attention_norm"];
pub(super) const INNER_FEED_FORWARD_NORM: Names = ["pre_feedforward_layernorm", "ffn_norm"];
pub(super) const DOWN_NORM: Names = ["post_feedforward_layernorm", "post_ffw_norm"];

/// Whether a tensor has no bearing on text: RoPE's frequencies, which are worked out again, or a
/// part of a vision tower.
pub(super) fn is_ignored(name: &str) -> bool {
    let starts = ["vision_tower.", "multi_modal_projector.", "v.", "mm."];
    let name = name.trim_start_matches("model.");
    name.ends_with(".inv_freq") || starts.iter().any(|start| name.starts_with(start))
}

impl FileFormat {
    pub(super) fn name(self, names: Names) -> &'static str {
        names[self as usize]
    }

    pub(super) fn name_in_layer(self, layer: usize, names: Names) -> String {
        format!("{}.{layer}.{}", self.name(LAYER), self.name(names))
    }
}
