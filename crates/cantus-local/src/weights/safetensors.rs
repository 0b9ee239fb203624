//! A model as Hugging Face's transformers saves it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    f32::consts::TAU,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use candle_core::quantized::GgmlDType;
use cantus_hub::Source;
use safetensors::{Dtype, tensor::Metadata};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    checkpoint::{ChatSettings, Checkpoint, TensorInfo, check_architecture},
    config::ModelConfig,
};
use crate::error::Error;

/// The format's own limit on its header.
const MAX_HEADER: u64 = 100_000_000;

pub(super) struct SafetensorsFiles {
    config: PathBuf,
    tokenizer: PathBuf,
    tokenizer_config: PathBuf,
    template: Option<PathBuf>,
    pub(super) shards: Vec<PathBuf>,
}

impl SafetensorsFiles {
    pub(super) fn find(source: &Source) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct ShardIndex {
            weight_map: BTreeMap<String, String>,
        }

        // The small files come first, so that a model which cannot run costs no long download.
        let config = source.file("config.json")?;
        read_config(&config)?;
        let tokenizer = source.file("tokenizer.json")?;
        let tokenizer_config = source.file("tokenizer_config.json")?;
        let has_template = !read_json::<Value>(&tokenizer_config)?["chat_template"].is_null();
        let template =
            if has_template { None } else { source.optional_file("chat_template.jinja")? };
        let mut names = BTreeSet::new();
        if source.optional_file("model.safetensors")?.is_none()
            && let Some(index) = source.optional_file("model.safetensors.index.json")?
        {
            names.extend(read_json::<ShardIndex>(&index)?.weight_map.into_values());
        }
        if names.is_empty() {
            names.insert("model.safetensors".into());
        }
        let shards = names.iter().map(|name| source.file(name)).collect::<Result<_, _>>()?;
        Ok(Self { config, tokenizer, tokenizer_config, template, shards })
    }

    /// The model that the file `weights` is a part of. Its folder may hold other weights too.
    pub(super) fn containing(weights: &Path) -> Result<Self, Error> {
        let folder = weights.parent().filter(|folder| *folder != Path::new(""));
        let files = Self::find(&Source::dir(folder.unwrap_or(".".as_ref())))?;
        if !files.shards.iter().any(|shard| shard.file_name() == weights.file_name()) {
            let why = "a model's weights must be `model.safetensors`, or else its shards";
            return Err(Error::Read(weights.into(), why.into()));
        }
        Ok(files)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &PathBuf> {
        let small = [&self.config, &self.tokenizer, &self.tokenizer_config];
        small.into_iter().chain(&self.template).chain(&self.shards)
    }

    pub(super) fn open(self) -> Result<Checkpoint, Error> {
        let (config, stops) = read_config(&self.config)?;
        let settings: Value = read_json(&self.tokenizer_config)?;
        let template = match (&self.template, &settings["chat_template"]) {
            (Some(path), _) => read_text(path)?,
            (_, Value::Array(named)) => {
                let default = named.iter().find(|template| template["name"] == "default");
                default.and_then(|named| named["template"].as_str()).unwrap_or_default().into()
            }
            (_, template) => template.as_str().unwrap_or_default().into(),
        };
        let token = |name: &str| {
            let token = &settings[name];
            token.as_str().or(token["content"].as_str()).unwrap_or_default().to_owned()
        };
        let chat =
            ChatSettings { template, bos: token("bos_token"), eos: token("eos_token"), stops };
        let mut tensors = HashMap::new();
        for shard in &self.shards {
            list_tensors(shard, &mut tensors)?;
        }
        // Some tied models, such as Qwen3's small ones, come with a copy of their embedding.
        if read_json::<Value>(&self.config)?["tie_word_embeddings"] == true {
            tensors.remove("lm_head.weight");
        }
        Ok(Checkpoint { config, chat, tokenizer: read_text(&self.tokenizer)?.into(), tensors })
    }
}

#[derive(Deserialize)]
struct HubConfig {
    vocab_size: usize,
    max_position_embeddings: usize,
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    rope_theta: Option<f64>,
    rope_scaling: Option<Value>,
    /// Where transformers 5 keeps `rope_theta` and `rope_scaling`.
    rope_parameters: Option<Value>,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    #[serde(default)]
    eos_token_id: Value,
}

/// The network's shape, and the tokens that end a turn.
fn read_config(path: &Path) -> Result<(ModelConfig, Vec<u32>), Error> {
    let json: Value = read_json(path)?;
    check_architecture(json["model_type"].as_str().unwrap_or_default())?;
    if let Some(method) = json["quantization_config"]["quant_method"].as_str() {
        return Err(Error::Unsupported(format!("weights quantised by {method}")));
    }
    if let Some(activation) = json["hidden_act"].as_str().filter(|name| *name != "silu") {
        return Err(Error::Unsupported(format!("the activation {activation:?}")));
    }
    let hub = HubConfig::deserialize(json).map_err(Error::reading(path))?;
    let rope = hub.rope_parameters.or(hub.rope_scaling).unwrap_or_default();
    // Sliding-window attention equals full attention within its window, so cap the context there.
    let window = hub.sliding_window.filter(|_| hub.use_sliding_window != Some(false));
    let config = ModelConfig {
        vocabulary: hub.vocab_size,
        context: hub.max_position_embeddings.min(window.unwrap_or(usize::MAX)),
        layers: hub.num_hidden_layers,
        width: hub.hidden_size,
        feed_forward: hub.intermediate_size,
        heads: hub.num_attention_heads,
        kv_heads: hub.num_key_value_heads.unwrap_or(hub.num_attention_heads),
        head_size: hub.head_dim.unwrap_or(hub.hidden_size / hub.num_attention_heads.max(1)),
        epsilon: hub.rms_norm_eps,
        rope_frequencies: Vec::new(),
        rope_interleaved: false,
    };
    let theta = hub.rope_theta.or(rope["rope_theta"].as_f64()).unwrap_or(10_000.0);
    let mut config = config.with_rope_base(theta)?;
    apply_rope_scaling(&mut config.rope_frequencies, &rope)?;
    let stops = Vec::deserialize(&hub.eos_token_id);
    Ok((
        config,
        stops.unwrap_or_else(|_| u32::deserialize(&hub.eos_token_id).into_iter().collect()),
    ))
}

fn apply_rope_scaling(frequencies: &mut [f32], rope: &Value) -> Result<(), Error> {
    let number = |name: &str| {
        let number = rope[name].as_f64().map(|number| number as f32);
        number.ok_or_else(|| Error::Invalid(format!("the rope scaling has no {name}")))
    };
    for frequency in frequencies {
        let kept = match rope["rope_type"].as_str().or(rope["type"].as_str()) {
            None | Some("default") => continue,
            Some("linear") => 0.0,
            // Low frequencies are scaled, high ones are kept, and those between are interpolated.
            Some("llama3") => {
                let rotations = number("original_max_position_embeddings")? * *frequency / TAU;
                let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
                ((rotations - low) / (high - low)).clamp(0.0, 1.0)
            }
            Some(kind) => return Err(Error::Unsupported(format!("the rope scaling {kind:?}"))),
        };
        *frequency *= kept + (1.0 - kept) / number("factor")?;
    }
    Ok(())
}

fn list_tensors(path: &Path, tensors: &mut HashMap<String, TensorInfo>) -> Result<(), Error> {
    let mut file = File::open(path).map_err(Error::reading(path))?;
    let (mut length, mut header) = ([0; 8], Vec::new());
    file.read_exact(&mut length).map_err(Error::reading(path))?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER {
        return Err(Error::Read(path.into(), "it is no safetensors file".into()));
    }
    file.take(length).read_to_end(&mut header).map_err(Error::reading(path))?;
    let header: Metadata = serde_json::from_slice(&header).map_err(Error::reading(path))?;
    for (name, info) in header.tensors() {
        #[expect(clippy::wildcard_enum_match_arm, reason = "any other type is refused")]
        let dtype = match info.dtype {
            Dtype::F32 => GgmlDType::F32,
            Dtype::F16 => GgmlDType::F16,
            Dtype::BF16 => GgmlDType::BF16,
            other => return Err(Error::Unsupported(format!("{name} stored as {other}"))),
        };
        let offset = (info.data_offsets.0 as u64).saturating_add(8 + length);
        tensors.insert(
            name,
            TensorInfo { file: path.into(), offset, dtype, shape: info.shape.clone() },
        );
    }
    Ok(())
}

fn read_text(path: &Path) -> Result<String, Error> {
    let text = fs::read_to_string(path).map_err(Error::reading(path))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    serde_json::from_str(&read_text(path)?).map_err(Error::reading(path))
}
