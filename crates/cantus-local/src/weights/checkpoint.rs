//! What is read from a model's files, whatever their format.

use std::{
    collections::HashMap,
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
};

use candle_core::quantized::GgmlDType;

use super::{architecture::Architecture, config::ModelConfig, tensor_names::FileFormat};
use crate::{error::Error, template::ChatSettings};

pub(super) struct Checkpoint {
    pub(super) architecture: &'static Architecture,
    pub(super) format: FileFormat,
    pub(super) config: ModelConfig,
    pub(super) chat: ChatSettings,
    /// The text of a `tokenizer.json`.
    pub(super) tokenizer: Vec<u8>,
    pub(super) tensors: HashMap<String, TensorInfo>,
}

/// A tensor that is still in its file.
pub(super) struct TensorInfo {
    pub(super) file: PathBuf,
    pub(super) offset: u64,
    pub(super) dtype: GgmlDType,
    pub(super) shape: Vec<usize>,
}

impl TensorInfo {
    pub(super) fn size(&self) -> u64 {
        let count = self.shape.iter().fold(1, |count: u64, &n| count.saturating_mul(n as u64));
        (count / self.dtype.block_size() as u64).saturating_mul(self.dtype.type_size() as u64)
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

    /// Dequantises `bytes`, which are whole rows of this tensor.
    pub(super) fn values(&self, bytes: &[u8]) -> Result<Vec<f32>, Error> {
        let count = bytes.len() / self.dtype.type_size() * self.dtype.block_size();
        let cpu = candle_core::Device::Cpu;
        candle_core::quantized::ggml_file::qtensor_from_ggml(self.dtype, bytes, vec![count], &cpu)
            .and_then(|tensor| tensor.dequantize(&cpu)?.to_vec1())
            .map_err(Error::invalid)
    }
}
