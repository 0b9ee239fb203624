use std::path::Path;

use candle_core::{DType, Device, Tensor, quantized::GgmlDType};
use candle_nn::VarBuilder;
use candle_transformers::models::{llama, qwen2, qwen3};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::{
    Quantization,
    inference::LoadedModel,
    settings::{LoadSettings, ModelLocation},
    tiny::{Tiny, VOCABULARY},
};

/// candle's logits after `tokens`, computed in 32 bits.
fn reference(config: &Value, tensors: VarBuilder, tokens: &[u32]) -> Vec<f32> {
    let input = Tensor::new(tokens, &Device::Cpu).unwrap().unsqueeze(0).unwrap();
    let logits = match config["model_type"].as_str().unwrap() {
        "qwen2" => qwen2::ModelForCausalLM::new(&<_>::deserialize(config).unwrap(), tensors)
            .and_then(|mut model| model.forward(&input, 0)),
        "qwen3" => qwen3::ModelForCausalLM::new(&<_>::deserialize(config).unwrap(), tensors)
            .and_then(|mut model| model.forward(&input, 0)),
        _ => {
            let config = llama::LlamaConfig::deserialize(config).unwrap().into_config(false);
            let mut cache = llama::Cache::new(false, DType::F32, &config, &Device::Cpu).unwrap();
            llama::Llama::load(tensors, &config).and_then(|m| m.forward(&input, 0, &mut cache))
        }
    };
    logits.unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

/// The distance between two lists of logits, as a share of the spread of `expected`.
fn error(found: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(found.len(), expected.len());
    let mean = |logits: &[f32]| logits.iter().sum::<f32>() / logits.len() as f32;
    let (shift, centre) = (mean(found) - mean(expected), mean(expected));
    let distance: f32 = found.iter().zip(expected).map(|(a, b)| (a - b - shift).powi(2)).sum();
    (distance / expected.iter().map(|logit| (logit - centre).powi(2)).sum::<f32>()).sqrt()
}

/// The error of each kernel's logits for the model at `path`, against candle's for `tiny`.
fn errors(tiny: &Tiny, path: &Path, quantization: Quantization) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(7);
    let tokens: Vec<_> = (0..45).map(|_| rng.u32(..VOCABULARY as u32)).collect();
    let tensors = VarBuilder::from_tensors(tiny.tensors.clone(), DType::F32, &Device::Cpu);
    let expected = reference(&tiny.config, tensors, &tokens);
    let cache = tempfile::tempdir().unwrap();
    let weights =
        Weights::load(&ModelLocation::Path(path.into()), quantization, cache.path()).unwrap();
    let logits = |cpu| forward(cpu, &weights, &mut KvCache::default(), &tokens, 1).remove(0);
    Cpu::available().map(|cpu| error(&logits(cpu), &expected)).collect()
}

#[test]
fn each_architecture_in_each_format_gives_candles_logits() {
    let folder = tempfile::tempdir().unwrap();
    for architecture in ["llama", "qwen2", "qwen3"] {
        let tiny = Tiny::new(architecture);
        for (quantization, limit) in [(Quantization::Q8, 0.04), (Quantization::Q4, 0.25)] {
            let errors = errors(&tiny, &tiny.save(folder.path()), quantization);
            assert!(
                errors.iter().all(|e| *e < limit),
                "{architecture} {quantization:?} {errors:?}"
            );
        }
        for stored in [GgmlDType::F16, GgmlDType::Q4K, GgmlDType::Q5K, GgmlDType::Q6K] {
            let mut tiny = Tiny::new(architecture);
            let path = tiny.save_gguf(folder.path(), stored);
            let errors = errors(&tiny, &path, Quantization::Q8);
            assert!(errors.iter().all(|e| *e < 0.04), "{architecture} {stored:?} {errors:?}");
        }
    }
}

#[test]
fn llama_3_rope_scaling_matches_candles() {
    let (folder, mut tiny) = (tempfile::tempdir().unwrap(), Tiny::new("llama"));
    let unscaled = tiny.save(&folder.path().join("plain"));
    tiny.config["rope_scaling"] = json!({
        "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
        "original_max_position_embeddings": 64,
    });
    let error = |path: &Path| errors(&tiny, path, Quantization::Q8)[0];
    assert!(error(&tiny.save(folder.path())) < 0.04);
    assert!(error(&unscaled) > 0.12, "the comparison must notice a wrong rotation");
}

#[test]
fn smollm2_gives_the_logits_of_candles_llama() {
    const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
    let model = LoadedModel::load(&LoadSettings::new(ModelLocation::Hub(MODEL.into()))).unwrap();
    let text = "<|im_start|>user\nWhich city is the capital of France?<|im_end|>\n\
                <|im_start|>assistant\nThe capital of France is";
    let tokens = model.vocabulary.encode(text).unwrap();
    let read = |name| std::fs::read(cantus_hub::Source::hub(MODEL).file(name).unwrap()).unwrap();
    let tensors =
        VarBuilder::from_buffered_safetensors(read("model.safetensors"), DType::F32, &Device::Cpu);
    let config = serde_json::from_slice(&read("config.json")).unwrap();
    let expected = reference(&config, tensors.unwrap(), &tokens);
    for cpu in Cpu::available() {
        let found = forward(cpu, &model.weights, &mut KvCache::default(), &tokens, 1).remove(0);
        assert!(error(&found, &expected) < 0.06, "{cpu:?}: {}", error(&found, &expected));
        let best = (0..).zip(&found).max_by(|a, b| a.1.total_cmp(b.1)).unwrap().0;
        assert_eq!(model.vocabulary.decode(&[best]), " Paris");
    }
}
