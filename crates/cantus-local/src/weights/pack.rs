//! Quantises a checkpoint's tensors, and lays them out for the kernels.

use std::collections::HashMap;

use candle_core::{
    Device,
    quantized::{GgmlDType, QTensor},
};
use cantus_hub::Progress;
use rayon::prelude::*;

use super::{
    Config, Index, Layer, Packed, Projection, Tensors, Vector,
    checkpoint::{Checkpoint, Tensor},
};
use crate::{
    error::Error,
    kernel::{BLOCK, Format},
    settings::{Origin, Quantization},
    store::Writer,
};

pub(super) fn pack(
    origin: &Origin,
    checkpoint: Checkpoint,
    quantization: Quantization,
    stamp: String,
    writer: &mut Writer,
) -> Result<Index, Error> {
    let Checkpoint { config, chat, tokenizer, tensors } = checkpoint;
    if chat.template.is_empty() {
        return Err(Error::Unsupported("weights with no chat template: use a chat model".into()));
    }
    let tokenizer = writer.push(&tokenizer)?;
    let total = tensors.values().map(Tensor::size).fold(0, u64::saturating_add);
    let progress = Progress::new(format!("Preparing {origin} for this machine"), total);
    let mut packer = Packer { config: &config, tensors, quantization, writer, progress };
    let shape = [config.vocabulary, config.width];
    let tensors = Tensors {
        embedding: packer.matrix("model.embed_tokens", shape, Format::Q6)?,
        layers: (0..config.layers).map(|index| packer.layer(index)).collect::<Result<_, _>>()?,
        norm: packer.vector("model.norm.weight", config.width)?,
        head: match packer.tensors.contains_key("lm_head.weight") {
            true => Some(packer.matrix("lm_head", shape, Format::Q6)?),
            false => None,
        },
    };
    Ok(Index { stamp, config, chat, tokenizer, tensors })
}

struct Packer<'a> {
    config: &'a Config,
    tensors: HashMap<String, Tensor>,
    quantization: Quantization,
    writer: &'a mut Writer,
    progress: Progress,
}

impl Packer<'_> {
    fn layer(&mut self, index: usize) -> Result<Layer, Error> {
        let Config { layers, width, feed_forward, heads, kv_heads, head_size, .. } = *self.config;
        let (queries, keys) = (heads * head_size, kv_heads * head_size);
        let name = |part: &str| format!("model.layers.{index}.{part}");
        // Errors here cost the most, so half of the layers get more bits, as in Q4_K_M.
        let eighth = layers / 8;
        let is_tender = index < eighth || index >= layers - eighth || (index - eighth) % 3 == 2;
        let (plain, tender) = (Format::Q4, if is_tender { Format::Q6 } else { Format::Q4 });
        Ok(Layer {
            attention_norm: self.vector(&name("input_layernorm.weight"), width)?,
            query: self.projection(&name("self_attn.q_proj"), [queries, width], plain)?,
            key: self.projection(&name("self_attn.k_proj"), [keys, width], plain)?,
            value: self.projection(&name("self_attn.v_proj"), [keys, width], tender)?,
            query_norm: self.optional_vector(&name("self_attn.q_norm.weight"), head_size)?,
            key_norm: self.optional_vector(&name("self_attn.k_norm.weight"), head_size)?,
            output: self.projection(&name("self_attn.o_proj"), [width, queries], plain)?,
            feed_forward_norm: self.vector(&name("post_attention_layernorm.weight"), width)?,
            gate: self.projection(&name("mlp.gate_proj"), [feed_forward, width], plain)?,
            up: self.projection(&name("mlp.up_proj"), [feed_forward, width], plain)?,
            down: self.projection(&name("mlp.down_proj"), [width, feed_forward], tender)?,
        })
    }

    fn projection(
        &mut self,
        name: &str,
        shape: [usize; 2],
        small: Format,
    ) -> Result<Projection, Error> {
        let matrix = self.matrix(name, shape, small)?;
        Ok(Projection { matrix, bias: self.optional_vector(&format!("{name}.bias"), shape[0])? })
    }

    /// `small` is the format to use under [`Quantization::Q4`].
    fn matrix(&mut self, name: &str, shape: [usize; 2], small: Format) -> Result<Packed, Error> {
        let tensor = self.take(&format!("{name}.weight"), &shape)?;
        let [rows, columns] = shape;
        let is_float = tensor.stored.block_size() == 1;
        #[expect(clippy::wildcard_enum_match_arm, reason = "any other type is quantised again")]
        let wanted = match tensor.stored {
            GgmlDType::Q4K => Format::Q4,
            GgmlDType::Q6K => Format::Q6,
            _ if is_float && self.quantization == Quantization::Q4 => small,
            _ => Format::Q8,
        };
        let fits = |format: Format| Some((format, format.tile_size(columns)?));
        let (format, tile_size) = fits(wanted).or(fits(Format::Q8)).expect("sizes were checked");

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

    fn take(&mut self, name: &str, shape: &[usize]) -> Result<Tensor, Error> {
        let tensor = self.tensors.remove(name);
        let tensor = tensor.ok_or_else(|| Error::Invalid(format!("there is no tensor {name}")))?;
        if tensor.shape != shape
            || !shape[shape.len() - 1].is_multiple_of(tensor.stored.block_size())
        {
            let found = format!("{:?} of {:?}", tensor.shape, tensor.stored);
            return Err(Error::Invalid(format!("{name} is {found}, where {shape:?} is needed")));
        }
        Ok(tensor)
    }
}

/// Some rows of `tensor`, as GGUF's blocks of the type that `format` holds.
fn to_blocks(tensor: &Tensor, bytes: &[u8], format: Format) -> Result<Vec<u8>, Error> {
    let wanted = match format {
        Format::Q4 => GgmlDType::Q4K,
        Format::Q6 => GgmlDType::Q6K,
        Format::Q8 => GgmlDType::Q8_0,
    };
    if tensor.stored == wanted {
        return Ok(bytes.to_vec());
    }
    candle_core::Tensor::new(tensor.values(bytes)?, &Device::Cpu)
        .and_then(|values| Ok(QTensor::quantize(&values, wanted)?.data()?.into_owned()))
        .map_err(Error::invalid)
}
