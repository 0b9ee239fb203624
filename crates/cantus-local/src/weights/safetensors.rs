//! A model as Hugging Face's transformers saves it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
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
    architecture::Architecture,
    checkpoint::{Checkpoint, TensorInfo},
    config::ModelConfig,
    hyperparameters::Hyperparameters,
    tekken::{self, Tekken},
    tensor_names::FileFormat,
};
use crate::{error::Error, template::ChatSettings};

/// The format's own limit on its header.
const MAX_HEADER: u64 = 100_000_000;
const TEKKEN: &str = "tekken.json";

pub(super) struct SafetensorsFiles {
    architecture: &'static Architecture,
    config: ModelConfig,
    chat: ChatSettings,
    is_tied: bool,
    /// The files that the above were read from.
    settings: Vec<PathBuf>,
    tokenizer: PathBuf,
    pub(super) shards: Vec<PathBuf>,
}

impl SafetensorsFiles {
    /// The small files are read first, so that a model which cannot run costs no long download.
    pub(super) fn find(source: &Source) -> Result<Self, Error> {
        let path = source.file("config.json")?;
        let json = text_model_settings(read_json(&path)?);
        let architecture = Architecture::named(json["model_type"].as_str().unwrap_or_default())?;
        if let Some(method) = json["quantization_config"]["quant_method"].as_str() {
            return Err(Error::Unsupported(format!("weights quantised by {method}")));
        }
        let hyperparameters =
            Hyperparameters::new(architecture, &json).map_err(Error::reading(&path))?;
        let config = hyperparameters.config()?;

        let tokenizer = match source.optional_file("tokenizer.json")? {
            Some(path) => path,
            None => {
                source.optional_file(TEKKEN)?.map_or_else(|| source.file("tokenizer.json"), Ok)?
            }
        };
        let tokenizer_config = match tokenizer.ends_with(TEKKEN) {
            false => Some(source.file("tokenizer_config.json")?),
            true => source.optional_file("tokenizer_config.json")?,
        };
        let template = source.optional_file("chat_template.jinja")?;
        let mut chat = read_chat_settings(tokenizer_config.as_deref(), template.as_deref())?;
        if tokenizer.ends_with(TEKKEN) {
            (chat.bos, chat.eos) = (tekken::BOS.into(), tekken::EOS.into());
        }
        let ends = &json["eos_token_id"];
        chat.stops =
            Vec::deserialize(ends).unwrap_or_else(|_| Vec::from_iter(u32::deserialize(ends)));
        // The template's file may only have been out of reach.
        if chat.template.is_empty()
            && let Err(error) = source.file("chat_template.jinja")
            && error.may_pass()
        {
            return Err(error.into());
        }
        chat.check()?;

        Ok(Self {
            architecture,
            config,
            chat,
            is_tied: hyperparameters.tie_word_embeddings == Some(true),
            settings: [Some(path), tokenizer_config, template].into_iter().flatten().collect(),
            tokenizer,
            shards: find_shards(source)?,
        })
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
        self.settings.iter().chain([&self.tokenizer]).chain(&self.shards)
    }

    pub(super) fn open(self) -> Result<Checkpoint, Error> {
        let Self { architecture, config, chat, .. } = self;
        let mut tensors = HashMap::new();
        for shard in &self.shards {
            list_tensors(shard, &mut tensors)?;
        }
        // Some tied models, such as Qwen3's small ones, come with a copy of their embedding.
        if self.is_tied {
            tensors.remove("lm_head.weight");
        }
        let tokenizer = match self.tokenizer.ends_with(TEKKEN) {
            true => read_json::<Tekken>(&self.tokenizer)?.to_json()?,
            false => read_text(&self.tokenizer)?.into(),
        };
        let format = FileFormat::Safetensors;
        Ok(Checkpoint { architecture, format, config, chat, tokenizer, tensors })
    }
}

/// A model with a vision tower keeps the settings of its text model one level down.
fn text_model_settings(mut json: Value) -> Value {
    if let Some(settings) = json.as_object_mut()
        && let Some(Value::Object(text)) = settings.remove("text_config")
    {
        settings.extend(text.into_iter().filter(|(key, _)| key != "eos_token_id"));
    }
    json
}

fn read_chat_settings(
    config: Option<&Path>,
    template: Option<&Path>,
) -> Result<ChatSettings, Error> {
    let settings: Value = config.map(read_json).transpose()?.unwrap_or_default();
    let templates = &settings["chat_template"];
    let named = |name: &str| {
        let named = templates.as_array()?.iter().find(|template| template["name"] == name)?;
        named["template"].as_str()
    };
    let (template, tool_template) = match template {
        Some(path) => (read_text(path)?, None),
        None => {
            (templates.as_str().or(named("default")).unwrap_or_default().into(), named("tool_use"))
        }
    };
    let token = |name: &str| {
        let token = &settings[name];
        token.as_str().or(token["content"].as_str()).unwrap_or_default().to_owned()
    };
    Ok(ChatSettings {
        template,
        tool_template: tool_template.map(String::from),
        bos: token("bos_token"),
        eos: token("eos_token"),
        stops: Vec::new(),
    })
}

fn find_shards(source: &Source) -> Result<Vec<PathBuf>, Error> {
    #[derive(Deserialize)]
    struct ShardIndex {
        weight_map: BTreeMap<String, String>,
    }

    let mut names = BTreeSet::new();
    if source.optional_file("model.safetensors")?.is_none()
        && let Some(index) = source.optional_file("model.safetensors.index.json")?
    {
        names.extend(read_json::<ShardIndex>(&index)?.weight_map.into_values());
    }
    if names.is_empty() {
        names.insert("model.safetensors".into());
    }
    Ok(names.iter().map(|name| source.file(name)).collect::<Result<_, _>>()?)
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
        // A text model that is saved with a vision tower has a prefix, in either of two places.
        let name = name.replacen("language_model.", "", 1);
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
