//! Opens what the settings name.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use cantus::{
    Agent, AgentBuilder,
    chats::Chats,
    documents::Documents,
    memory::Bm25Memory,
    model::{self, Cost, Model},
};
use twox_hash::XxHash3_64;

use super::{Setting, Settings, suggestion};
use crate::print_to_stderr;

const DOCUMENTS_PROMPT: &str = "Answer briefly from the sources, in the user's language. If they do not hold the answer, say so.";

enum Store {
    File(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(String),
}

impl Settings {
    pub(crate) fn model(&self) -> Result<Box<dyn Model>> {
        let named = |base_url| model::from_name(&self.model.value, base_url);
        named(self.base_url.as_ref().map(|url| url.value.as_str())).map_err(|error| {
            let blamed = self.base_url.as_ref().filter(|_| error.message().contains("URL"));
            let provider = self.model.value.split_once(':').map(|(provider, _)| provider);
            let known =
                error.message().split_once("with one of ").map(|(_, known)| known.split(", "));
            let hint = provider.zip(known).map(|(provider, known)| suggestion(provider, known));
            self.fault(
                blamed.unwrap_or(&self.model),
                format!("{}{}", error.message(), hint.unwrap_or_default()),
            )
        })
    }

    pub(crate) async fn agent(&self) -> Result<Agent> {
        let model = self.model()?;
        if self.limits.cost.is_some() && !model.has_price() {
            return Err(self.fault(
                &self.model,
                "this model has no known price, so limit `tokens` in place of `cost`",
            ));
        }
        let mut agent = Agent::builder(model);
        let system = self.system.as_deref().or(self.documents.as_ref().map(|_| DOCUMENTS_PROMPT));
        agent = system.into_iter().fold(agent, AgentBuilder::system);
        agent = self.name.iter().fold(agent, AgentBuilder::name);
        if let Some(folders) = &self.documents {
            for folder in &folders.value.0 {
                let documents = Documents::new(Bm25Memory::new());
                let report = documents.sync_folder(self.path(folders, folder)).await;
                let report = report.map_err(|error| self.fault(folders, error.message()))?;
                print_to_stderr(&format!("Documents read from {folder}: {}", report.added.len()));
                report.skipped.iter().for_each(|skipped| print_to_stderr(&skipped.to_string()));
                agent = agent.knowledge(documents);
            }
        }
        if self.memory.is_some() && self.is_memory_in_ram {
            agent = agent.memory(Bm25Memory::new());
        } else if let Some(memory) = &self.memory {
            let opened = match self.store(memory)? {
                Store::File(path) => Bm25Memory::open(path),
                #[cfg(feature = "postgres")]
                Store::Postgres(url) => Bm25Memory::connect(&url).await,
            };
            agent = agent.memory(opened.map_err(|error| self.fault(memory, error))?);
        }
        let limits = self.limits;
        agent =
            limits.iterations.into_iter().fold(agent, |agent, it| agent.max_iterations(it.get()));
        agent = limits.tokens.into_iter().fold(agent, |agent, it| agent.max_total_tokens(it.get()));
        agent = limits.cost.into_iter().fold(agent, |agent, it| agent.max_cost(Cost::usd(it.0)));
        agent = limits
            .seconds
            .into_iter()
            .fold(agent, |agent, it| agent.max_time(Duration::from_secs_f64(it.0)));
        Ok(agent.registry(self.tools().await?).build())
    }

    pub(crate) async fn chats(&self) -> Result<Chats> {
        let Some(chats) = &self.chats else {
            let opened = Chats::open(self.default_chats()?);
            return opened
                .context("cannot open this agent's chats, so name another file with --chats");
        };
        let opened = match self.store(chats)? {
            Store::File(path) => Chats::open(path),
            #[cfg(feature = "postgres")]
            Store::Postgres(url) => Chats::connect(&url).await,
        };
        opened.map_err(|error| self.fault(chats, error))
    }

    /// Each agent's file has its own chats, and so has each folder where there is no file.
    fn default_chats(&self) -> Result<PathBuf> {
        let agent = fs::canonicalize(PathBuf::from(".").join(&self.source.path))?;
        let folder = dirs::data_dir()
            .context("there is no data folder, so name a file with --chats")?
            .join("cantus");
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder
            .recursive(true)
            .create(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(folder.join(format!(
            "chats-{:016x}.db",
            XxHash3_64::oneshot(agent.as_os_str().as_encoded_bytes())
        )))
    }

    /// A URL may hold a password, so `${NAME}` takes the whole of it from the environment.
    fn store(&self, setting: &Setting<String>) -> Result<Store> {
        let place = match setting.value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
            Some(name) => std::env::var(name)
                .map_err(|_| self.fault(setting, format!("{name} is not set")))?,
            None => setting.value.clone(),
        };
        match place.split_once("://") {
            None => Ok(Store::File(self.path(setting, place))),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => Ok(Store::Postgres(place)),
            Some((scheme, _)) => bail!(
                self.fault(setting, format!("this build cannot store anything at {scheme}://"))
            ),
        }
    }
}
