//! Reads a model's settings, tokenizer and weights.

use std::{collections::HashMap, path::Path};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use cantus_hub::Source;
use serde::de::DeserializeOwned;
use tokenizers::Tokenizer;

use crate::BoxError;

pub(super) fn json<T: DeserializeOwned>(path: &Path) -> Result<T, BoxError> {
    serde_json::from_str(&text(path)?).map_err(|error| in_file(path, error))
}

fn text(path: &Path) -> Result<String, BoxError> {
    let text = std::fs::read_to_string(path).map_err(|error| in_file(path, error))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The settings in the file `name`, or their defaults if the model has no such file.
pub(super) fn optional_json<T: DeserializeOwned + Default>(
    source: &Source,
    name: &str,
) -> Result<T, BoxError> {
    source.optional_file(name)?.map_or_else(|| Ok(T::default()), |path| json(&path))
}

/// The model's tokenizer, without the padding and cutting that its file may ask for.
pub(super) fn tokenizer(source: &Source) -> Result<Tokenizer, BoxError> {
    let path = source.file("tokenizer.json")?;
    // `Tokenizer::from_file` is generic, so all its deserialisers would be compiled again here.
    let mut tokenizer: Tokenizer = text(&path)?.parse().map_err(|error| in_file(&path, error))?;
    tokenizer.with_padding(None).with_truncation(None)?;
    Ok(tokenizer)
}

pub(super) struct Weights(HashMap<String, Tensor>);

impl Weights {
    pub(super) fn read(source: &Source) -> Result<Self, BoxError> {
        let path = source.file("model.safetensors")?;
        let tensors = candle_core::safetensors::load(&path, &Device::Cpu);
        let tensors = tensors.map_err(|error| in_file(&path, error))?.into_iter();
        Ok(Self(tensors.map(|(name, x)| (without_family(&name).into(), x)).collect()))
    }

    pub(super) fn for_candle(self) -> VarBuilder<'static> {
        let weights = VarBuilder::from_tensors(self.0, DType::F32, &Device::Cpu);
        weights.rename_f(|name: &str| without_family(name).to_owned())
    }

    /// Takes out the tensor `name`, in row-major order.
    pub(super) fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, BoxError> {
        let tensor = self.0.remove(name).ok_or_else(|| format!("its weights lack `{name}`"))?;
        if tensor.dims() != shape {
            return Err(format!("`{name}` has the shape {:?}, not {shape:?}", tensor.dims()).into());
        }
        Ok(tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
    }
}

/// A model with a head keeps its encoder under its family's name, and a bare encoder does not.
fn without_family(name: &str) -> &str {
    match name.split_once('.') {
        Some(("bert" | "roberta" | "distilbert" | "model", rest)) => rest,
        _ => name,
    }
}

fn in_file(path: &Path, error: impl std::fmt::Display) -> BoxError {
    format!("{}: {error}", path.display()).into()
}
