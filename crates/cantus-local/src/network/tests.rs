use std::{collections::HashMap, path::Path};

use candle_core::{DType, Device, Tensor, quantized::GgmlDType};
use candle_nn::VarBuilder;
use candle_transformers::models::{gemma3, llama, mistral, qwen2, qwen3, smol::smollm3};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::{
    Quantization,
    inference::{InferenceSession, LoadedModel},
    peers,
    settings::{GenerationSettings, LoadSettings, ModelLocation},
    tiny::{ARCHITECTURES, Tiny, VOCABULARY},
};

/// candle's logits after `tokens`, computed in 32 bits.
fn reference(config: &Value, tensors: VarBuilder, tokens: &[u32]) -> Vec<f32> {
    let input = Tensor::new(tokens, &Device::Cpu).unwrap().unsqueeze(0).unwrap();
    let mut config = config.clone();
    // candle leaves a token itself out of its window, where transformers counts it.
    config["sliding_window"] = config["sliding_window"].as_u64().map(|size| size - 1).into();
    let config = &config;
    let logits = match config["model_type"].as_str().unwrap() {
        "mistral" => mistral::Model::new(&<_>::deserialize(config).unwrap(), tensors)
            .and_then(|mut model| model.forward(&input, 0)),
        "smollm3" => smollm3::ModelForCausalLM::new(&<_>::deserialize(config).unwrap(), tensors)
            .and_then(|mut model| model.forward(&input, 0)),
        "gemma3_text" => gemma3::Model::new(false, &<_>::deserialize(config).unwrap(), tensors)
            .and_then(|mut model| model.forward(&input, 0)),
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

/// The tensors with which a network that knows none of Granite's multipliers computes the same.
fn with_multipliers(tiny: &Tiny) -> HashMap<String, Tensor> {
    let setting = |name: &str| tiny.config[name].as_f64();
    let factor = |name: &str| match name.rsplit('.').nth(1)? {
        "embed_tokens" => setting("embedding_multiplier"),
        "q_proj" => Some(setting("attention_multiplier")? * setting("head_dim")?.sqrt()),
        "o_proj" | "down_proj" => setting("residual_multiplier"),
        "lm_head" => setting("logits_scaling").map(f64::recip),
        _ => None,
    };
    let scaled = |(name, tensor): (&String, &Tensor)| {
        (name.clone(), (tensor * factor(name).unwrap_or(1.0)).unwrap())
    };
    tiny.tensors.iter().map(scaled).collect()
}

fn last_logits(cpu: Cpu, weights: &Weights, tokens: &[u32]) -> Vec<f32> {
    let kv_cache = &mut KvCache::default();
    forward(cpu, weights, &mut [Sequence { kv_cache, tokens, wanted: 1 }]).remove(0)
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
    let tensors = VarBuilder::from_tensors(with_multipliers(tiny), DType::F32, &Device::Cpu);
    let expected = reference(&tiny.config, tensors, &tokens);
    let cache = tempfile::tempdir().unwrap();
    let weights =
        Weights::load(&ModelLocation::Path(path.into()), quantization, cache.path()).unwrap();
    Cpu::available().map(|cpu| error(&last_logits(cpu, &weights, &tokens), &expected)).collect()
}

#[test]
fn each_architecture_in_each_format_gives_candles_logits() {
    let folder = tempfile::tempdir().unwrap();
    for architecture in ARCHITECTURES {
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
fn the_comparison_notices_each_setting_that_sets_an_architecture_apart() {
    let folder = tempfile::tempdir().unwrap();
    for (architecture, setting, wrong) in [
        ("mistral", "sliding_window", json!(4096)),
        ("smollm3", "no_rope_layers", json!([1, 1, 1, 1])),
        ("granite", "embedding_multiplier", json!(1)),
        ("granite", "attention_multiplier", json!(null)),
        ("granite", "residual_multiplier", json!(1)),
        ("granite", "logits_scaling", json!(1)),
        ("gemma3_text", "sliding_window", json!(4096)),
        ("gemma3_text", "sliding_window_pattern", json!(7)),
        ("gemma3_text", "rope_local_base_freq", json!(500)),
        ("gemma3_text", "query_pre_attn_scalar", json!(256)),
        ("gemma3_text", "hidden_activation", json!("silu")),
    ] {
        let mut changed = Tiny::new(architecture);
        changed.config[setting] = wrong;
        let error =
            errors(&Tiny::new(architecture), &changed.save(folder.path()), Quantization::Q8)[0];
        assert!(error > 0.08, "{architecture} {setting}: {error}");
    }
}

#[test]
fn sequences_that_share_passes_get_the_logits_that_they_get_alone() {
    let (folder, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(11));
    for architecture in ["qwen2", "gemma3_text"] {
        let location = ModelLocation::Path(Tiny::new(architecture).save(folder.path()));
        let weights = Weights::load(&location, Quantization::Q4, folder.path()).unwrap();
        for cpu in Cpu::available() {
            let mut kv_caches: [KvCache; 4] = Default::default();
            for _ in 0..4 {
                let tokens = [1, 3, 9, 16]
                    .map(|most| Vec::from_iter((0..rng.usize(1..=most)).map(|_| rng.u32(..256))));
                let wanted = [0; 4].map(|_| rng.usize(..2));
                let sequences = kv_caches
                    .iter_mut()
                    .zip(&tokens)
                    .zip(wanted)
                    .map(|((kv_cache, tokens), wanted)| Sequence { kv_cache, tokens, wanted });
                let shared = forward(cpu, &weights, &mut Vec::from_iter(sequences));
                let alone = kv_caches.iter().zip(wanted).filter(|(_, wanted)| *wanted == 1);
                let alone = alone.map(|(kv_cache, _)| last_logits(cpu, &weights, &kv_cache.tokens));
                assert!(shared == Vec::from_iter(alone), "{architecture} {cpu:?}");
            }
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
        let found = last_logits(cpu, &model.weights, &tokens);
        assert!(error(&found, &expected) < 0.06, "{cpu:?}: {}", error(&found, &expected));
        let best = (0..).zip(&found).max_by(|a, b| a.1.total_cmp(b.1)).unwrap().0;
        assert_eq!(model.vocabulary.decode(&[best]), " Paris");
    }
}

#[test]
#[ignore = "downloads two models, and builds llama.cpp"]
fn full_smollm3_and_granite_give_the_logits_of_llama_cpp_from_either_format() {
    const WANTED: usize = 8;
    let texts = [
        "The three largest planets of the solar system, in order of size, are Jupiter, Saturn and",
        "請用一句話說明：為什麼台灣的夏天常有颱風？因為台灣位於西北太平洋，海水溫度",
        &format!(
            "{}\n{{\"name\": \"get_weather\", \"arguments\": {{\"city\": ",
            include_str!("kv_cache.rs").get(..1500).unwrap()
        ),
    ];
    for id in ["HuggingFaceTB/SmolLM3-3B", "ibm-granite/granite-3.3-2b-instruct"] {
        let gguf = xtask::llama_cpp::gguf(id, "Q8_0").unwrap();
        let mut script = xtask::llama_cpp::script("llama_logits.py").unwrap();
        let peer: Vec<(Vec<u32>, Vec<Vec<f32>>)> =
            peers::answer(script.arg(&gguf).arg(WANTED.to_string()).args(texts));
        assert_eq!(peer.len(), texts.len());
        for location in [ModelLocation::Hub(id.into()), ModelLocation::Path(gguf)] {
            let model = LoadedModel::load(&LoadSettings::new(location.clone())).unwrap();
            let settings = GenerationSettings::default();
            for (text, (tokens, expected)) in texts.iter().zip(&peer) {
                assert_eq!(model.vocabulary.encode(text).unwrap(), *tokens, "{location}");
                let mut session = InferenceSession::new(&model, &settings, &|| false);
                session.prefill(tokens, WANTED).unwrap();
                let ends = (tokens.len() + 1 - WANTED..).zip(expected);
                let errors = ends.map(|(end, expected)| {
                    error(session.logits(&tokens[..end]).unwrap(), expected)
                });
                let mean = errors.sum::<f32>() / WANTED as f32;
                println!("{location}: {} tokens, error {mean:.4}", tokens.len());
                assert!(mean < 0.06, "{location}: {mean} on {text}");
            }
        }
    }
}
