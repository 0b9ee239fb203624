use std::path::PathBuf;

use cantus_core::memory::Hit;
use cantus_hub::Source;
use tokenizers::{Tokenizer, TruncationParams};

use super::{
    LazyModel,
    family::{Classify, Config},
    files,
    pooling::Tokens,
};
use crate::{BoxError, Result};

/// The weight of the logit, which is added to the retrieval score. That score still counts because
/// it reflects the neighbouring entries and the whole of a long one.
const WEIGHT: f32 = 0.1;
/// Far more bytes than the model reads of a text. The rest is not worth tokenizing.
const MAX_BYTES: usize = 16 << 10;

/// A BERT or XLM-RoBERTa cross-encoder, which reads a query and a hit together to judge the hit.
///
/// Making one costs nothing: the model is downloaded and loaded when it is first used. Clones
/// share it.
///
/// Needs the feature `embedding`.
#[derive(Clone, Debug)]
pub struct Reranker {
    model: LazyModel<CrossEncoder>,
    candidates: usize,
}

impl Reranker {
    /// `ms-marco-MiniLM-L6-v2` (90 MB), for English.
    pub fn english() -> Self {
        Self::from_hub("cross-encoder/ms-marco-MiniLM-L6-v2")
    }

    /// A model on the Hugging Face hub.
    pub fn from_hub(id: impl Into<String>) -> Self {
        Self::new(LazyModel::from_hub(id.into(), CrossEncoder::load))
    }

    /// A model in a folder, which has `config.json`, `tokenizer.json` and `model.safetensors`.
    pub fn from_dir(path: impl Into<PathBuf>) -> Self {
        Self::new(LazyModel::from_dir(path.into(), CrossEncoder::load))
    }

    fn new(model: LazyModel<CrossEncoder>) -> Self {
        Self { model, candidates: 40 }
    }

    /// Sets how many hits it reads, where the query's limit is lower. The default is 40.
    #[must_use]
    pub fn with_candidates(self, candidates: usize) -> Self {
        Self { candidates, ..self }
    }

    pub(crate) fn candidates(&self) -> usize {
        self.candidates
    }

    pub(crate) async fn rerank(
        &self,
        query: String,
        hits: Vec<Hit>,
        limit: usize,
    ) -> Result<Vec<Hit>> {
        let reranked = self.model.with(move |model| {
            let logits = model.logits(&query, &hits)?;
            let rescore = |(hit, logit): (Hit, f32)| {
                let score = hit.score() + WEIGHT * logit;
                Hit::new(hit.into_entry(), score)
            };
            let mut hits: Vec<Hit> = hits.into_iter().zip(logits).map(rescore).collect();
            hits.sort_by(|a, b| b.score().total_cmp(&a.score()));
            hits.truncate(limit);
            Ok(hits)
        });
        reranked.await
    }
}

struct CrossEncoder {
    classify: Classify,
    tokenizer: Tokenizer,
}

impl CrossEncoder {
    fn load(source: &Source) -> Result<Self, BoxError> {
        let (config, mut tokenizer) = (Config::read(source)?, files::tokenizer(source)?);
        let cut = TruncationParams { max_length: config.max_tokens, ..Default::default() };
        tokenizer.with_truncation(Some(cut))?;
        Ok(Self { classify: config.classifier(source)?, tokenizer })
    }

    fn logits(&self, query: &str, hits: &[Hit]) -> Result<Vec<f32>, BoxError> {
        let pair = |hit: &Hit| -> Result<Tokens, BoxError> {
            let [query, text] = [query, hit.text()].map(|s| &s[..s.floor_char_boundary(MAX_BYTES)]);
            let pair = self.tokenizer.encode_fast((query, text), true)?;
            let second = pair.get_type_ids().partition_point(|&kind| kind == 0);
            Ok(Tokens { ids: pair.get_ids().to_vec(), second })
        };
        (self.classify)(&hits.iter().map(pair).collect::<Result<Vec<_>, _>>()?)
    }
}
