//! Quantises a checkpoint's tensors, and lays them out for the kernels.

use std::collections::HashMap;

use candle_core::{
    Device,
    quantized::{GgmlDType, QTensor},
};
use cantus_hub::Progress;
use rayon::prelude::*;

use super::{
    Layer, ModelConfig, Packed, Projection, Tensors, Vector, WeightsIndex,
    checkpoint::{Checkpoint, TensorInfo},
};
use crate::{
    cache_file::CacheWriter,
    error::Error,
    kernel::{BLOCK, QuantFormat},
    settings::{ModelLocation, Quantization},
};

pub(super) fn pack(
    location: &ModelLocation,
    checkpoint: Checkpoint,
    quantization: Quantization,
    fingerprint: String,
    writer: &mut CacheWriter,
) -> Result<WeightsIndex, Error> {
    let Checkpoint { config, chat, tokenizer, tensors } = checkpoint;
    if chat.template.is_empty() {
        return Err(Error::Unsupported("weights with no chat template: use a chat model".into()));
    }
    let tokenizer = writer.push(&tokenizer)?;
    let total = tensors.values().map(TensorInfo::size).fold(0, u64::saturating_add);
    let progress = Progress::new(format!("Preparing {location} for this machine"), total);
    let mut packer = Packer { config: &config, tensors, quantization, writer, progress };
    let shape = [config.vocabulary, config.width];
    let tensors = Tensors {
        embedding: packer.matrix("model.embed_tokens", shape, QuantFormat::Q6)?,
        layers: (0..config.layers).map(|index| packer.layer(index)).collect::<Result<_, _>>()?,
        norm: packer.vector("model.norm.weight", config.width)?,
        head: match packer.tensors.contains_key("lm_head.weight") {
            true => Some(packer.matrix("lm_head", shape, QuantFormat::Q6)?),
            false => None,
        },
    };
    Ok(WeightsIndex { fingerprint, config, chat, tokenizer, tensors })
}

struct Packer<'a> {
    config: &'a ModelConfig,
    tensors: HashMap<String, TensorInfo>,
    quantization: Quantization,
    writer: &'a mut CacheWriter,
    progress: Progress,
}

impl Packer<'_> {
    fn layer(&mut self, index: usize) -> Result<Layer, Error> {
        let ModelConfig { layers, width, feed_forward, heads, kv_heads, head_size, .. } =
            *self.config;
        let (queries, keys) = (heads * head_size, kv_heads * head_size);
        let name = |part: &str| format!("model.layers.{index}.{part}");
        // The value and down projections are the most sensitive to quantisation, so in half of the
        // layers they get 6 bits, as in llama.cpp's Q4_K_M.
        let eighth = layers / 8;
        let is_sensitive = index < eighth || index >= layers - eighth || (index - eighth) % 3 == 2;
        let (usual, sensitive) =
            (QuantFormat::Q4, if is_sensitive { QuantFormat::Q6 } else { QuantFormat::Q4 });
        Ok(Layer {
            attention_norm: self.vector(&name("input_layernorm.weight"), width)?,
            query: self.projection(&name("self_attn.q_proj"), [queries, width], usual)?,
            key: self.projection(&name("self_attn.k_proj"), [keys, width], usual)?,
            value: self.projection(&name("self_attn.v_proj"), [keys, width], sensitive)?,
            query_norm: self.optional_vector(&name("self_attn.q_norm.weight"), head_size)?,
            key_norm: self.optional_vector(&name("self_attn.k_norm.weight"), head_size)?,
            output: self.projection(&name("self_attn.o_proj"), [width, queries], usual)?,
            feed_forward_norm: self.vector(&name("post_attention_layernorm.weight"), width)?,
            gate: self.projection(&name("mlp.gate_proj"), [feed_forward, width], usual)?,
            up: self.projection(&name("mlp.up_proj"), [feed_forward, width], usual)?,
            down: self.projection(&name("mlp.down_proj"), [width, feed_forward], sensitive)?,
        })
    }

    fn projection(
        &mut self,
        name: &str,
        shape: [usize; 2],
        q4_format: QuantFormat,
    ) -> Result<Projection, Error> {
        let matrix = self.matrix(name, shape, q4_format)?;
        Ok(Projection { matrix, bias: self.optional_vector(&format!("{name}.bias"), shape[0])? })
    }

    /// `q4_format` is the format to use under [`Quantization::Q4`].
    fn matrix(
        &mut self,
        name: &str,
        shape: [usize; 2],
        q4_format: QuantFormat,
    ) -> Result<Packed, Error> {
        let tensor = self.take(&format!("{name}.weight"), &shape)?;
        let [rows, columns] = shape;
        let is_float = tensor.dtype.block_size() == 1;
        #[expect(clippy::wildcard_enum_match_arm, reason = "any other type is quantised again")]
        let wanted = match tensor.dtype {
            GgmlDType::Q4K => QuantFormat::Q4,
            GgmlDType::Q6K => QuantFormat::Q6,
            _ if is_float && self.quantization == Quantization::Q4 => q4_format,
            _ => QuantFormat::Q8,
        };
        let fits = |format: QuantFormat| Some((format, format.tile_size(columns)?));
        let (format, tile_size) =
            fits(wanted).or(fits(QuantFormat::Q8)).expect("sizes were checked");

        let bytes = tensor.read()?;
        let mut packed = vec![0; rows.div_ceil(BLOCK) * tile_size];
        let row_size = bytes.len() / rows;
        let tiles = packed.par_chunks_mut(tile_size).zip(bytes.par_chunks(row_size * BLOCK));
        tiles.try_for_each(|(tile, bytes)| {
            let blocks = to_blocks(&tensor, bytes, format)?;
            let rows = blocks.chunks(blocks.len() / (bytes.len() / row_size));
            rows.enumerate().for_each(|(row, blocks)| format.pack_row(blocks, row, tile));
            self.progress.advance(bytes.len() as u64);
            Ok::<_, Error>(())
        })?;
        Ok(Packed { format, columns, span: self.writer.push(&packed)? })
    }

    fn vector(&mut self, name: &str, length: usize) -> Result<Vector, Error> {
        let tensor = self.take(name, &[length])?;
        let values = tensor.values(&tensor.read()?)?;
        self.writer.push(bytemuck::cast_slice(&values)).map(Vector)
    }

    fn optional_vector(&mut self, name: &str, length: usize) -> Result<Option<Vector>, Error> {
        self.tensors.contains_key(name).then(|| self.vector(name, length)).transpose()
    }

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<TensorInfo, Error> {
        let tensor = self.tensors.remove(name);
        let tensor = tensor.ok_or_else(|| Error::Invalid(format!("there is no tensor {name}")))?;
        if tensor.shape != shape
            || !shape[shape.len() - 1].is_multiple_of(tensor.dtype.block_size())
        {
            let found = format!("{:?} of {:?}", tensor.shape, tensor.dtype);
            return Err(Error::Invalid(format!("{name} is {found}, where {shape:?} is needed")));
        }
        Ok(tensor)
    }
}

/// Some rows of `tensor`, as GGUF's blocks of the type that `format` holds.
fn to_blocks(tensor: &TensorInfo, bytes: &[u8], format: QuantFormat) -> Result<Vec<u8>, Error> {
    let wanted = match format {
        QuantFormat::Q4 => GgmlDType::Q4K,
        QuantFormat::Q6 => GgmlDType::Q6K,
        QuantFormat::Q8 => GgmlDType::Q8_0,
    };
    if tensor.dtype == wanted {
        return Ok(bytes.to_vec());
    }
    candle_core::Tensor::new(tensor.values(bytes)?, &Device::Cpu)
        .and_then(|values| Ok(QTensor::quantize(&values, wanted)?.data()?.into_owned()))
        .map_err(Error::invalid)
}
