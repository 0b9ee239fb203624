//! OpenAI's two APIs, and the servers that imitate them.

mod chat;
mod embed;
mod responses;
mod workarounds;

use cantus_core::{
    Call, Image,
    model::{Deltas, ModelError, Reply, Request},
};
use reqwest::Url;
use serde_json::{Value, json};

pub use self::embed::OpenAiEmbedder;
use self::workarounds::Workarounds;
use crate::{
    ToolChoice,
    client::{ModelClient, ProviderTurn, impl_model},
    json::patch,
    schema::{Dialect, Tool},
    settings::model_setters,
    transport::Provider,
};

const COMPATIBLE: Provider = Provider {
    name: "openai",
    base_url: None,
    base_url_variable: None,
    bare_host_port: None,
    complete_url: |url| default_path(url, "/v1"),
    domains: &[],
    key_variables: &[],
    key_header: None,
    headers: &[],
};

const OPENAI: Provider = Provider {
    base_url: Some("https://api.openai.com/v1"),
    base_url_variable: Some("OPENAI_BASE_URL"),
    domains: &[".openai.com"],
    key_variables: &["OPENAI_API_KEY"],
    ..COMPATIBLE
};

const AZURE: Provider = Provider {
    name: "azure",
    base_url_variable: Some("AZURE_OPENAI_ENDPOINT"),
    complete_url: |url| default_path(url, "/openai/v1"),
    domains: &[".azure.com", ".azure.cn", ".azure.us"],
    key_variables: &["AZURE_OPENAI_API_KEY"],
    key_header: Some("api-key"),
    ..COMPATIBLE
};

const OLLAMA: Provider = Provider {
    name: "ollama",
    base_url: Some("http://127.0.0.1:11434"),
    base_url_variable: Some("OLLAMA_HOST"),
    bare_host_port: Some(11434),
    key_variables: &["OLLAMA_API_KEY"],
    ..COMPATIBLE
};

fn default_path(url: &mut Url, path: &str) {
    if url.path() == "/" {
        url.set_path(path);
    }
}

/// A model behind OpenAI's Chat Completions or Responses, at OpenAI or on a compatible server.
///
/// ```no_run
/// use cantus_providers::OpenAi;
///
/// let hosted = OpenAi::new("gpt-5").with_responses_api().with_reasoning_effort("low");
/// let deepseek = OpenAi::compatible("https://api.deepseek.com", "deepseek-chat")
///     .with_key_from_env("DEEPSEEK_API_KEY");
/// ```
#[derive(Clone, Debug)]
pub struct OpenAi {
    client: ModelClient,
    uses_responses: bool,
    strict: bool,
    text_calls: bool,
    max_tokens_field: String,
    workarounds: Workarounds,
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
            workarounds: Workarounds::default(),
        }
    }

    /// Uses Responses in place of Chat Completions. Only Responses carries OpenAI's reasoning
    /// from one turn to the next. The server is asked to store nothing.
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

    async fn take_turn(&self, request: Request, deltas: Deltas) -> Result<Reply, ModelError> {
        if self.uses_responses {
            responses::reply(self, &self.client.turn("responses.1", &request, deltas)?).await
        } else {
            chat::reply(self, &self.client.turn("chat.1", &request, deltas)?).await
        }
    }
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

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.base64)
}

/// Whether a call was cut off, which some servers, such as vLLM, do not report.
fn is_truncated(call: &Call, turn: &ProviderTurn<'_>, output_tokens: Option<u64>) -> bool {
    let parsed = serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments);
    let at_limit = |(spent, limit): (u64, usize)| spent >= limit as u64;
    parsed.is_err_and(|error| error.is_eof())
        || output_tokens.zip(turn.max_tokens).is_some_and(at_limit)
}
