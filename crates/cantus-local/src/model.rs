use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use cantus_core::{
    BoxFuture,
    model::{Deltas, Model, ModelError, Reply, Request},
};
use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{Mutex, oneshot};

use crate::{
    chat::{self, Chat},
    error::Error,
    inference::{InferenceSession, LoadedModel},
    settings::{GenerationSettings, LoadSettings, ModelLocation, Quantization},
};

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";

/// A Llama, Mistral, Qwen2 or Qwen3 chat model that runs on this machine's CPU.
///
/// Making one does no I/O. The first request, or [`load`](Self::load), downloads and prepares the
/// weights. All the work happens on the model's own threads, never on the async runtime's.
///
/// Clones share the weights, and their requests are served one at a time. A setter marked "applies
/// to loading" gives a separate model, which loads its own weights.
#[derive(Clone)]
pub struct LocalModel {
    shared: Arc<Shared>,
    generation: GenerationSettings,
}

struct Shared {
    name: String,
    load_settings: LoadSettings,
    pool: OnceLock<ThreadPool>,
    context: OnceLock<usize>,
    loaded: Arc<Mutex<Option<(LoadedModel, Chat)>>>,
}

impl LocalModel {
    /// SmolLM2-1.7B-Instruct: a download of 3.4 GB, and about 2.3 GB of memory with short prompts.
    pub fn new() -> Self {
        Self::from_hub(DEFAULT_MODEL)
    }

    /// A model on the Hugging Face hub: `owner/name` for safetensors, or `owner/name/file.gguf`.
    /// The name may end in `@revision`.
    pub fn from_hub(id: impl Into<String>) -> Self {
        Self::of(LoadSettings::new(ModelLocation::Hub(id.into())), GenerationSettings::default())
    }

    /// A GGUF file, or a folder with `config.json`, the tokenizer's files and safetensors.
    pub fn from_path(path: impl Into<PathBuf>) -> Self {
        Self::of(LoadSettings::new(ModelLocation::Path(path.into())), GenerationSettings::default())
    }

    fn of(load_settings: LoadSettings, generation: GenerationSettings) -> Self {
        let shared = Shared {
            name: format!("local:{}", load_settings.location),
            load_settings,
            pool: OnceLock::new(),
            context: OnceLock::new(),
            loaded: Arc::default(),
        };
        Self { shared: Arc::new(shared), generation }
    }

    /// The sampling temperature. The default, 0, is greedy decoding.
    #[must_use]
    pub fn with_temperature(mut self, temperature: f64) -> Self {
        self.generation.temperature = temperature as f32;
        self
    }

    /// Nucleus sampling: draws only from the likeliest tokens whose probabilities add up to
    /// `top_p`. The default is 1.
    #[must_use]
    pub fn with_top_p(mut self, top_p: f64) -> Self {
        self.generation.top_p = top_p as f32;
        self
    }

    /// Seeds the sampler, so that the same request always gets the same reply.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.generation.seed = Some(seed);
        self
    }

    /// The most tokens that are generated for one reply. The default is 1,024.
    #[must_use]
    pub fn with_max_tokens(mut self, tokens: usize) -> Self {
        self.generation.max_tokens = tokens;
        self
    }

    /// The most draft tokens for speculative decoding, which are looked up in the prompt and
    /// verified in one pass. It changes the speed and never the reply. The default is 8.
    #[must_use]
    pub fn with_draft_tokens(mut self, tokens: usize) -> Self {
        self.generation.draft_tokens = tokens;
        self
    }

    /// Adds to the log-odds that a request calls for a skill: above 0 the model calls more readily,
    /// and below less. It has no effect on a model whose own template has tools, such as Qwen.
    #[must_use]
    pub fn with_call_bias(mut self, bias: f32) -> Self {
        self.generation.call_bias = bias;
        self
    }

    /// How the weights are quantised. Applies to loading.
    #[must_use]
    pub fn with_quantization(self, quantization: Quantization) -> Self {
        self.with_load_settings(|load_settings| load_settings.quantization = quantization)
    }

    /// The threads to compute on; by default one for each core. Applies to loading.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        self.with_load_settings(|load_settings| load_settings.threads = threads)
    }

    /// The most tokens in a prompt and its reply, up to the model's own limit. The default is
    /// 8,192. Applies to loading.
    #[must_use]
    pub fn with_context_size(self, tokens: usize) -> Self {
        self.with_load_settings(|load_settings| load_settings.context = tokens)
    }

    /// The folder for prepared weights and saved prompts; by default `CANTUS_CACHE`, or else
    /// `cantus` in Hugging Face's cache. Applies to loading.
    #[must_use]
    pub fn with_cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        self.with_load_settings(|load_settings| load_settings.cache = Some(folder.into()))
    }

    /// Whether the KV cache of the system prompt and the skills is saved to disk, so that the next
    /// process skips their prefill. It is by default. Applies to loading.
    #[must_use]
    pub fn with_saved_prompts(self, enabled: bool) -> Self {
        self.with_load_settings(|load_settings| load_settings.saves_prompts = enabled)
    }

    fn with_load_settings(self, change: impl FnOnce(&mut LoadSettings)) -> Self {
        let mut load_settings = self.shared.load_settings.clone();
        change(&mut load_settings);
        Self::of(load_settings, self.generation)
    }

    /// Downloads, prepares and maps the weights now, so that the first request does not wait.
    ///
    /// # Errors
    /// If the files cannot be downloaded or read, or the model is not supported.
    pub async fn load(&self) -> Result<(), ModelError> {
        let load = async {
            self.generation.check()?;
            self.run_queued(|_, _, _| Ok(())).await
        };
        load.await.map_err(|error| error.into_model_error(self.name()))
    }

    /// Runs `job` on the model's threads once earlier jobs are done. Its last argument tells
    /// whether this future has been dropped.
    async fn run_queued<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut LoadedModel, &Chat, &dyn Fn() -> bool) -> Result<T, Error>
        + Send
        + 'static,
    ) -> Result<T, Error> {
        let mut slot = self.shared.loaded.clone().lock_owned().await;
        let (shared, span) = (self.shared.clone(), tracing::Span::current());
        let (sender, receiver) = oneshot::channel();
        self.shared.pool()?.spawn(move || {
            let work = AssertUnwindSafe(|| {
                let mut loaded = slot.take().map_or_else(|| shared.load(), Ok)?;
                let outcome = job(&mut loaded.0, &loaded.1, &|| sender.is_closed());
                *slot = Some(loaded);
                outcome
            });
            // A panic leaves the slot empty, so the next request starts afresh.
            let outcome = span.in_scope(|| catch_unwind(work));
            let _ =
                sender.send(outcome.unwrap_or_else(|_| Err(Error::Internal("it panicked".into()))));
        });
        receiver.await.unwrap_or(Err(Error::Cancelled))
    }
}

impl Shared {
    fn pool(&self) -> Result<&ThreadPool, Error> {
        if let Some(pool) = self.pool.get() {
            return Ok(pool);
        }
        let pool = ThreadPoolBuilder::new()
            .num_threads(self.load_settings.threads)
            .thread_name(|index| format!("cantus-local-{index}"))
            .build()
            .map_err(|error| Error::Internal(error.to_string()))?;
        Ok(self.pool.get_or_init(|| pool))
    }

    fn load(&self) -> Result<(LoadedModel, Chat), Error> {
        let model = LoadedModel::load(&self.load_settings)?;
        let chat = Chat::new(model.weights.chat(), model.vocabulary.clone())?;
        self.context.get_or_init(|| model.context);
        Ok((model, chat))
    }
}

impl Default for LocalModel {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for LocalModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LocalModel")
            .field(&self.shared.load_settings)
            .field(&self.generation)
            .finish()
    }
}

impl Model for LocalModel {
    fn name(&self) -> &str {
        &self.shared.name
    }

    /// Until the model is loaded, this is the size that was asked for.
    fn context_size(&self) -> Option<usize> {
        Some(*self.shared.context.get().unwrap_or(&self.shared.load_settings.context))
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let generation = self.generation.with(request.sampling);
        let reply = async move {
            chat::check(&request)?;
            generation.check()?;
            self.run_queued(move |model, chat, is_cancelled| {
                chat.reply(
                    &mut InferenceSession::new(model, &generation, is_cancelled),
                    &request,
                    &deltas,
                )
            })
            .await
        };
        Box::pin(async { reply.await.map_err(|error| error.into_model_error(self.name())) })
    }
}
