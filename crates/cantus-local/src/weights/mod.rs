//! A model's weights: read from safetensors or GGUF once, packed for the kernels, and from then on
//! mapped from the cache.

mod checkpoint;
mod config;
mod files;
mod gguf;
mod pack;
mod safetensors;

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

use self::files::Files;
pub(crate) use self::{checkpoint::ChatSettings, config::Config};
use crate::{
    error::Error,
    kernel::{Block, Format, Matrix},
    settings::{Origin, Quantization},
    store::{Span, Stored, Writer, checksum},
};

pub(crate) struct Weights {
    file: Stored,
    index: Index,
}

#[derive(Serialize, Deserialize)]
struct Index {
    /// Tells the files that this was made from.
    stamp: String,
    config: Config,
    chat: ChatSettings,
    tokenizer: Span,
    tensors: Tensors,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tensors {
    pub(crate) embedding: Packed,
    pub(crate) layers: Vec<Layer>,
    pub(crate) norm: Vector,
    /// `None` where the embedding serves.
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
    pub(crate) feed_forward_norm: Vector,
    pub(crate) gate: Projection,
    pub(crate) up: Projection,
    pub(crate) down: Projection,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Projection {
    pub(crate) matrix: Packed,
    pub(crate) bias: Option<Vector>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Packed {
    format: Format,
    columns: usize,
    span: Span,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Vector(Span);

impl Weights {
    /// Maps the packed weights from `cache`, making them first if they are missing, stale or
    /// damaged.
    pub(crate) fn load(
        origin: &Origin,
        quantization: Quantization,
        cache: &Path,
    ) -> Result<Self, Error> {
        let files = Files::find(origin)?;
        let stamp = files.stamp(origin)?;
        let place = fs::canonicalize(files.main()).map_err(Error::reading(files.main()))?;
        let key = checksum(format!("{} {quantization:?}", place.display()).as_bytes());
        let path = cache.join(format!("{key:016x}.weights"));
        let open = || {
            let file = Stored::open(&path)?;
            let index = file.index::<Index>().filter(|index| index.stamp == stamp)?;
            Some(Self { file, index })
        };
        if let Some(weights) = open() {
            return Ok(weights);
        }
        let mut writer = Writer::start(path.with_extension("partial"), &mut fs::File::options())?;
        // Another process may have made it while this one waited.
        if let Some(weights) = open() {
            return Ok(weights);
        }
        let index = pack::pack(origin, files.open()?, quantization, stamp.clone(), &mut writer)?;
        writer.finish(&index, &path)?;
        open().ok_or_else(|| Error::Read(path.clone(), "it was damaged as it was written".into()))
    }

    /// Differs between different weights.
    pub(crate) fn id(&self) -> u64 {
        self.file.id()
    }

    pub(crate) fn config(&self) -> &Config {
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
