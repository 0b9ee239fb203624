//! The two sides of the local benchmarks: cantus's model, and llama.cpp behind the same trait.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use cantus::{
    BoxFuture, Call, Message, Part, Role,
    model::{Delta, Deltas, Finish, LocalModel, Model, ModelError, ModelErrorKind, Reply, Request},
};
use cantus_bench::Dialogue;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
/// The longest reply, for both sides.
pub(crate) const MAX_TOKENS: usize = 200;

pub(crate) fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Against the peer, the Q4_K_M file that it reads. Alone, the default model.
pub(crate) fn ours(with_peer: bool) -> Result<LocalModel> {
    let model = if with_peer { LocalModel::from_path(gguf()?) } else { LocalModel::new() };
    Ok(model.with_threads(threads()).with_max_tokens(MAX_TOKENS))
}

fn gguf() -> Result<PathBuf> {
    xtask::llama_cpp::gguf(MODEL, "Q4_K_M")
}

/// llama.cpp, in a child process.
pub(crate) struct Peer {
    process: Mutex<Dialogue>,
    max_tokens: usize,
    max_text_tokens: usize,
    /// Its `load_seconds`, and its `peak_mb` so far. Python's own share is in neither.
    pub(crate) figures: Mutex<Value>,
}

impl Peer {
    /// A reply that is no call ends after `max_text_tokens`.
    pub(crate) fn start(max_tokens: usize, max_text_tokens: usize) -> Result<Arc<Self>> {
        let mut script = xtask::llama_cpp::script("llama_peer.py")?;
        script.arg(gguf()?).arg(format!("--threads={}", threads()));
        let mut process = Dialogue::start(&mut script)?;
        let figures = Mutex::new(process.listen()?);
        Ok(Arc::new(Self { process: Mutex::new(process), max_tokens, max_text_tokens, figures }))
    }

    fn ask(&self, request: &Request, deltas: &Deltas) -> Result<Reply> {
        let system = (!request.system.is_empty())
            .then(|| json!({"role": "system", "content": request.system}));
        let messages: Vec<_> =
            system.into_iter().chain(request.messages.iter().flat_map(to_json)).collect();
        let tools = request.skills.iter().map(|skill| {
            let (name, description) = (&skill.name, &skill.description);
            let function =
                json!({"name": name, "description": description, "parameters": skill.args_schema});
            json!({"type": "function", "function": function})
        });
        let tools: Vec<_> = tools.collect();
        let mut process = self.process.lock().expect("no panic holds the lock");
        let line = json!({
            "messages": messages, "tools": tools,
            "max_tokens": self.max_tokens, "max_text_tokens": self.max_text_tokens,
        });
        let mut answer: Value = process.ask(&line)?;
        if answer["first_token"] == true {
            deltas.send(Delta::Text(String::new()));
            answer = process.listen()?;
        }
        self.figures.lock().expect("no panic holds the lock")["peak_mb"] = answer["peak_mb"].take();
        let calls = answer["calls"].as_array().into_iter().flatten().map(|call| {
            Part::Call(Call::new(
                "",
                call["name"].as_str().unwrap_or_default(),
                call["arguments"].to_string(),
            ))
        });
        let text = answer["text"].as_str().filter(|text| !text.is_empty());
        let mut reply =
            Reply::new(text.map(|text| Part::Text(text.into())).into_iter().chain(calls));
        reply.usage = serde_json::from_value(answer["usage"].take())?;
        if answer["is_cut"] == true {
            reply.finish = Finish::Truncated;
        }
        Ok(reply)
    }
}

impl Model for Peer {
    fn name(&self) -> &str {
        "llama.cpp"
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let failed =
            |error: anyhow::Error| ModelError::new(ModelErrorKind::Unavailable, error.to_string());
        Box::pin(async move { self.ask(&request, &deltas).map_err(failed) })
    }
}

fn to_json(message: &Message) -> Vec<Value> {
    let calls =
        message.calls().map(|c| json!({"function": {"name": c.name, "arguments": c.arguments}}));
    match message.role {
        Role::Skill => {
            message.results().map(|r| json!({"role": "tool", "content": r.text()})).collect()
        }
        role => vec![
            json!({"role": role, "content": message.text(), "tool_calls": Vec::from_iter(calls)}),
        ],
    }
}

/// The cases in a file with one JSON object a line.
pub(crate) fn read_cases<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let read = || -> Result<_> {
        let text = std::fs::read_to_string(path)?;
        let cases = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        Ok(cases.into_iter().collect::<Result<_, _>>()?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// At most `limit` of `cases`, evenly spaced.
pub(crate) fn spread<T>(cases: Vec<T>, limit: usize) -> Vec<T> {
    let (count, limit) = (cases.len(), limit.min(cases.len()));
    let cases = cases.into_iter().enumerate().filter(|(index, _)| index * limit % count < limit);
    cases.map(|(_, case)| case).collect()
}
