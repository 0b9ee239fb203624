//! The environment variables that Hugging Face's clients share.

use std::{env, fs, path::PathBuf};

pub(crate) struct HubSettings {
    pub(crate) endpoint: String,
    pub(crate) token: Option<String>,
    pub(crate) cache: PathBuf,
    pub(crate) offline: bool,
}

impl HubSettings {
    pub(crate) fn from_env() -> Self {
        let endpoint = text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let token_path = path("HF_TOKEN_PATH").unwrap_or_else(|| home().join("token"));
        let saved_token = || fs::read_to_string(token_path).ok().and_then(trimmed);
        Self {
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            token: text("HF_TOKEN").or_else(saved_token),
            cache: path("HF_HUB_CACHE").unwrap_or_else(|| home().join("hub")),
            offline: flag("HF_HUB_OFFLINE"),
        }
    }
}

pub(crate) fn home() -> PathBuf {
    path("HF_HOME").unwrap_or_else(|| {
        let user_cache = || env::home_dir().unwrap_or_default().join(".cache");
        path("XDG_CACHE_HOME").unwrap_or_else(user_cache).join("huggingface")
    })
}

pub(crate) fn path(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
    // A `.env` file or a container's settings leave the tilde as it is.
    Some(path.strip_prefix("~").ok().and_then(|p| Some(env::home_dir()?.join(p))).unwrap_or(path))
}

pub(crate) fn flag(name: &str) -> bool {
    text(name).is_some_and(|value| matches!(&*value.to_lowercase(), "1" | "on" | "yes" | "true"))
}

fn text(name: &str) -> Option<String> {
    env::var(name).ok().and_then(trimmed)
}

fn trimmed(value: String) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}
