//! Anthropic's Messages.

mod reply;
mod request;

use cantus_core::model::{Deltas, ModelError, Reply, Request};
use serde_json::json;

use crate::{
    client::{ModelClient, WireModel, impl_model},
    files::{Delivery::Either, PDF},
    json::patch,
    settings::model_setters,
    transport::{Provider, path_segment},
};

const PROVIDER: Provider = Provider {
    name: "anthropic",
    base_url: Some("https://api.anthropic.com"),
    base_url_variable: Some("ANTHROPIC_BASE_URL"),
    complete_url: |url| {
        let root = url.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
        url.set_path(&format!("{root}/v1"));
    },
    domains: &[".anthropic.com"],
    is_reference: true,
    key_variables: &["ANTHROPIC_API_KEY"],
    key_header: Some("x-api-key"),
    // The newer version, 2026-10-21, refuses `temperature` on every model, and not every gateway
    // knows it.
    headers: &[("anthropic-version", "2023-06-01")],
    file_kinds: &[("image/", Either), (PDF, Either)],
    price_list: Some("anthropic"),
    ..Provider::BLANK
};

/// Who serves the model. Each has its own route, and wants the version in its own place.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Platform {
    Anthropic,
    Bedrock,
    Vertex,
}

/// The key of the opaque part that marks a turn which the server paused.
const PAUSED: &str = "paused";

/// A model behind Anthropic's Messages, at Anthropic or on a compatible server.
///
/// Needs the feature `anthropic`.
///
/// ```no_run
/// use cantus_providers::Anthropic;
/// use serde_json::json;
///
/// let model = Anthropic::new("claude-opus-5-5")
///     .with_max_tokens(16_000)
///     .with_body_field("thinking", json!({ "type": "adaptive" }));
/// ```
#[derive(Clone, Debug)]
pub struct Anthropic {
    client: ModelClient,
    platform: Platform,
    strict: bool,
    caching: bool,
}

impl Anthropic {
    /// A model at Anthropic, with the key in `ANTHROPIC_API_KEY`. `ANTHROPIC_BASE_URL` overrides
    /// the server. The API needs an output limit. Unless it is set, that is 32,000 tokens for
    /// Claude 4 and later, and 8,192 for other models.
    pub fn new(model: impl Into<String>) -> Self {
        Self::at(Platform::Anthropic, ModelClient::new(&PROVIDER, model.into()))
    }

    /// Claude on Amazon Bedrock in `AWS_REGION`, by the id or ARN of a model or an inference profile.
    /// It uses the key in `AWS_BEARER_TOKEN_BEDROCK`, or else the AWS SDK's usual credentials.
    ///
    /// Needs the feature `bedrock`.
    #[cfg(feature = "bedrock")]
    pub fn bedrock(model: impl Into<String>) -> Self {
        Self::at(Platform::Bedrock, crate::bedrock::client(model.into()))
    }

    /// Claude on Vertex AI, in `GOOGLE_CLOUD_PROJECT` and `GOOGLE_CLOUD_LOCATION` (`global` by
    /// default), with Application Default Credentials.
    ///
    /// Needs the feature `vertex`.
    #[cfg(feature = "vertex")]
    pub fn vertex(model: impl Into<String>) -> Self {
        Self::at(Platform::Vertex, crate::vertex::client(&crate::vertex::CLAUDE, model.into()))
    }

    /// Has the server enforce the schemas of skills. Recursive ones, and those with maps, tuples
    /// or values of any type, are still sent as they are.
    #[must_use]
    pub fn with_strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Sets whether the server caches the skills, the system prompt and the history. It does by
    /// default.
    #[must_use]
    pub fn with_prompt_caching(self, caching: bool) -> Self {
        Self { caching, ..self }
    }

    model_setters!();

    fn at(platform: Platform, client: ModelClient) -> Self {
        Self { client, platform, strict: false, caching: true }
    }
}

impl WireModel for Anthropic {
    fn client(&self) -> &ModelClient {
        &self.client
    }

    async fn take_turn(&self, request: &Request, deltas: &Deltas) -> Result<Reply, ModelError> {
        let turn = self.client.turn("messages.1", request, deltas)?;
        let (model, mut body) = (path_segment(turn.model), request::body(self, &turn));
        let path = match self.platform {
            Platform::Anthropic => "messages".to_owned(),
            Platform::Bedrock => {
                let version = "bedrock-2023-05-31";
                patch(
                    &mut body,
                    json!({ "anthropic_version": version, "model": null, "stream": null }),
                );
                let method = if turn.streams() { "invoke-with-response-stream" } else { "invoke" };
                format!("model/{model}/{method}")
            }
            Platform::Vertex => {
                patch(
                    &mut body,
                    json!({ "anthropic_version": "vertex-2023-10-16", "model": null }),
                );
                let method = if turn.streams() { "streamRawPredict" } else { "rawPredict" };
                format!("publishers/anthropic/models/{model}:{method}")
            }
        };
        turn.send(&path, body, || reply::MessageParser::new(&turn)).await
    }
}

impl_model!(Anthropic);
