//! A model's weights: read from safetensors or GGUF once, packed for the kernels, and from then on
//! mapped from the cache.

mod architecture;
mod checkpoint;
mod config;
mod files;
mod gguf;
mod hyperparameters;
mod pack;
mod safetensors;
mod tekken;
mod tensor_names;
#[cfg(test)]
mod tests;
mod tokenizer_json;

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

pub(crate) use self::config::{Activation, ModelConfig};
use self::files::ModelFiles;
use crate::{
    cache_file::{ByteRange, CacheFile, CacheWriter, checksum},
    error::Error,
    kernel::{Block, Matrix, QuantFormat},
    settings::{ModelLocation, Quantization},
    template::ChatSettings,
};

pub(crate) struct Weights {
    file: CacheFile,
    index: WeightsIndex,
}

#[derive(Serialize, Deserialize)]
struct WeightsIndex {
    /// Identifies the files that this was packed from.
    fingerprint: String,
    config: ModelConfig,
    chat: ChatSettings,
    tokenizer: ByteRange,
    tensors: Tensors,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tensors {
    pub(crate) embedding: Packed,
    pub(crate) layers: Vec<Layer>,
    pub(crate) norm: Vector,
    /// The output projection, or `None` if it is tied to the embedding.
    pub(crate) head: Option<Packed>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Layer {
    pub(crate) attention_norm: Vector,
    pub(crate) query: Projection,
    pub(crate) key: Projection,
    pub(crate) value: Projection,
    pub(crate) query_norm: Option<Vector>,
    pub(crate) key_norm: Option<Vector>,
    pub(crate) output: Projection,
    pub(crate) output_norm: Option<Vector>,
    pub(crate) feed_forward_norm: Vector,
    pub(crate) gate: Projection,
    pub(crate) up: Projection,
    pub(crate) down: Projection,
    pub(crate) down_norm: Option<Vector>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Projection {
    pub(crate) matrix: Packed,
    pub(crate) bias: Option<Vector>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Packed {
    format: QuantFormat,
    columns: usize,
    span: ByteRange,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Vector(ByteRange);

impl Weights {
    /// Maps the packed weights from `cache`, making them first if they are missing, stale or
    /// damaged.
    pub(crate) fn load(
        location: &ModelLocation,
        quantization: Quantization,
        cache: &Path,
    ) -> Result<Self, Error> {
        let files = ModelFiles::find(location)?;
        let fingerprint = files.fingerprint(location)?;
        let place = fs::canonicalize(files.main()).map_err(Error::reading(files.main()))?;
        let key = checksum(format!("{} {quantization:?}", place.display()).as_bytes());
        let path = cache.join(format!("{key:016x}.weights"));
        let open = || {
            let file = CacheFile::open(&path)?;
            let index =
                file.index::<WeightsIndex>().filter(|index| index.fingerprint == fingerprint)?;
            Some(Self { file, index })
        };
        if let Some(weights) = open() {
            return Ok(weights);
        }
        let mut writer =
            CacheWriter::start(path.with_extension("partial"), &mut fs::File::options())?;
        // Another process may have made it while this one waited.
        if let Some(weights) = open() {
            return Ok(weights);
        }
        let index =
            pack::pack(location, files.open()?, quantization, fingerprint.clone(), &mut writer)?;
        writer.finish(&index, &path)?;
        open().ok_or_else(|| Error::Read(path.clone(), "it was damaged as it was written".into()))
    }

    /// A checksum that identifies these weights.
    pub(crate) fn id(&self) -> u64 {
        self.file.id()
    }

    pub(crate) fn config(&self) -> &ModelConfig {
        &self.index.config
    }

    pub(crate) fn chat(&self) -> &ChatSettings {
        &self.index.chat
    }

    /// The text of a `tokenizer.json`.
    pub(crate) fn tokenizer(&self) -> &[u8] {
        &self.file[self.index.tokenizer.clone()]
    }

    pub(crate) fn tensors(&self) -> &Tensors {
        &self.index.tensors
    }

    pub(crate) fn matrix(&self, packed: &Packed) -> Matrix<'_> {
        Matrix::new(packed.format, packed.columns, &self.file[packed.span.clone()])
    }

    pub(crate) fn vector(&self, vector: &Vector) -> &[Block] {
        bytemuck::cast_slice(&self.file[vector.0.clone()])
    }
}
