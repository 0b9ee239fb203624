//! A model as llama.cpp saves it.

mod metadata;
mod tokenizer;

use std::{collections::HashMap, fs::File, io::BufReader, path::Path};

use candle_core::quantized::gguf_file::Content;

use self::metadata::{Metadata, missing};
use super::{
    checkpoint::{ChatSettings, Checkpoint, TensorInfo, check_architecture},
    config::ModelConfig,
};
use crate::error::Error;

/// Each segment of a tensor's name in GGUF, with its equivalent in Hugging Face's layout.
const NAMES: [(&str, &str); 15] = [
    ("token_embd", "model.embed_tokens"),
    ("output_norm", "model.norm"),
    ("output", "lm_head"),
    ("blk", "model.layers"),
    ("attn_norm", "input_layernorm"),
    ("attn_q", "self_attn.q_proj"),
    ("attn_k", "self_attn.k_proj"),
    ("attn_v", "self_attn.v_proj"),
    ("attn_q_norm", "self_attn.q_norm"),
    ("attn_k_norm", "self_attn.k_norm"),
    ("attn_output", "self_attn.o_proj"),
    ("ffn_norm", "post_attention_layernorm"),
    ("ffn_gate", "mlp.gate_proj"),
    ("ffn_up", "mlp.up_proj"),
    ("ffn_down", "mlp.down_proj"),
];

pub(super) fn open(path: &Path) -> Result<Checkpoint, Error> {
    let file = File::open(path).map_err(Error::reading(path))?;
    let content = Content::read(&mut BufReader::new(file))
        .map_err(|error| format!("it is no GGUF file of a kind that cantus reads: {error}"))
        .map_err(Error::reading(path))?;
    let metadata = Metadata(content.metadata);
    let architecture = metadata.text("general.architecture").unwrap_or_default();
    check_architecture(architecture)?;
    let key = |name: &str| format!("{architecture}.{name}");
    if metadata.number(&key("expert_count")).is_some_and(|count| count > 1.0) {
        return Err(Error::Unsupported("a mixture of experts".into()));
    }
    if metadata.number("split.count").is_some_and(|count| count > 1.0) {
        return Err(Error::Unsupported("a GGUF in several files: merge them first".into()));
    }

    let tensors = content.tensor_infos.into_iter().map(|(name, info)| {
        let rename =
            |word| NAMES.iter().find(|names| names.0 == word).map_or(word, |names| names.1);
        let tensor = TensorInfo {
            file: path.into(),
            offset: content.tensor_data_offset.saturating_add(info.offset),
            dtype: info.ggml_dtype,
            shape: info.shape.into_dims(),
        };
        (name.split('.').map(rename).collect::<Vec<_>>().join("."), tensor)
    });
    let tensors: HashMap<_, _> = tensors.collect();

    let tokens = metadata.texts("tokenizer.ggml.tokens")?;
    let required = |name: &str| metadata.number(&key(name)).ok_or_else(|| missing(&key(name)));
    let size = |name: &str| required(name).map(|size| size as usize);
    let (width, heads) = (size("embedding_length")?, size("attention.head_count")?);
    let config = ModelConfig {
        vocabulary: tokens.len(),
        context: size("context_length")?,
        layers: size("block_count")?,
        width,
        feed_forward: size("feed_forward_length")?,
        heads,
        kv_heads: size("attention.head_count_kv").unwrap_or(heads),
        head_size: size("attention.key_length").unwrap_or(width / heads.max(1)),
        epsilon: required("attention.layer_norm_rms_epsilon")? as f32,
        rope_frequencies: Vec::new(),
        rope_interleaved: architecture == "llama",
    };
    let mut config = config.with_rope_base(required("rope.freq_base").unwrap_or(10_000.0))?;
    let mut divisors = match metadata.text(&key("rope.scaling.type")) {
        None | Some("none") => Vec::new(),
        Some("linear") => vec![required("rope.scaling.factor")? as f32; config.head_size],
        Some(kind) => return Err(Error::Unsupported(format!("the rope scaling {kind:?}"))),
    };
    if let Some(tensor) = tensors.get("rope_freqs.weight") {
        divisors = tensor.values(&tensor.read()?)?;
    }
    config.rope_frequencies.iter_mut().zip(divisors).for_each(|(frequency, by)| *frequency /= by);

    let id = |name: &str| metadata.number(&format!("tokenizer.ggml.{name}_token_id"));
    let token = |name| id(name).and_then(|id| tokens.get(id as usize).copied()).unwrap_or_default();
    let chat = ChatSettings {
        template: metadata.text("tokenizer.chat_template").unwrap_or_default().into(),
        bos: token("bos").into(),
        eos: token("eos").into(),
        stops: id("eot").map(|id| id as u32).into_iter().collect(),
    };
    let tokenizer = tokenizer::to_json(&metadata, &tokens)?.to_string().into();
    Ok(Checkpoint { config, chat, tokenizer, tensors })
}
