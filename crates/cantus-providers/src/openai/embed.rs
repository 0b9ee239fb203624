use std::error::Error;

use cantus_core::{
    BoxFuture,
    memory::{Embed, Purpose},
    model::{ModelError, ModelErrorKind},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{AZURE, COMPATIBLE, OLLAMA, OPENAI};
use crate::{
    json::patch,
    settings::endpoint_setters,
    transport::{AttemptError, Endpoint, Provider, ResponseParser},
};

/// Embeds texts through `/embeddings`, at OpenAI or on a compatible server. Its constructors find
/// servers and keys as those of [`OpenAi`](crate::OpenAi) do, and its errors are [`ModelError`]s.
///
/// Needs the feature `openai`.
#[derive(Clone, Debug)]
pub struct OpenAiEmbedder {
    endpoint: Endpoint,
    model: String,
    name: String,
    dimensions: Option<usize>,
    batch_size: usize,
    query_prefix: String,
    passage_prefix: String,
}

impl OpenAiEmbedder {
    /// A model at OpenAI, such as `text-embedding-3-small`.
    pub fn new(model: impl Into<String>) -> Self {
        Self::at(&OPENAI, model.into())
    }

    /// A deployment at Azure OpenAI.
    pub fn azure(deployment: impl Into<String>) -> Self {
        Self::at(&AZURE, deployment.into())
    }

    /// A model that Ollama serves.
    pub fn ollama(model: impl Into<String>) -> Self {
        Self::at(&OLLAMA, model.into())
    }

    /// A model on any compatible server.
    pub fn compatible(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self::at(&COMPATIBLE, model.into()).with_base_url(base_url)
    }

    fn at(provider: &'static Provider, model: String) -> Self {
        Self {
            endpoint: Endpoint::new(provider),
            name: format!("{}:{model}", provider.name),
            model,
            dimensions: None,
            batch_size: 32,
            query_prefix: String::new(),
            passage_prefix: String::new(),
        }
    }

    /// Asks for shorter vectors, from models that can give them.
    #[must_use]
    pub fn with_dimensions(self, dimensions: usize) -> Self {
        Self { dimensions: Some(dimensions), ..self }
    }

    /// Sets how many texts go in one request. The default is 32.
    #[must_use]
    pub fn with_batch_size(self, texts: usize) -> Self {
        Self { batch_size: texts.max(1), ..self }
    }

    /// Starts each query and each passage as the model was trained, such as e5's `query: ` and
    /// `passage: `.
    #[must_use]
    pub fn with_prefixes(self, query: impl Into<String>, passage: impl Into<String>) -> Self {
        Self { query_prefix: query.into(), passage_prefix: passage.into(), ..self }
    }

    endpoint_setters!(endpoint);

    async fn embed_batch(
        &self,
        texts: &[String],
        prefix: &str,
    ) -> Result<Vec<Vec<f32>>, ModelError> {
        // OpenAI refuses an empty string.
        let input = texts.iter().map(|text| if text.is_empty() { " " } else { text });
        let input: Vec<_> = input.map(|text| format!("{prefix}{text}")).collect();
        let mut body = json!({ "model": self.model, "input": input, "encoding_format": "float" });
        patch(&mut body, json!({ "dimensions": self.dimensions }));
        let parser = || Vectors { wanted: texts.len(), data: None };
        self.endpoint.post("embeddings", body, parser, || true).await
    }
}

impl Embed for OpenAiEmbedder {
    fn name(&self) -> &str {
        &self.name
    }

    fn batch_size(&self) -> usize {
        self.batch_size
    }

    fn embed(
        &self,
        texts: Vec<String>,
        purpose: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn Error + Send + Sync>>> {
        let prefix =
            if purpose == Purpose::Query { &self.query_prefix } else { &self.passage_prefix };
        Box::pin(async move {
            let mut vectors = Vec::with_capacity(texts.len());
            for batch in texts.chunks(self.batch_size) {
                vectors.extend(self.embed_batch(batch, prefix).await?);
            }
            let length = self.dimensions.or(vectors.first().map(Vec::len));
            let is_sound = |vector: &Vec<f32>| {
                Some(vector.len()) == length && vector.iter().all(|number| number.is_finite())
            };
            if length == Some(0) || !vectors.iter().all(is_sound) {
                let length = length.unwrap_or_default();
                let message = format!("the vectors are not all {length} finite numbers long");
                return Err(ModelError::new(ModelErrorKind::InvalidReply, message).into());
            }
            Ok(vectors)
        })
    }
}

struct Vectors {
    wanted: usize,
    data: Option<Vec<Embedding>>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl ResponseParser for Vectors {
    type Output = Vec<Vec<f32>>;

    fn parse_body(&mut self, body: Value) -> Result<(), AttemptError> {
        self.data = Vec::deserialize(&body["data"]).ok();
        Ok(())
    }

    fn parse_event(&mut self, event: Value) -> Result<(), AttemptError> {
        self.parse_body(event)
    }

    fn finish(self) -> Result<Option<Self::Output>, AttemptError> {
        let Some(mut data) = self.data else { return Ok(None) };
        if data.len() != self.wanted {
            let message = format!("{} vectors came for {} texts", data.len(), self.wanted);
            return Err(AttemptError::new(ModelErrorKind::InvalidReply, message));
        }
        data.sort_by_key(|item| item.index);
        Ok(Some(data.into_iter().map(|item| item.embedding).collect()))
    }
}
