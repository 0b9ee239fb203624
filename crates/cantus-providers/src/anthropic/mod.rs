//! Anthropic's Messages.

mod reply;
mod request;

use cantus_core::model::{Deltas, ModelError, Reply, Request};

use crate::{
    client::{ModelClient, impl_model},
    settings::model_setters,
    transport::Provider,
};

const PROVIDER: Provider = Provider {
    name: "anthropic",
    base_url: Some("https://api.anthropic.com"),
    base_url_variable: Some("ANTHROPIC_BASE_URL"),
    bare_host_port: None,
    complete_url: |url| {
        let root = url.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
        url.set_path(&format!("{root}/v1"));
    },
    domains: &[".anthropic.com"],
    key_variables: &["ANTHROPIC_API_KEY"],
    key_header: Some("x-api-key"),
    // The newer version, 2026-10-21, refuses `temperature` on every model, and not every gateway
    // knows it.
    headers: &[("anthropic-version", "2023-06-01")],
};

/// The key of the opaque part that marks a turn which the server paused.
const PAUSED: &str = "paused";

/// A model behind Anthropic's Messages, at Anthropic or on a compatible server.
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
    strict: bool,
    caching: bool,
}

impl Anthropic {
    /// A model at Anthropic, with the key in `ANTHROPIC_API_KEY`. `ANTHROPIC_BASE_URL` overrides
    /// the server. The API needs an output limit, which is 8192 tokens unless it is set.
    pub fn new(model: impl Into<String>) -> Self {
        Self { client: ModelClient::new(&PROVIDER, model.into()), strict: false, caching: true }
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

    async fn take_turn(&self, request: Request, deltas: Deltas) -> Result<Reply, ModelError> {
        let turn = self.client.turn("messages.1", &request, deltas)?;
        turn.send("messages", request::body(self, &turn), || reply::MessageParser::new(&turn)).await
    }
}

impl_model!(Anthropic);
