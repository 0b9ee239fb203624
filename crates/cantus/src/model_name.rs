use cantus_core::model::{Model, ModelError, ModelErrorKind};

/// Each provider, and the feature that brings it.
const PROVIDERS: [(&str, &str); 16] = [
    ("anthropic", "anthropic"),
    ("azure", "openai"),
    ("bedrock", "bedrock"),
    ("deepseek", "openai"),
    ("gemini", "gemini"),
    ("groq", "openai"),
    ("lmstudio", "openai"),
    ("local", "local"),
    ("mistral", "openai"),
    ("ollama", "openai"),
    ("openai", "openai"),
    ("openai-responses", "openai"),
    ("openrouter", "openai"),
    ("vertex", "vertex"),
    ("vllm", "openai"),
    ("xai", "openai"),
];

/// Picks a model by one string, `PROVIDER:MODEL`, as a command line or a settings file gives it.
///
/// | Name | Model | Feature |
/// | --- | --- | --- |
/// | `openai:NAME` | OpenAI, or a compatible server | `openai` |
/// | `openai-responses:NAME` | Responses | `openai` |
/// | `azure:DEPLOYMENT` | Azure OpenAI | `openai` |
/// | `ollama:NAME` | Ollama | `openai` |
/// | `deepseek:`, `groq:`, `lmstudio:`, `mistral:`, `openrouter:`, `vllm:`, `xai:` | That service | `openai` |
/// | `anthropic:NAME` | Messages | `anthropic` |
/// | `gemini:NAME` | Gemini | `gemini` |
/// | `bedrock:ID` | Claude on Amazon Bedrock | `bedrock` |
/// | `vertex:NAME` | Claude or Gemini on Vertex AI | `vertex` |
/// | `local:ID` | A folder, a file or a Hugging Face id, run in this process | `local` |
/// | `local:recommended` | `LocalModel::recommended()` | `local` |
///
/// `base_url` replaces the provider's own server. No request is sent yet.
///
/// # Errors
/// If the provider is unknown or its feature is off, its key is missing, or `base_url` is bad.
pub fn from_name(name: &str, base_url: Option<&str>) -> Result<Box<dyn Model>, ModelError> {
    #[cfg(any(feature = "anthropic", feature = "gemini", feature = "openai"))]
    macro_rules! hosted {
        ($model:expr) => {{
            let model = base_url.into_iter().fold($model, |model, url| model.with_base_url(url));
            model.check().map(|()| Box::new(model) as Box<dyn Model>)
        }};
    }
    let invalid = |message: String| Err(ModelError::new(ModelErrorKind::InvalidRequest, message));
    let (provider, model) = name.split_once(':').unwrap_or_default();
    let (provider, model) = (provider.trim().to_lowercase(), model.trim());
    let known = PROVIDERS.iter().find(|(known, _)| *known == provider && !model.is_empty());
    let Some((provider, feature)) = known else {
        let providers = PROVIDERS.map(|(provider, _)| provider).join(", ");
        return invalid(format!("{name:?} is not PROVIDER:MODEL with one of {providers}"));
    };
    match *provider {
        #[cfg(feature = "openai")]
        "openai" => hosted!(crate::model::OpenAi::new(model)),
        #[cfg(feature = "openai")]
        "openai-responses" => hosted!(crate::model::OpenAi::new(model).with_responses_api()),
        #[cfg(feature = "openai")]
        "azure" => hosted!(crate::model::OpenAi::azure(model)),
        #[cfg(feature = "openai")]
        "ollama" => hosted!(crate::model::OpenAi::ollama(model)),
        #[cfg(feature = "anthropic")]
        "anthropic" => hosted!(crate::model::Anthropic::new(model)),
        #[cfg(feature = "gemini")]
        "gemini" => hosted!(crate::model::Gemini::new(model)),
        #[cfg(feature = "openai")]
        service if *feature == "openai" => hosted!(crate::model::OpenAi::service(service, model)?),
        #[cfg(feature = "bedrock")]
        "bedrock" => hosted!(crate::model::Anthropic::bedrock(model)),
        #[cfg(feature = "vertex")]
        "vertex" if model.starts_with("claude") => hosted!(crate::model::Anthropic::vertex(model)),
        #[cfg(feature = "vertex")]
        "vertex" => hosted!(crate::model::Gemini::vertex(model)),
        "local" if base_url.is_some() => invalid("a `local:` model takes no base URL".into()),
        #[cfg(feature = "local")]
        "local" if model.eq_ignore_ascii_case("recommended") => {
            Ok(Box::new(crate::model::LocalModel::recommended()))
        }
        #[cfg(feature = "local")]
        "local" => {
            let path = std::path::Path::new(model);
            let is_path = path.has_root() || model.starts_with('.') || path.exists();
            Ok(Box::new(match is_path {
                true => crate::model::LocalModel::from_path(path),
                false => crate::model::LocalModel::from_hub(model),
            }))
        }
        _ => {
            let message = format!("`{provider}:` models need cantus's `{feature}` feature");
            Err(ModelError::new(ModelErrorKind::Unsupported, message))
        }
    }
}
