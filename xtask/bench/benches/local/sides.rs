//! The two sides of the local benchmarks: cantus's model, and llama.cpp behind the same trait.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use cantus::{
    BoxFuture, Call, Message, Part, Role,
    model::{
        Deltas, Finish, LocalModel, Model, ModelError, ModelErrorKind, Prompting, Reply, Request,
    },
};
use cantus_bench::{Dialogue, Options};
use serde_json::{Value, json};

/// That of `LocalModel::recommended()`.
pub(crate) const RECOMMENDED_MODEL: &str = "HuggingFaceTB/SmolLM3-3B";
/// The longest reply, for both sides.
pub(crate) const MAX_TOKENS: usize = 200;

pub(crate) fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The model that both sides run.
pub(crate) struct Sides {
    id: String,
    /// Against the peer, the file that both read.
    gguf: Option<PathBuf>,
}

impl Sides {
    /// The hub's model `id` unless the flags name another, as a GGUF of the type `quantization`.
    pub(crate) fn new(options: &Options, id: &str, quantization: &str) -> Result<Self> {
        let id = options.model.clone().unwrap_or(id.into());
        let gguf = options.peers.then(|| xtask::llama_cpp::gguf(&id, quantization)).transpose()?;
        Ok(Self { id, gguf })
    }

    pub(crate) fn ours(&self) -> LocalModel {
        let from_hub = || LocalModel::from_hub(&self.id);
        let model = self.gguf.as_ref().map_or_else(from_hub, LocalModel::from_path);
        model.with_prompting(Prompting::Guided).with_threads(threads()).with_max_tokens(MAX_TOKENS)
    }

    /// llama.cpp, if peers are measured. A reply that is no call ends after `max_text_tokens`.
    pub(crate) fn peer(&self, max_text_tokens: usize, context: usize) -> Result<Option<Arc<Peer>>> {
        let Some(gguf) = &self.gguf else { return Ok(None) };
        let mut script = xtask::llama_cpp::script("llama_peer.py")?;
        script.arg(gguf).args([format!("--threads={}", threads()), format!("--context={context}")]);
        let mut process = Dialogue::start(&mut script)?;
        let figures = Mutex::new(process.listen()?);
        Ok(Some(Arc::new(Peer { process: Mutex::new(process), max_text_tokens, figures })))
    }
}

/// llama.cpp, in a child process.
pub(crate) struct Peer {
    process: Mutex<Dialogue>,
    max_text_tokens: usize,
    /// Its `load_seconds`, and its `peak_mb` so far. Python's own share is in neither.
    pub(crate) figures: Mutex<Value>,
}

impl Peer {
    fn ask(&self, request: &Request) -> Result<Reply> {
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
            "max_tokens": MAX_TOKENS, "max_text_tokens": self.max_text_tokens,
        });
        let mut answer: Value = process.ask(&line)?;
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

    fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let failed =
            |error: anyhow::Error| ModelError::new(ModelErrorKind::Unavailable, error.to_string());
        Box::pin(async move { self.ask(&request).map_err(failed) })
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
