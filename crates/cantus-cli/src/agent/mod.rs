//! An agent from a file and from flags.

mod build;
mod file;
mod tools;

use std::{
    fmt::Display,
    num::{NonZeroU32, NonZeroU64, NonZeroUsize},
    ops::Range,
    path::PathBuf,
};

use anyhow::{Error, Result, anyhow};
use clap::Args;
use serde::Deserialize;
use toml::Spanned;

use self::file::{AgentFile, List, Mcp, Source};
use crate::args::AgentFlags;

const DEFAULT_MODEL: &str = "local:recommended";

#[derive(Args, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Limits {
    /// End a run after this many turns of the model [default: 20]
    #[arg(long = "max-iterations", value_name = "N")]
    #[serde(alias = "max_iterations")]
    iterations: Option<NonZeroU32>,
    /// End a run after this many tokens, in and out
    #[arg(long = "max-tokens", value_name = "N")]
    #[serde(alias = "max_tokens")]
    tokens: Option<NonZeroU64>,
    /// End a run once it has cost this many US dollars
    #[arg(long = "max-cost", value_name = "USD")]
    #[serde(alias = "max_cost")]
    cost: Option<Positive>,
    /// End a run after this many seconds
    #[arg(long = "max-seconds", value_name = "N")]
    #[serde(alias = "max_seconds")]
    seconds: Option<Positive>,
    /// Serve this many runs at once [default: 16]
    #[arg(long = "max-runs", value_name = "N")]
    #[serde(alias = "max_runs")]
    pub(crate) runs: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Positive(f64);

impl TryFrom<f64> for Positive {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (number > 0.0 && number <= 1e9)
            .then_some(Self(number))
            .ok_or("it must be above 0, and at most a billion")
    }
}

impl std::str::FromStr for Positive {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::try_from(text.parse::<f64>()?).map_err(Error::msg)
    }
}

/// A value, and where the file has it. A flag's has no place.
pub(crate) struct Setting<T> {
    value: T,
    span: Option<Range<usize>>,
}

impl<T> Setting<T> {
    fn of(flag: Option<T>, written: Option<Spanned<impl Into<T>>>) -> Option<Self> {
        let written =
            written.map(|it| Self { span: Some(it.span()), value: it.into_inner().into() });
        flag.map(|value| Self { value, span: None }).or(written)
    }
}

pub(crate) struct Settings {
    source: Source,
    name: Option<String>,
    model: Setting<String>,
    base_url: Option<Setting<String>>,
    system: Option<String>,
    documents: Option<Setting<List>>,
    memory: Option<Setting<String>>,
    is_memory_in_ram: bool,
    chats: Option<Setting<String>>,
    mcp: Option<Setting<Mcp>>,
    approve: Option<Setting<List>>,
    pub(crate) limits: Limits,
}

impl Settings {
    pub(crate) fn load(path: Option<PathBuf>, flags: AgentFlags) -> Result<Self> {
        let (source, file) = path.map(AgentFile::read).transpose()?.unwrap_or_default();
        let (given, written) = (flags.limits, file.limits);
        let default_model = Setting { value: DEFAULT_MODEL.to_owned(), span: None };
        Ok(Self {
            source,
            name: file.name,
            // The file's server is for the file's model, and another's key must not go there.
            base_url: Setting::of(flags.base_url, file.base_url.filter(|_| flags.model.is_none())),
            model: Setting::of(flags.model, file.model).unwrap_or(default_model),
            system: flags.system.or(file.system),
            documents: Setting::of(
                Some(List(flags.documents)).filter(|it| !it.0.is_empty()),
                file.documents,
            ),
            memory: Setting::of(flags.memory, file.memory),
            is_memory_in_ram: false,
            chats: Setting::of(flags.chats, file.chats),
            mcp: Setting::of(flags.mcp.map(Mcp::File), file.mcp),
            approve: Setting::of(flags.approve.map(List), file.approve),
            limits: Limits {
                iterations: given.iterations.or(written.iterations),
                tokens: given.tokens.or(written.tokens),
                cost: given.cost.or(written.cost),
                seconds: given.seconds.or(written.seconds),
                runs: given.runs.or(written.runs),
            },
        })
    }

    /// So that an evaluation leaves nothing in the agent's real memory.
    pub(crate) fn with_memory_in_ram(self) -> Self {
        Self { is_memory_in_ram: true, ..self }
    }

    /// An error about `setting`, with its line if the file has it.
    fn fault<T>(&self, setting: &Setting<T>, why: impl Display) -> Error {
        anyhow!(
            "{}{why:#}",
            setting.span.clone().map(|span| self.source.place(span)).unwrap_or_default()
        )
    }

    /// A path in the file starts from the file's folder.
    fn path<T>(&self, setting: &Setting<T>, path: impl Into<PathBuf>) -> PathBuf {
        let path = path.into();
        if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), dirs::home_dir()) {
            return home.join(rest);
        }
        match self.source.path.parent().filter(|_| setting.span.is_some()) {
            Some(folder) => folder.join(path),
            None => path,
        }
    }
}

/// Names the one of `known` that is most like `given`, if any is near it.
fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |known: &'a str| (strsim::jaro_winkler(&given.to_lowercase(), known), known);
    let best = known.into_iter().map(likeness).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(likeness, _)| *likeness > 0.75)
        .map(|(_, known)| format!(". Did you mean `{known}`?"))
        .unwrap_or_default()
}
