//! What other libraries and publishers have, for tests to compare with.

use std::{fs, path::Path, process::Command};

use cantus_hub::Source;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The command that runs a script of this folder, with `packages` installed.
pub(crate) fn script(name: &str, packages: &[&str]) -> Command {
    let bin = xtask::pip_install(&name.replace(".py", "-peer"), packages).unwrap();
    let mut python = Command::new(bin.join("python"));
    python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers").join(name));
    python
}

/// The JSON that `script` prints.
pub(crate) fn answer<T: DeserializeOwned>(script: &mut Command) -> T {
    serde_json::from_str(&xtask::stdout_of(script).unwrap()).unwrap()
}

/// The names and texts of real models' chat templates.
pub(crate) fn published_templates() -> Vec<(&'static str, String)> {
    let from_hub = |id, name| fs::read_to_string(Source::hub(id).file(name).unwrap()).unwrap();
    let in_settings = |id| {
        let settings: Value = serde_json::from_str(&from_hub(id, "tokenizer_config.json")).unwrap();
        settings["chat_template"].as_str().unwrap().to_owned()
    };
    let mut templates = vec![
        ("SmolLM2", in_settings("HuggingFaceTB/SmolLM2-135M-Instruct")),
        ("SmolLM3", from_hub("HuggingFaceTB/SmolLM3-3B", "chat_template.jinja")),
        ("granite-3.3", in_settings("ibm-granite/granite-3.3-2b-instruct")),
    ];
    // The hub gives these only to those who accept their terms, or is not always within reach.
    let folder = xtask::llama_cpp::models().unwrap().join("templates");
    for name in [
        "Qwen-Qwen2.5-7B-Instruct",
        "Qwen-Qwen3-0.6B",
        "NousResearch-Hermes-3-Llama-3.1-8B-tool_use",
        "meta-llama-Llama-3.1-8B-Instruct",
        "meta-llama-Llama-3.2-3B-Instruct",
        "mistralai-Mistral-Nemo-Instruct-2407",
        "Mistral-Small-3.2-24B-Instruct-2506",
        "mistralai-Ministral-3-14B-Reasoning-2512",
        "google-gemma-2-2b-it",
    ] {
        templates.push((name, fs::read_to_string(folder.join(format!("{name}.jinja"))).unwrap()));
    }
    templates
}
