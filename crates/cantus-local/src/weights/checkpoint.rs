//! A model's own files, and what is read from them whatever their format.

use std::{
    collections::HashMap,
    fmt,
    fs::{self, File},
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use candle_core::quantized::GgmlDType;
use cantus_hub::Source;
use serde::{Deserialize, Serialize};

use super::{gguf, safetensors};
use crate::{error::Error, network::Config};

/// Where the user said that a model is.
#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Hub(String),
    Path(PathBuf),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hub(id) => id.fmt(f),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

pub(super) enum Files {
    Gguf(PathBuf),
    Safetensors(safetensors::Files),
}

impl Files {
    pub(super) fn find(origin: &Origin) -> Result<Self, Error> {
        let has_extension = |path: &Path, wanted: &str| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
        };
        let source = match origin {
            Origin::Hub(id) => match id.match_indices('/').nth(1) {
                Some((end, _)) if has_extension(id.as_ref(), "gguf") => {
                    return Ok(Self::Gguf(Source::hub(&id[..end]).file(&id[end + 1..])?));
                }
                _ => Source::hub(id),
            },
            Origin::Path(path) if fs::metadata(path).map_err(Error::reading(path))?.is_dir() => {
                Source::dir(path)
            }
            Origin::Path(path) if has_extension(path, "safetensors") => {
                return safetensors::Files::around(path).map(Self::Safetensors);
            }
            Origin::Path(path) => return Ok(Self::Gguf(path.clone())),
        };
        safetensors::Files::find(&source).map(Self::Safetensors)
    }

    /// The file that stands for the model.
    pub(super) fn main(&self) -> &Path {
        match self {
            Self::Gguf(path) => path,
            Self::Safetensors(files) => &files.shards[0],
        }
    }

    /// Changes when any of the files does.
    pub(super) fn stamp(&self, origin: &Origin) -> Result<String, Error> {
        let paths = match self {
            Self::Gguf(path) => vec![path],
            Self::Safetensors(files) => files.all().collect(),
        };
        let stamp = |path: &PathBuf| {
            // A download's path tells its content. Its time is rounded in a container's image.
            if let Origin::Hub(_) = origin {
                let path = fs::canonicalize(path).map_err(Error::reading(path))?;
                return Ok(format!("{} ", path.display()));
            }
            let file = fs::metadata(path).map_err(Error::reading(path))?;
            let changed =
                file.modified().ok().and_then(|t| t.duration_since(std::time::UNIX_EPOCH).ok());
            Ok(format!("{}@{} ", file.len(), changed.unwrap_or_default().as_nanos()))
        };
        paths.into_iter().map(stamp).collect()
    }

    pub(super) fn open(self) -> Result<Checkpoint, Error> {
        match self {
            Self::Gguf(path) => gguf::open(&path),
            Self::Safetensors(files) => files.open(),
        }
    }
}

pub(super) struct Checkpoint {
    pub(super) config: Config,
    pub(super) chat: ChatSettings,
    /// The text of a `tokenizer.json`.
    pub(super) tokenizer: Vec<u8>,
    /// By their names in Hugging Face's layout.
    pub(super) tensors: HashMap<String, Tensor>,
}

/// How a model's conversations are written.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ChatSettings {
    pub(crate) template: String,
    pub(crate) bos: String,
    pub(crate) eos: String,
    /// Tokens besides `eos` that end a turn.
    pub(crate) stops: Vec<u32>,
}

/// A tensor that is still in its file.
pub(super) struct Tensor {
    pub(super) file: PathBuf,
    pub(super) offset: u64,
    pub(super) stored: GgmlDType,
    pub(super) shape: Vec<usize>,
}

impl Tensor {
    pub(super) fn size(&self) -> u64 {
        let count = self.shape.iter().fold(1, |count: u64, &n| count.saturating_mul(n as u64));
        (count / self.stored.block_size() as u64).saturating_mul(self.stored.type_size() as u64)
    }

    pub(super) fn read(&self) -> Result<Vec<u8>, Error> {
        let read = || {
            let mut file = File::open(&self.file)?;
            if file.metadata()?.len() < self.offset.saturating_add(self.size()) {
                return Err(std::io::Error::other("the file is cut short"));
            }
            let mut bytes = vec![0; self.size() as usize];
            file.seek(SeekFrom::Start(self.offset))?;
            file.read_exact(&mut bytes).map(|()| bytes)
        };
        read().map_err(Error::reading(&self.file))
    }

    /// The values of `bytes`, which are whole rows of this tensor.
    pub(super) fn values(&self, bytes: &[u8]) -> Result<Vec<f32>, Error> {
        let count = bytes.len() / self.stored.type_size() * self.stored.block_size();
        let cpu = candle_core::Device::Cpu;
        candle_core::quantized::ggml_file::qtensor_from_ggml(self.stored, bytes, vec![count], &cpu)
            .and_then(|tensor| tensor.dequantize(&cpu)?.to_vec1())
            .map_err(Error::invalid)
    }
}

pub(super) fn check_architecture(name: &str) -> Result<(), Error> {
    const KNOWN: [&str; 4] = ["llama", "mistral", "qwen2", "qwen3"];
    if KNOWN.contains(&name) {
        return Ok(());
    }
    Err(Error::Unsupported(format!("the architecture {name:?}, only {}", KNOWN.join(", "))))
}
