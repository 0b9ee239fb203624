use std::{collections::HashMap, path::PathBuf};

use cantus_core::{
    BoxFuture,
    memory::{Embed, Purpose},
};
use cantus_hub::Source;
use rayon::prelude::*;
use serde::Deserialize;
use tokenizers::Tokenizer;

use super::{
    LazyModel,
    family::{Config, Encode},
    files,
    pooling::{Pooler, Pooling, Tokens},
};
use crate::{BoxError, vectors::normalise};

/// How many tokens of a chunk the next one repeats.
const OVERLAP: usize = 16;

/// A sentence model that runs on this machine's CPU, and gives unit vectors.
///
/// It may be a BERT, an XLM-RoBERTa, a RoBERTa, a ModernBERT or a DistilBERT. Making one costs
/// nothing: the model is downloaded and loaded when it is first used. Clones share it.
///
/// Needs the feature `embedding`.
#[derive(Clone, Debug)]
pub struct Embedder {
    model: LazyModel<SentenceModel>,
    /// For queries and for passages, where they are not left to the model's files.
    prefixes: Option<[String; 2]>,
}

impl Embedder {
    /// `paraphrase-multilingual-MiniLM-L12-v2` (470 MB), which finds text across languages.
    pub fn multilingual() -> Self {
        Self::from_hub("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    }

    /// `e5-small-v2` (130 MB), which recalls English best.
    pub fn english() -> Self {
        Self::from_hub("intfloat/e5-small-v2")
    }

    /// A model on the Hugging Face hub, such as `sentence-transformers/all-MiniLM-L6-v2`.
    pub fn from_hub(id: impl Into<String>) -> Self {
        Self::new(LazyModel::from_hub(id.into(), SentenceModel::load))
    }

    /// A model in a folder, which has `config.json`, `tokenizer.json` and `model.safetensors`.
    pub fn from_dir(path: impl Into<PathBuf>) -> Self {
        Self::new(LazyModel::from_dir(path.into(), SentenceModel::load))
    }

    fn new(model: LazyModel<SentenceModel>) -> Self {
        Self { model, prefixes: None }
    }

    /// Sets the name that stores record, which is otherwise the id or the folder's full path.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.model.name = name.into();
        self
    }

    /// Sets what goes before each query and each passage, for a model that was trained so.
    #[must_use]
    pub fn with_prefixes(self, query: impl Into<String>, passage: impl Into<String>) -> Self {
        Self { prefixes: Some([query.into(), passage.into()]), ..self }
    }

    /// The e5 family needs prefixes, and its files do not say so.
    fn e5_prefixes(&self) -> Option<[String; 2]> {
        let names = format!("{} {}", self.model.name, self.model.source);
        let is_e5 = ["e5-small", "e5-base", "e5-large"].iter().any(|size| names.contains(size));
        is_e5.then(|| ["query: ", "passage: "].map(String::from))
    }

    async fn encode(
        &self,
        texts: Vec<String>,
        purpose: Purpose,
        long_text: LongText,
    ) -> Result<Vec<Vec<Vec<f32>>>, BoxError> {
        let prefixes = self.prefixes.clone().or_else(|| self.e5_prefixes());
        let encoded = self.model.with(move |model| {
            let [query, passage] = prefixes.as_ref().unwrap_or(&model.prefixes);
            model.encode(&texts, if purpose == Purpose::Query { query } else { passage }, long_text)
        });
        Ok(encoded.await?)
    }
}

impl Embed for Embedder {
    fn name(&self) -> &str {
        &self.model.name
    }

    /// A text that is too long for the model is cut short.
    fn embed(
        &self,
        texts: Vec<String>,
        purpose: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, BoxError>> {
        Box::pin(async move {
            Ok(self
                .encode(texts, purpose, LongText::Truncate)
                .await?
                .into_iter()
                .flatten()
                .collect())
        })
    }

    fn embed_chunks(
        &self,
        texts: Vec<String>,
        purpose: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<Vec<f32>>>, BoxError>> {
        Box::pin(self.encode(texts, purpose, LongText::Chunk))
    }
}

/// What to do with a text that is too long for the model.
#[derive(Clone, Copy)]
enum LongText {
    Truncate,
    Chunk,
}

struct SentenceModel {
    encode: Encode,
    tokenizer: Tokenizer,
    pooling: Pooling,
    /// Whether the prefix counts in the pooling.
    includes_prompt: bool,
    max_tokens: usize,
    lower_case: bool,
    prefixes: [String; 2],
}

impl SentenceModel {
    fn load(source: &Source) -> Result<Self, BoxError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Settings {
            max_seq_length: Option<usize>,
            do_lower_case: bool,
            prompts: HashMap<String, String>,
        }

        let (config, (pooling, includes_prompt)) = (Config::read(source)?, read_pooling(source)?);
        let settings: Settings = files::optional_json(source, "sentence_bert_config.json")?;
        let Settings { prompts, .. } =
            files::optional_json(source, "config_sentence_transformers.json")?;
        let prompt = |names: &[&str]| names.iter().find_map(|&name| prompts.get(name).cloned());
        let tokenizer = files::tokenizer(source)?;
        Ok(Self {
            max_tokens: settings.max_seq_length.unwrap_or(config.max_tokens).min(config.positions),
            lower_case: settings.do_lower_case,
            prefixes: [prompt(&["query"]), prompt(&["document", "passage"])]
                .map(Option::unwrap_or_default),
            encode: config.encoder(source)?,
            tokenizer,
            pooling,
            includes_prompt,
        })
    }

    fn encode(
        &self,
        texts: &[String],
        prefix: &str,
        long_text: LongText,
    ) -> Result<Vec<Vec<Vec<f32>>>, BoxError> {
        // Every chunk goes between the prefix and the closing token.
        let frame = self.tokenizer.encode_fast(prefix.trim_end(), true)?;
        let (close, open) = frame.get_ids().split_last().ok_or("its tokenizer adds no [SEP]")?;
        let room = self.max_tokens.saturating_sub(frame.len());
        if room <= OVERLAP {
            return Err(format!("{} tokens leave no room for a text", self.max_tokens).into());
        }
        let tokenize = |text: &String| -> Result<Vec<Tokens>, BoxError> {
            let text = if self.lower_case { &text.to_lowercase() } else { text };
            // To a tokenizer of bytes, the space that ends a prefix belongs to the next word.
            let text = format!("{}{text}", &prefix[prefix.trim_end().len()..]);
            let encoding = self.tokenizer.encode_fast(text, false)?;
            let framed = |ids| Tokens { ids: [open, ids, &[*close]].concat(), second: usize::MAX };
            Ok(chunks(encoding.get_ids(), room, long_text).into_iter().map(framed).collect())
        };
        let chunks = texts.par_iter().map(tokenize).collect::<Result<Vec<_>, _>>()?;
        let counts: Vec<usize> = chunks.iter().map(Vec::len).collect();
        let chunks: Vec<Tokens> = chunks.into_iter().flatten().collect();

        // sentence-transformers counts the prefix with its last space, and models are trained so.
        let skipped = match self.includes_prompt || prefix.is_empty() {
            true => 0,
            false => self.tokenizer.encode_fast(prefix, true)?.len().saturating_sub(1),
        };
        let mut vectors = (self.encode)(&chunks, Pooler { pooling: self.pooling, skipped })?;
        vectors.iter_mut().for_each(|vector| normalise(vector));
        let mut vectors = vectors.into_iter();
        Ok(counts.into_iter().map(|count| vectors.by_ref().take(count).collect()).collect())
    }
}

fn chunks(ids: &[u32], room: usize, long_text: LongText) -> Vec<&[u32]> {
    let room = room.min(ids.len());
    let last = match long_text {
        LongText::Truncate => 0,
        LongText::Chunk => ids.len() - room,
    };
    // The last chunk ends with the text, since a few words alone would match too much.
    let starts = (0..last).step_by(room.saturating_sub(OVERLAP).max(1)).chain([last]);
    starts.map(|start| &ids[start..start + room]).collect()
}

/// Reads what follows the encoder, and refuses what would give other vectors than the model's own.
/// It also says whether the pooling includes the prompt.
fn read_pooling(source: &Source) -> Result<(Pooling, bool), BoxError> {
    #[derive(Deserialize)]
    struct Module {
        r#type: String,
    }

    for module in files::optional_json::<Vec<Module>>(source, "modules.json")? {
        let kind = module.r#type.rsplit('.').next().unwrap_or_default();
        if !["Transformer", "Pooling", "Normalize"].contains(&kind) {
            return Err(format!("it has a {kind} module, which does not run here").into());
        }
    }
    let config: serde_json::Map<_, _> = files::optional_json(source, "1_Pooling/config.json")?;
    let modes =
        config.iter().filter_map(|(key, value)| match key.strip_prefix("pooling_mode")? {
            "" => value.as_str(),
            flag => (value == true).then(|| flag.trim_start_matches('_')),
        });
    let includes_prompt = config.get("include_prompt").is_none_or(|value| value != false);
    match modes.collect::<Vec<_>>()[..] {
        [] | ["mean" | "mean_tokens"] => Ok((Pooling::Mean, includes_prompt)),
        ["cls" | "cls_token"] => Ok((Pooling::First, includes_prompt)),
        ref other => Err(format!("it pools by {other:?}, and only mean and cls run").into()),
    }
}
