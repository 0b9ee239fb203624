//! Finds or downloads a model's files, for cantus's embedders and language models alike.
//!
//! Downloads go into the cache that other Hugging Face clients use, and a file that is there
//! costs no request. Every call blocks.
//!
//! ```no_run
//! let source = cantus_hub::Source::hub("HuggingFaceTB/SmolLM2-135M-Instruct");
//! let config = std::fs::read_to_string(source.file("config.json")?)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `HF_ENDPOINT` | A mirror to use in place of huggingface.co |
//! | `HF_TOKEN` | The token for gated and private models; by default the one saved at login |
//! | `HF_TOKEN_PATH` | The file with the saved token; by default `token` under `HF_HOME` |
//! | `HF_HOME`, `HF_HUB_CACHE` | Where the cache is; by default `~/.cache/huggingface/hub` |
//! | `HF_HUB_OFFLINE` | Makes no request |
//! | `HF_HUB_DISABLE_PROGRESS_BARS` | Writes nothing to stderr |

mod client;
mod disk;
mod error;
mod progress;
mod repo;
mod retry;
mod settings;

use std::{fmt, path::PathBuf};

use self::{error::ErrorCause, repo::Repo, settings::HubSettings};
pub use self::{error::HubError, progress::Progress};

/// Where a model's files are. Making one touches neither the disk nor the network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source(Location);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Location {
    Hub(String),
    Dir(PathBuf),
}

impl Source {
    /// A repository on the hub, as `owner/name` or `owner/name@revision`.
    ///
    /// The first download fixes the commit, so that a model's files always belong together.
    pub fn hub(id: impl Into<String>) -> Self {
        Self(Location::Hub(id.into()))
    }

    /// A folder on this machine.
    pub fn dir(path: impl Into<PathBuf>) -> Self {
        Self(Location::Dir(path.into()))
    }

    /// The path of the file `name`, downloaded first if need be.
    pub fn file(&self, name: &str) -> Result<PathBuf, HubError> {
        self.find(name, false).map_err(|cause| HubError::new(self, name, cause))
    }

    /// Like [`file`](Self::file), but gives `None` where the model has no such file.
    ///
    /// A model that is already cached gives the hub 3 seconds to say that it has the file, and does
    /// without it on any failure. Under `HF_HUB_OFFLINE`, a model has only its cached files.
    pub fn optional_file(&self, name: &str) -> Result<Option<PathBuf>, HubError> {
        match self.find(name, true) {
            Ok(path) => Ok(Some(path)),
            Err(ErrorCause::NotFound | ErrorCause::Offline) => Ok(None),
            Err(cause) => Err(HubError::new(self, name, cause)),
        }
    }

    fn find(&self, name: &str, optional: bool) -> Result<PathBuf, ErrorCause> {
        match &self.0 {
            Location::Hub(id) => Repo::new(id, HubSettings::from_env())?.file(name, optional),
            Location::Dir(dir) if !dir.is_dir() => Err(ErrorCause::NoFolder),
            Location::Dir(dir) => {
                Some(dir.join(name)).filter(|p| p.is_file()).ok_or(ErrorCause::NotFound)
            }
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Location::Hub(id) => id.fmt(f),
            Location::Dir(path) => path.display().fmt(f),
        }
    }
}

/// The folder for what cantus derives from models: `CANTUS_CACHE`, or `cantus` under `HF_HOME`.
pub fn derived_cache() -> PathBuf {
    settings::path("CANTUS_CACHE").unwrap_or_else(|| settings::home().join("cantus"))
}
