use std::{
    fmt,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    thread,
};

use cantus_core::{
    BoxFuture,
    model::{Deltas, Model, ModelError, Reply, Request},
};
use tokio::sync::{Semaphore, oneshot};

use crate::{
    chat::Chat,
    error::Error,
    inference::{InferenceSession, LoadedModel},
    settings::{GenerationSettings, LoadSettings, ModelLocation, Prompting, Quantization},
};

const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM2-1.7B-Instruct";
const RECOMMENDED_MODEL: &str = "HuggingFaceTB/SmolLM3-3B";

/// A chat model that runs on this machine's CPU: SmolLM, Granite, Qwen, Gemma 3, Llama or Mistral.
///
/// Making one does no I/O. The first request, or [`load`](Self::load), downloads and prepares the
/// weights. All the work happens on the model's own threads, never on the async runtime's.
///
/// Clones share the weights, and their requests share each pass over them. A setter marked
/// "applies to loading" gives a separate model, which loads its own weights.
///
/// Needs the feature `local`.
///
/// ```no_run
/// # use cantus_core::Agent;
/// # use cantus_local::LocalModel;
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let agent = Agent::new(LocalModel::recommended());
/// println!("{}", agent.run("用一句話介紹台南").await?.into_answer()?);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct LocalModel {
    shared: Arc<Shared>,
    generation: GenerationSettings,
}

struct Shared {
    name: String,
    load_settings: LoadSettings,
    /// One permit for each request that may be in progress.
    turns: Arc<Semaphore>,
    /// Held while loading, so that only one request does it.
    loading: Mutex<()>,
    loaded: OnceLock<(LoadedModel, Chat)>,
}

impl LocalModel {
    /// SmolLM2-1.7B-Instruct: a download of 3.4 GB, and about 2.3 GB of memory with short prompts.
    pub fn new() -> Self {
        Self::from_hub(DEFAULT_MODEL)
    }

    /// The model and method that solve the most of cantus's everyday tasks: today SmolLM3-3B under
    /// [`Prompting::Guided`]. It is a download of 6.2 GB, and takes about 4 GB of memory. A later
    /// release may recommend another.
    pub fn recommended() -> Self {
        Self::from_hub(RECOMMENDED_MODEL).with_prompting(Prompting::Guided)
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
            turns: Semaphore::new(load_settings.concurrency.clamp(1, Semaphore::MAX_PERMITS))
                .into(),
            load_settings,
            loading: Mutex::default(),
            loaded: OnceLock::new(),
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

    /// The most tokens that are generated for one reply, with its thoughts. The default is 1,024
    /// more than the budget for [thinking](Self::with_thinking).
    #[must_use]
    pub fn with_max_tokens(mut self, tokens: usize) -> Self {
        self.generation.max_tokens = Some(tokens);
        self
    }

    /// Lets a model that was trained to think do so before each reply, for at most `tokens` tokens.
    /// Its thoughts are streamed as reasoning. The default, 0, turns thinking off.
    #[must_use]
    pub fn with_thinking(mut self, tokens: usize) -> Self {
        self.generation.thinking = tokens;
        self
    }

    /// How the model is told of skills.
    #[must_use]
    pub fn with_prompting(mut self, prompting: Prompting) -> Self {
        self.generation.prompting = prompting;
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
    /// and below less. It applies only under [`Prompting::Guided`].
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

    /// How many requests are served at once, and at least one. Others wait their turn, in order.
    /// The default is 4. Applies to loading.
    #[must_use]
    pub fn with_concurrency(self, requests: usize) -> Self {
        self.with_load_settings(|load_settings| load_settings.concurrency = requests)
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

    /// Runs `job` on a thread of its own, once it has its turn. Its last argument tells whether this
    /// future has been dropped.
    async fn run_queued<T: Send + 'static>(
        &self,
        job: impl FnOnce(&LoadedModel, &Chat, &dyn Fn() -> bool) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = self.shared.turns.clone().acquire_owned().await.map_err(Error::internal)?;
        let (shared, span) = (self.shared.clone(), tracing::Span::current());
        let (sender, receiver) = oneshot::channel();
        let work = move || {
            let (_turn, _span) = (turn, span.enter());
            let outcome =
                shared.load().and_then(|(model, chat)| job(model, chat, &|| sender.is_closed()));
            let _ = sender.send(outcome);
        };
        thread::Builder::new()
            .name("cantus-local-request".into())
            .spawn(work)
            .map_err(Error::internal)?;
        receiver.await.unwrap_or_else(|_| Err(Error::internal("it panicked")))
    }
}

impl Shared {
    fn load(&self) -> Result<&(LoadedModel, Chat), Error> {
        let _loading = self.loading.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded);
        }
        let model = LoadedModel::load(&self.load_settings)?;
        let chat = Chat::new(model.weights.chat(), model.vocabulary.clone())?;
        Ok(self.loaded.get_or_init(|| (model, chat)))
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
        Some(self.shared.loaded.get().map_or(self.shared.load_settings.context, |it| it.0.context))
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let generation = self.generation.with(request.sampling);
        let reply = async move |request: Request| {
            if request.messages.is_empty() {
                return Err(Error::Request("the request has no messages".into()));
            }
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
        Box::pin(async {
            let reply = reply(request.keep_files(|_, _| false)?).await;
            let mut reply = reply.map_err(|error| error.into_model_error(self.name()))?;
            reply.model = Some(self.name().to_owned());
            Ok(reply)
        })
    }
}
