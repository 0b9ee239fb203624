//! A model as llama.cpp saves it.

mod metadata;
mod tokenizer;

use std::{collections::HashMap, fs::File, io::BufReader, path::Path};

use candle_core::quantized::gguf_file::Content;
use serde_json::{Value, json};

use self::metadata::{Metadata, missing};
use super::{
    architecture::Architecture,
    checkpoint::{Checkpoint, TensorInfo},
    hyperparameters::Hyperparameters,
    tensor_names::FileFormat,
};
use crate::{error::Error, template::ChatSettings};

/// The settings that every GGUF has, each with its name in `config.json`.
const REQUIRED_KEYS: [(&str, &str); 6] = [
    ("context_length", "max_position_embeddings"),
    ("block_count", "num_hidden_layers"),
    ("embedding_length", "hidden_size"),
    ("feed_forward_length", "intermediate_size"),
    ("attention.head_count", "num_attention_heads"),
    ("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
];
const OPTIONAL_KEYS: [(&str, &str); 11] = [
    ("attention.head_count_kv", "num_key_value_heads"),
    ("attention.key_length", "head_dim"),
    ("attention.sliding_window", "sliding_window"),
    ("attention.sliding_window_pattern", "sliding_window_pattern"),
    ("rope.freq_base", "rope_theta"),
    ("rope.freq_base_swa", "rope_local_base_freq"),
    ("embedding_scale", "embedding_multiplier"),
    ("attention.scale", "attention_multiplier"),
    ("residual_scale", "residual_multiplier"),
    ("logit_scale", "logits_scaling"),
    ("final_logit_softcapping", "final_logit_softcapping"),
];

pub(super) fn open(path: &Path) -> Result<Checkpoint, Error> {
    let content = read(path)?;
    let metadata = Metadata(content.metadata);
    let name = metadata.text("general.architecture").unwrap_or_default();
    let architecture = Architecture::named(name)?;
    if metadata.number(&format!("{name}.expert_count")).is_some_and(|count| count > 1.0) {
        return Err(Error::Unsupported("a mixture of experts".into()));
    }
    if metadata.number("split.count").is_some_and(|count| count > 1.0) {
        return Err(Error::Unsupported("a GGUF in several files: merge them first".into()));
    }

    let tensors = content.tensor_infos.into_iter().map(|(name, info)| {
        let tensor = TensorInfo {
            file: path.into(),
            offset: content.tensor_data_offset.saturating_add(info.offset),
            dtype: info.ggml_dtype,
            shape: info.shape.into_dims(),
        };
        (name, tensor)
    });
    let mut tensors: HashMap<_, _> = tensors.collect();

    let tokens = metadata.texts("tokenizer.ggml.tokens")?;
    let mut settings = settings(&metadata, name)?;
    settings["vocab_size"] = tokens.len().into();
    let hyperparameters = Hyperparameters::new(architecture, &settings);
    let mut config = hyperparameters.map_err(Error::reading(path))?.config()?;
    // Llama 3's RoPE scaling is stored as what it divides each frequency by.
    if let Some(tensor) = tensors.remove("rope_freqs.weight") {
        let divisors = tensor.values(&tensor.read()?)?;
        config.ropes[0].iter_mut().zip(divisors).for_each(|(frequency, by)| *frequency /= by);
    }

    let id = |name: &str| metadata.number(&format!("tokenizer.ggml.{name}_token_id"));
    let token = |name| id(name).and_then(|id| tokens.get(id as usize).copied()).unwrap_or_default();
    let chat = ChatSettings {
        template: metadata.text("tokenizer.chat_template").unwrap_or_default().into(),
        tool_template: metadata.text("tokenizer.chat_template.tool_use").map(String::from),
        bos: token("bos").into(),
        eos: token("eos").into(),
        stops: id("eot").map(|id| id as u32).into_iter().collect(),
    };
    chat.check()?;
    let tokenizer = tokenizer::to_json(&metadata, &tokens)?;
    Ok(Checkpoint { architecture, format: FileFormat::Gguf, config, chat, tokenizer, tensors })
}

fn read(path: &Path) -> Result<Content, Error> {
    let file = File::open(path).map_err(Error::reading(path))?;
    Content::read(&mut BufReader::new(file))
        .map_err(|error| format!("it is no GGUF file of a kind that cantus reads: {error}"))
        .map_err(Error::reading(path))
}

/// The `config.json` that says what `metadata` does.
fn settings(metadata: &Metadata, architecture: &str) -> Result<Value, Error> {
    let key = |name: &str| format!("{architecture}.{name}");
    let number = |name: &str| {
        let is_whole = |number: f64| number == number as u64 as f64;
        metadata
            .number(&key(name))
            .map(|it| if is_whole(it) { json!(it as u64) } else { json!(it) })
    };
    let kind = metadata.text(&key("rope.scaling.type"));
    let mut settings =
        json!({"rope_scaling": {"rope_type": kind, "factor": number("rope.scaling.factor")}});
    for (name, setting) in REQUIRED_KEYS {
        settings[setting] = number(name).ok_or_else(|| missing(&key(name)))?;
    }
    for (name, setting) in OPTIONAL_KEYS {
        settings[setting] = number(name).into();
    }
    if let Ok(flags) = metadata.numbers(&key("attention.sliding_window_pattern")) {
        let kind = |&flag: &f64| if flag == 0.0 { "full_attention" } else { "sliding_attention" };
        settings["layer_types"] = flags.iter().map(kind).collect();
    }
    Ok(settings)
}

/// The tokenizer of a GGUF, which need have no weights.
#[cfg(test)]
pub(super) fn tokenizer(path: &Path) -> Result<Vec<u8>, Error> {
    let metadata = Metadata(read(path)?.metadata);
    tokenizer::to_json(&metadata, &metadata.texts("tokenizer.ggml.tokens")?)
}
