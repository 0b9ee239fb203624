//! The servers that speak OpenAI's format and are known by name.

use reqwest::Url;

use crate::{
    files::{
        Delivery::{Bytes, Either},
        FileKind, PDF,
    },
    transport::Provider,
};

const IMAGES: FileKind = ("image/", Either);
const MP3: [FileKind; 2] = [("audio/mpeg", Bytes), ("audio/mp3", Bytes)];
const WAV: [FileKind; 2] = [("audio/wav", Bytes), ("audio/x-wav", Bytes)];

pub(super) const COMPATIBLE: Provider = Provider {
    name: "openai",
    complete_url: |url| default_path(url, "/v1"),
    file_kinds: &[IMAGES, (PDF, Bytes), MP3[0], MP3[1], WAV[0], WAV[1]],
    ..Provider::BLANK
};

pub(super) const OPENAI: Provider = Provider {
    base_url: Some("https://api.openai.com/v1"),
    base_url_variable: Some("OPENAI_BASE_URL"),
    domains: &[".openai.com"],
    is_reference: true,
    key_variables: &["OPENAI_API_KEY"],
    price_list: Some("openai"),
    ..COMPATIBLE
};

pub(super) const AZURE: Provider = Provider {
    name: "azure",
    base_url_variable: Some("AZURE_OPENAI_ENDPOINT"),
    complete_url: |url| default_path(url, "/openai/v1"),
    domains: &[".azure.com", ".azure.cn", ".azure.us"],
    is_reference: true,
    key_variables: &["AZURE_OPENAI_API_KEY"],
    key_header: Some("api-key"),
    price_list: Some("azure"),
    ..COMPATIBLE
};

pub(super) const OLLAMA: Provider = Provider {
    name: "ollama",
    base_url: Some("http://127.0.0.1:11434"),
    base_url_variable: Some("OLLAMA_HOST"),
    bare_host_port: Some(11434),
    key_variables: &["OLLAMA_API_KEY"],
    file_kinds: &[("image/", Bytes)],
    ..COMPATIBLE
};

pub(super) static SERVICES: [Provider; 7] = [
    Provider {
        name: "deepseek",
        base_url: Some("https://api.deepseek.com/v1"),
        base_url_variable: Some("DEEPSEEK_BASE_URL"),
        domains: &[".deepseek.com"],
        key_variables: &["DEEPSEEK_API_KEY"],
        file_kinds: &[IMAGES],
        price_list: Some("deepseek"),
        ..COMPATIBLE
    },
    Provider {
        name: "groq",
        base_url: Some("https://api.groq.com/openai/v1"),
        base_url_variable: Some("GROQ_BASE_URL"),
        complete_url: |url| default_path(url, "/openai/v1"),
        domains: &[".groq.com"],
        key_variables: &["GROQ_API_KEY"],
        file_kinds: &[IMAGES],
        price_list: Some("groq"),
        ..COMPATIBLE
    },
    Provider {
        name: "lmstudio",
        base_url: Some("http://127.0.0.1:1234/v1"),
        base_url_variable: Some("LMSTUDIO_BASE_URL"),
        key_variables: &["LMSTUDIO_API_KEY"],
        file_kinds: &[("image/", Bytes)],
        ..COMPATIBLE
    },
    Provider {
        name: "mistral",
        base_url: Some("https://api.mistral.ai/v1"),
        base_url_variable: Some("MISTRAL_BASE_URL"),
        domains: &[".mistral.ai"],
        key_variables: &["MISTRAL_API_KEY"],
        file_kinds: &[IMAGES, (PDF, Either), MP3[0], MP3[1], WAV[0], WAV[1]],
        price_list: Some("mistral"),
        ..COMPATIBLE
    },
    Provider {
        name: "openrouter",
        base_url: Some("https://openrouter.ai/api/v1"),
        base_url_variable: Some("OPENROUTER_BASE_URL"),
        complete_url: |url| default_path(url, "/api/v1"),
        domains: &["openrouter.ai"],
        key_variables: &["OPENROUTER_API_KEY"],
        file_kinds: &[IMAGES, (PDF, Either), ("audio/", Bytes)],
        price_list: Some("openrouter"),
        reports_cost: true,
        ..COMPATIBLE
    },
    Provider {
        name: "vllm",
        base_url: Some("http://127.0.0.1:8000/v1"),
        base_url_variable: Some("VLLM_BASE_URL"),
        key_variables: &["VLLM_API_KEY"],
        file_kinds: &[IMAGES, ("audio/", Bytes)],
        ..COMPATIBLE
    },
    Provider {
        name: "xai",
        base_url: Some("https://api.x.ai/v1"),
        base_url_variable: Some("XAI_BASE_URL"),
        domains: &[".x.ai"],
        key_variables: &["XAI_API_KEY"],
        file_kinds: &[IMAGES],
        price_list: Some("x-ai"),
        reports_cost: true,
        ..COMPATIBLE
    },
];

fn default_path(url: &mut Url, path: &str) {
    if url.path() == "/" {
        url.set_path(path);
    }
}
