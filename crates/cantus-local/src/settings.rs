use std::{fmt, path::PathBuf};

use cantus_core::model::Sampling;

use crate::error::Error;

/// Where the user said that a model is.
#[derive(Clone, Debug)]
pub(crate) enum ModelLocation {
    Hub(String),
    Path(PathBuf),
}

impl fmt::Display for ModelLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hub(id) => id.fmt(f),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

/// How many bits each weight is quantised to. A GGUF file that is already quantised keeps its own
/// types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantization {
    /// 8 bits, which loses almost no accuracy.
    #[default]
    Q8,
    /// 4 bits, and 6 for the most sensitive tensors: less memory and faster decoding, but more
    /// mistakes.
    Q4,
}

/// How a model is told of skills, and who decides when it calls one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prompting {
    /// `Native` if the model has a format for calls that cantus knows, and otherwise `Guided`.
    #[default]
    Auto,
    /// In the model's own format. A request with skills is refused if it has none.
    Native,
    /// A planner reviews each call that the model writes, and looks up what is missing. Skills are
    /// shown in the model's own format, or else in the one that SmolLM2 was trained on.
    Guided,
}

/// The settings that are fixed once a model is loaded.
#[derive(Clone, Debug)]
pub(crate) struct LoadSettings {
    pub(crate) location: ModelLocation,
    pub(crate) quantization: Quantization,
    /// Zero means one for each core.
    pub(crate) threads: usize,
    pub(crate) context: usize,
    pub(crate) concurrency: usize,
    pub(crate) cache: Option<PathBuf>,
    pub(crate) saves_prompts: bool,
}

impl LoadSettings {
    pub(crate) fn new(location: ModelLocation) -> Self {
        Self {
            location,
            quantization: Quantization::default(),
            threads: 0,
            context: 8192,
            concurrency: 4,
            cache: None,
            saves_prompts: true,
        }
    }
}

/// The settings that may differ between users of one loaded model.
#[derive(Clone, Debug)]
pub(crate) struct GenerationSettings {
    pub(crate) temperature: f32,
    pub(crate) top_p: f32,
    pub(crate) seed: Option<u64>,
    pub(crate) max_tokens: Option<usize>,
    /// The budget of tokens for thinking, which is off at zero.
    pub(crate) thinking: usize,
    pub(crate) prompting: Prompting,
    pub(crate) draft_tokens: usize,
    pub(crate) call_bias: f32,
}

impl Default for GenerationSettings {
    fn default() -> Self {
        Self {
            temperature: 0.0,
            top_p: 1.0,
            seed: None,
            max_tokens: None,
            thinking: 0,
            prompting: Prompting::default(),
            draft_tokens: 8,
            call_bias: 0.0,
        }
    }
}

impl GenerationSettings {
    /// These settings, with what one request sets in their place.
    pub(crate) fn with(&self, sampling: Sampling) -> Self {
        Self {
            temperature: sampling.temperature.map_or(self.temperature, |it| it as f32),
            max_tokens: sampling.max_tokens.or(self.max_tokens),
            ..*self
        }
    }

    /// The most tokens of a reply, with its thoughts.
    pub(crate) fn token_limit(&self) -> usize {
        self.max_tokens.unwrap_or(self.thinking.saturating_add(1024))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let Self { temperature, top_p, .. } = *self;
        if !(0.0..f32::INFINITY).contains(&temperature) {
            return Err(Error::Request(format!("the temperature is {temperature}, not 0 or more")));
        }
        if !(0.0..=1.0).contains(&top_p) {
            return Err(Error::Request(format!("top-p is {top_p}, not from 0 to 1")));
        }
        if self.call_bias.is_nan() {
            return Err(Error::Request("the call bias is not a number".into()));
        }
        Ok(())
    }
}
