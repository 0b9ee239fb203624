//! The families of encoders. BERT has a faster forward pass here, and the others are candle's.

use candle_core::{DType, Device, Tensor};
use candle_transformers::models::{distilbert, modernbert, xlm_roberta};
use cantus_hub::Source;
use rayon::prelude::*;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    bert::{self, Bert, linear},
    files::{self, Weights},
    pooling::{Pooler, Tokens},
};
use crate::BoxError;

/// A model's `config.json`, which is checked before its weights are fetched.
pub(super) struct Config {
    family: Family,
    /// The most tokens that it has positions for, and that its tokenizer's settings allow.
    pub(super) max_tokens: usize,
    pub(super) positions: usize,
}

enum Family {
    Bert(bert::Config),
    XlmRoberta(xlm_roberta::Config),
    ModernBert(modernbert::Config),
    DistilBert(distilbert::Config),
}

/// Gives a vector for each text, none of which may be empty.
pub(super) type Encode =
    Box<dyn Fn(&[Tokens], Pooler) -> Result<Vec<Vec<f32>>, BoxError> + Send + Sync>;
/// Gives a logit for each pair of a query and a text.
pub(super) type Classify = Box<dyn Fn(&[Tokens]) -> Result<Vec<f32>, BoxError> + Send + Sync>;

impl Config {
    pub(super) fn read(source: &Source) -> Result<Self, BoxError> {
        let mut json: serde_json::Map<_, _> = files::json(&source.file("config.json")?)?;
        json.entry("position_embedding_type").or_insert("absolute".into());
        json.entry("model_type").or_insert("bert".into());
        let mut json = Value::Object(json);
        let mut positions = json["max_position_embeddings"].as_u64().unwrap_or(0) as usize;
        let family = match json["model_type"].as_str().unwrap_or_default() {
            "bert" => {
                require(&json, [("hidden_act", "gelu"), ("position_embedding_type", "absolute")])?;
                Family::Bert(bert::Config::new(json)?)
            }
            "xlm-roberta" | "roberta" => {
                require(&json, [("position_embedding_type", "absolute")])?;
                require_sizes(&json, ["num_attention_heads"])?;
                let config: xlm_roberta::Config = parse(json)?;
                // Its positions begin after the padding token's.
                positions = positions.saturating_sub(config.pad_token_id as usize + 1);
                Family::XlmRoberta(config)
            }
            "modernbert" => {
                require(&json, [("hidden_activation", "gelu")])?;
                require(
                    &json,
                    [("attention_bias", false), ("mlp_bias", false), ("norm_bias", false)],
                )?;
                require_sizes(&json, ["num_attention_heads", "global_attn_every_n_layers"])?;
                // candle reads the names of transformers 4.
                for (old, new) in [
                    ("layer_norm_eps", "/norm_eps"),
                    ("global_rope_theta", "/rope_parameters/full_attention/rope_theta"),
                    ("local_rope_theta", "/rope_parameters/sliding_attention/rope_theta"),
                ] {
                    if let Some(value) = json.pointer(new).cloned() {
                        json[old] = value;
                    }
                }
                Family::ModernBert(parse(json)?)
            }
            "distilbert" => {
                require_sizes(&json, ["n_heads"])?;
                Family::DistilBert(parse(json)?)
            }
            other => {
                let known = "bert, xlm-roberta, roberta, modernbert and distilbert";
                return Err(format!("its model_type is \"{other}\", and only {known} run").into());
            }
        };
        #[derive(Default, Deserialize)]
        struct Settings {
            /// A tokenizer with no limit has 1e30.
            model_max_length: Option<f64>,
        }
        let Settings { model_max_length } = files::optional_json(source, "tokenizer_config.json")?;
        let max_tokens =
            model_max_length.map_or(positions, |length| positions.min(length as usize));
        Ok(Self { family, max_tokens, positions })
    }

    pub(super) fn encoder(&self, source: &Source) -> Result<Encode, BoxError> {
        let mut weights = Weights::read(source)?;
        Ok(match &self.family {
            Family::Bert(config) => {
                let bert = Bert::new(config, &mut weights)?;
                Box::new(move |texts, pooler| bert.run(texts, pooler))
            }
            Family::XlmRoberta(config) => {
                let model = xlm_roberta::XLMRobertaModel::new(config, weights.for_candle())?;
                pooled(move |ids| {
                    model.forward(ids, &ids.ones_like()?, &ids.zeros_like()?, None, None, None)
                })
            }
            Family::ModernBert(config) => {
                let model = modernbert::ModernBert::load(weights.for_candle(), config)?;
                pooled(move |ids| model.forward(ids, &ids.ones_like()?))
            }
            Family::DistilBert(config) => {
                let model = distilbert::DistilBertModel::load(weights.for_candle(), config)?;
                // Its mask marks the tokens to hide.
                pooled(move |ids| model.forward(ids, &ids.zeros_like()?.to_dtype(DType::U8)?))
            }
        })
    }

    pub(super) fn classifier(&self, source: &Source) -> Result<Classify, BoxError> {
        match &self.family {
            Family::Bert(config) => {
                let weights = &mut Weights::read(source)?;
                let bert = Bert::new(config, weights)?;
                let pooler = linear(weights, "pooler.dense", (bert.width, bert.width))?;
                let classifier = linear(weights, "classifier", (1, bert.width))?;
                Ok(Box::new(move |pairs| {
                    let (mut pooled, mut logits) = (Vec::new(), Vec::new());
                    pooler.apply(&bert.run(pairs, Pooler::FIRST)?.concat(), &mut pooled);
                    pooled.iter_mut().for_each(|x| *x = x.tanh());
                    classifier.apply(&pooled, &mut logits);
                    Ok(logits)
                }))
            }
            Family::XlmRoberta(config) => {
                let weights = Weights::read(source)?.for_candle();
                let model =
                    xlm_roberta::XLMRobertaForSequenceClassification::new(1, config, weights)?;
                Ok(Box::new(move |pairs| {
                    one_by_one(pairs, |ids| {
                        let logits = model.forward(ids, &ids.ones_like()?, &ids.zeros_like()?)?;
                        logits.reshape(())?.to_scalar()
                    })
                }))
            }
            Family::ModernBert(_) | Family::DistilBert(_) => {
                Err("only a bert, an xlm-roberta or a roberta reranks".into())
            }
        }
    }
}

/// Refuses a model that would run wrongly. A key that is missing has its supported value.
fn require<T: Into<Value>, const N: usize>(
    json: &Value,
    pairs: [(&str, T); N],
) -> Result<(), BoxError> {
    for (key, supported) in pairs {
        let supported = supported.into();
        if let Some(value) = json.get(key).filter(|&value| *value != supported) {
            return Err(format!("its {key} is {value}, and only {supported} runs").into());
        }
    }
    Ok(())
}

/// candle divides by these.
fn require_sizes<const N: usize>(json: &Value, keys: [&str; N]) -> Result<(), BoxError> {
    let zero = keys.into_iter().find(|&key| json[key] == 0);
    zero.map_or(Ok(()), |key| Err(format!("config.json: {key} is 0").into()))
}

fn parse<T: DeserializeOwned>(json: Value) -> Result<T, BoxError> {
    T::deserialize(json).map_err(|error| format!("config.json: {error}").into())
}

fn pooled(
    forward: impl Fn(&Tensor) -> candle_core::Result<Tensor> + Send + Sync + 'static,
) -> Encode {
    Box::new(move |texts, pooler| {
        one_by_one(texts, |ids| {
            let states = forward(ids)?;
            Ok(pooler.pool(&states.flatten_all()?.to_vec1()?, states.dim(2)?))
        })
    })
}

/// With no padding, a text has the same vector alone as in any batch.
fn one_by_one<T: Send>(
    texts: &[Tokens],
    run: impl Fn(&Tensor) -> candle_core::Result<T> + Sync,
) -> Result<Vec<T>, BoxError> {
    let run =
        |text: &Tokens| run(&Tensor::from_slice(&text.ids, (1, text.ids.len()), &Device::Cpu)?);
    let mut outputs = Vec::with_capacity(texts.len());
    // A thread that waits for candle's own tasks starts another text, so a wave bounds the memory.
    for wave in texts.chunks(rayon::current_num_threads()) {
        outputs.extend(wave.par_iter().map(run).collect::<Result<Vec<_>, _>>()?);
    }
    Ok(outputs)
}
