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
    architecture::Architecture,
    checkpoint::{Checkpoint, TensorInfo},
    tensor_names::{self as names, FileFormat},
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
    let Checkpoint { architecture, format, config, chat, tokenizer, mut tensors } = checkpoint;
    let tokenizer = writer.push(&tokenizer)?;
    tensors.retain(|name, _| !names::is_ignored(name));
    let total = tensors.values().map(TensorInfo::size).fold(0, u64::saturating_add);
    let progress = Progress::new(format!("Preparing {location} for this machine"), total);
    let packer =
        Packer { architecture, format, config: &config, tensors, quantization, writer, progress };
    let tensors = packer.all()?;
    Ok(WeightsIndex { fingerprint, config, chat, tokenizer, tensors })
}

struct Packer<'a> {
    architecture: &'a Architecture,
    format: FileFormat,
    config: &'a ModelConfig,
    /// Those that are yet to be read.
    tensors: HashMap<String, TensorInfo>,
    quantization: Quantization,
    writer: &'a mut CacheWriter,
    progress: Progress,
}

/// The order of a tensor's rows in its file.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rows {
    Plain,
    /// In each head, the rows of its two halves alternate.
    Interleaved,
}

impl Packer<'_> {
    fn all(mut self) -> Result<Tensors, Error> {
        let (config, format) = (self.config, self.format);
        let (shape, head) = ([config.vocabulary, config.width], format.name(names::HEAD));
        let tensors = Tensors {
            embedding: self.matrix(
                format.name(names::EMBEDDING),
                shape,
                QuantFormat::Q6,
                Rows::Plain,
            )?,
            layers: (0..config.layers.len())
                .map(|index| self.layer(index))
                .collect::<Result<_, _>>()?,
            norm: self.norm(format.name(names::NORM), config.width)?,
            head: match self.tensors.contains_key(&format!("{head}.weight")) {
                true => Some(self.matrix(head, shape, QuantFormat::Q6, Rows::Plain)?),
                false => None,
            },
        };
        // Without a part of itself, a model would still run, and answer wrongly.
        match self.tensors.keys().min() {
            Some(name) => Err(Error::Unsupported(format!(
                "the tensor {name}, which has no place in its architecture"
            ))),
            None => Ok(tensors),
        }
    }

    fn layer(&mut self, index: usize) -> Result<Layer, Error> {
        let ModelConfig { width, feed_forward, heads, kv_heads, head_size, .. } = *self.config;
        let Architecture { has_head_norms, has_output_norms, interleaves_heads, .. } =
            *self.architecture;
        let (queries, keys, format) = (heads * head_size, kv_heads * head_size, self.format);
        let name = |names| format.name_in_layer(index, names);
        // The value and down projections are the most sensitive to quantisation, so in half of the
        // layers they get 6 bits, as in llama.cpp's Q4_K_M.
        let (layers, eighth) = (self.config.layers.len(), self.config.layers.len() / 8);
        let is_sensitive = index < eighth || index >= layers - eighth || (index - eighth) % 3 == 2;
        let (usual, sensitive) =
            (QuantFormat::Q4, if is_sensitive { QuantFormat::Q6 } else { QuantFormat::Q4 });
        let is_interleaved = interleaves_heads && format == FileFormat::Gguf;
        let (plain, turned) =
            (Rows::Plain, if is_interleaved { Rows::Interleaved } else { Rows::Plain });
        let feed_forward_norm = if has_output_norms {
            names::INNER_FEED_FORWARD_NORM
        } else {
            names::FEED_FORWARD_NORM
        };
        Ok(Layer {
            attention_norm: self.norm(&name(names::ATTENTION_NORM), width)?,
            query: self.projection(&name(names::QUERY), [queries, width], usual, turned)?,
            key: self.projection(&name(names::KEY), [keys, width], usual, turned)?,
            value: self.projection(&name(names::VALUE), [keys, width], sensitive, plain)?,
            query_norm: self.norm_if(has_head_norms, &name(names::QUERY_NORM), head_size)?,
            key_norm: self.norm_if(has_head_norms, &name(names::KEY_NORM), head_size)?,
            output: self.projection(&name(names::OUTPUT), [width, queries], usual, plain)?,
            output_norm: self.norm_if(has_output_norms, &name(names::OUTPUT_NORM), width)?,
            feed_forward_norm: self.norm(&name(feed_forward_norm), width)?,
            gate: self.projection(&name(names::GATE), [feed_forward, width], usual, plain)?,
            up: self.projection(&name(names::UP), [feed_forward, width], usual, plain)?,
            down: self.projection(&name(names::DOWN), [width, feed_forward], sensitive, plain)?,
            down_norm: self.norm_if(has_output_norms, &name(names::DOWN_NORM), width)?,
        })
    }

    fn projection(
        &mut self,
        name: &str,
        shape: [usize; 2],
        q4_format: QuantFormat,
        order: Rows,
    ) -> Result<Projection, Error> {
        let (matrix, bias) = (self.matrix(name, shape, q4_format, order)?, format!("{name}.bias"));
        let bias =
            self.tensors.contains_key(&bias).then(|| self.vector(&bias, shape[0], order, 0.0));
        Ok(Projection { matrix, bias: bias.transpose()? })
    }

    /// `q4_format` is the format to use under [`Quantization::Q4`].
    fn matrix(
        &mut self,
        name: &str,
        shape: [usize; 2],
        q4_format: QuantFormat,
        order: Rows,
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

        let bytes = self.in_plain_order(tensor.read()?, rows, order);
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

    fn norm(&mut self, name: &str, length: usize) -> Result<Vector, Error> {
        let is_offset = self.architecture.offsets_norms && self.format == FileFormat::Safetensors;
        self.vector(&format!("{name}.weight"), length, Rows::Plain, u8::from(is_offset).into())
    }

    fn norm_if(
        &mut self,
        exists: bool,
        name: &str,
        length: usize,
    ) -> Result<Option<Vector>, Error> {
        exists.then(|| self.norm(name, length)).transpose()
    }

    fn vector(
        &mut self,
        name: &str,
        length: usize,
        order: Rows,
        offset: f32,
    ) -> Result<Vector, Error> {
        let tensor = self.take(name, &[length])?;
        let mut values = self.in_plain_order(tensor.values(&tensor.read()?)?, length, order);
        values.iter_mut().for_each(|value| *value += offset);
        self.writer.push(bytemuck::cast_slice(&values)).map(Vector)
    }

    fn in_plain_order<T: Copy>(&self, items: Vec<T>, rows: usize, order: Rows) -> Vec<T> {
        if order == Rows::Plain {
            return items;
        }
        let (row_size, mut plain) = (items.len() / rows, Vec::with_capacity(items.len()));
        for head in items.chunks(row_size * self.config.head_size) {
            for half in 0..2 {
                head.chunks(row_size).skip(half).step_by(2).for_each(|row| plain.extend(row));
            }
        }
        plain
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
