//! OpenAI's two APIs, and the servers that imitate them.

mod chat;
mod embed;
mod responses;
mod services;

use cantus_core::{
    Call,
    model::{Deltas, ModelError, ModelErrorKind, Reply, Request},
};
use serde_json::{Value, json};

pub use self::embed::OpenAiEmbedder;
use self::services::{AZURE, COMPATIBLE, OLLAMA, OPENAI, SERVICES};
use crate::{
    ToolChoice,
    client::{ModelClient, WireModel, impl_model},
    files::FileKind,
    json::patch,
    schema::{Dialect, Tool},
    settings::model_setters,
    transport::Provider,
    turn::ProviderTurn,
    workarounds::Need,
};

/// A model behind OpenAI's Chat Completions or Responses, at OpenAI or on a compatible server.
///
/// Needs the feature `openai`.
///
/// ```no_run
/// use cantus_providers::OpenAi;
///
/// let hosted = OpenAi::new("gpt-6-sol").with_reasoning_effort("low");
/// let deepseek = OpenAi::service("deepseek", "deepseek-v4-flash")?;
/// let other = OpenAi::compatible("https://llm.example.com/v1", "qwen3").with_key_from_env("LLM_KEY");
/// # Ok::<(), cantus_core::model::ModelError>(())
/// ```
#[derive(Clone, Debug)]
pub struct OpenAi {
    client: ModelClient,
    uses_responses: bool,
    strict: bool,
    text_calls: bool,
    max_tokens_field: String,
    /// Whether Chat Completions has refused tools for a model that reasons.
    no_reasoning_beside_tools: Need,
}

impl OpenAi {
    /// A model at OpenAI, with the key in `OPENAI_API_KEY`. `OPENAI_BASE_URL` overrides the server.
    pub fn new(model: impl Into<String>) -> Self {
        Self::at(&OPENAI, model.into(), "max_completion_tokens")
    }

    /// A deployment at `AZURE_OPENAI_ENDPOINT`, with the key in `AZURE_OPENAI_API_KEY`.
    ///
    /// A bare endpoint means Azure's v1 API. For a dated one, give the base URL in full:
    /// `https://NAME.openai.azure.com/openai/deployments/DEPLOYMENT?api-version=2024-10-21`.
    pub fn azure(deployment: impl Into<String>) -> Self {
        Self::at(&AZURE, deployment.into(), "max_completion_tokens")
    }

    /// A model that Ollama serves at `OLLAMA_HOST`, or on this machine.
    pub fn ollama(model: impl Into<String>) -> Self {
        Self::at(&OLLAMA, model.into(), "max_tokens")
    }

    /// A model of the service `name`: `deepseek`, `groq`, `lmstudio`, `mistral`, `openrouter`, `vllm`
    /// or `xai`. Each has its own variables, such as `GROQ_API_KEY` and `GROQ_BASE_URL`.
    ///
    /// # Errors
    /// If no service has that name.
    pub fn service(name: &str, model: impl Into<String>) -> Result<Self, ModelError> {
        let Some(service) = SERVICES.iter().find(|it| it.name.eq_ignore_ascii_case(name)) else {
            let names = SERVICES.each_ref().map(|service| service.name).join(", ");
            let message = format!("{name:?} is not one of the services {names}");
            return Err(ModelError::new(ModelErrorKind::InvalidRequest, message));
        };
        Ok(Self::at(service, model.into(), "max_tokens"))
    }

    /// A model on any compatible server. It gets no key but one that is set here.
    pub fn compatible(base_url: impl Into<String>, model: impl Into<String>) -> Self {
        Self::at(&COMPATIBLE, model.into(), "max_tokens").with_base_url(base_url)
    }

    fn at(provider: &'static Provider, model: String, max_tokens_field: &str) -> Self {
        Self {
            client: ModelClient::new(provider, model),
            uses_responses: false,
            strict: false,
            text_calls: false,
            max_tokens_field: max_tokens_field.into(),
            no_reasoning_beside_tools: Need::default(),
        }
    }

    /// Uses Responses in place of Chat Completions. Only Responses carries OpenAI's reasoning
    /// from one turn to the next. The server is asked to store nothing. Without this, Responses is
    /// used once OpenAI or Azure says that the model needs it.
    #[must_use]
    pub fn with_responses_api(self) -> Self {
        Self { uses_responses: true, ..self }
    }

    /// Has the server enforce the schemas of skills. Those with maps, tuples or values of any type
    /// are still sent as they are.
    #[must_use]
    pub fn with_strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Names the field of Chat Completions that holds the output limit. It is
    /// `max_completion_tokens` for OpenAI and Azure, and `max_tokens` for the rest.
    #[must_use]
    pub fn with_max_tokens_field(self, name: impl Into<String>) -> Self {
        Self { max_tokens_field: name.into(), ..self }
    }

    /// If a Chat Completions reply consists only of calls written as text, runs them as calls. This
    /// is for local servers that fail to parse their model's calls.
    #[must_use]
    pub fn with_text_calls(self, text_calls: bool) -> Self {
        Self { text_calls, ..self }
    }

    model_setters!();

    /// A program that sets fields of its own wrote them for Chat Completions, so it stays there.
    fn speaks_responses(&self) -> bool {
        self.uses_responses
            || (self.no_reasoning_beside_tools.is_known()
                && self.client.settings.patches.is_empty()
                && self.client.endpoint.is_reference_server())
    }

    async fn ask(&self, request: &Request, deltas: &Deltas) -> Result<Reply, ModelError> {
        if self.speaks_responses() {
            responses::reply(self, &self.client.turn("responses.1", request, deltas)?).await
        } else {
            chat::reply(self, &self.client.turn("chat.1", request, deltas)?).await
        }
    }
}

impl WireModel for OpenAi {
    fn client(&self) -> &ModelClient {
        &self.client
    }

    fn file_kinds(&self) -> &'static [FileKind] {
        match self.speaks_responses() {
            true => responses::FILE_KINDS,
            false => self.client.endpoint.provider.file_kinds,
        }
    }

    async fn take_turn(&self, request: &Request, deltas: &Deltas) -> Result<Reply, ModelError> {
        let was_mended = self.uses_responses || self.no_reasoning_beside_tools.is_known();
        match self.ask(request, deltas).await {
            Err(error) if !was_mended && asks_for_responses(&error) => {
                self.no_reasoning_beside_tools.learn();
                if !self.speaks_responses() {
                    let advice = "turning reasoning off beside skills: see `with_responses_api`";
                    tracing::warn!(model = self.client.model, %error, "{advice}");
                }
                self.ask(request, deltas).await
            }
            result => result,
        }
    }
}

fn asks_for_responses(error: &ModelError) -> bool {
    error.kind() == ModelErrorKind::InvalidRequest && error.message().contains("v1/responses")
}

impl_model!(OpenAi);

/// A tool's name, description and `strict` flag, with its schema under the key `schema_key`.
fn declaration(tool: &Tool, schema_key: &str, strict: bool) -> Value {
    let strict = tool.strict(Dialect::OpenAi, strict);
    let mut declaration = json!({ "name": tool.name, "description": tool.description });
    patch(&mut declaration, json!({ "strict": strict.is_some().then_some(true) }));
    declaration[schema_key] = strict.unwrap_or_else(|| tool.schema.clone());
    declaration
}

/// The two APIs differ only in how they name one function.
fn tool_choice(turn: &ProviderTurn<'_>, named: fn(&str) -> Value) -> Option<Value> {
    turn.choice.as_ref().map(|choice| match choice {
        ToolChoice::Auto => "auto".into(),
        ToolChoice::None => "none".into(),
        ToolChoice::Required => "required".into(),
        ToolChoice::Named(name) => named(name),
    })
}

/// Whether a call was cut off, which some servers, such as vLLM, do not report.
fn is_truncated(call: &Call, turn: &ProviderTurn<'_>, output_tokens: Option<u64>) -> bool {
    let parsed = serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments);
    let at_limit = |(spent, limit): (u64, usize)| spent >= limit as u64;
    parsed.is_err_and(|error| error.is_eof())
        || output_tokens.zip(turn.max_tokens).is_some_and(at_limit)
}
