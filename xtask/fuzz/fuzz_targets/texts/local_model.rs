//! Stands in for the local model's network and tokenizer. It writes a given text, whatever it is
//! asked, and no grammar holds it.

use serde::Serialize;
use serde_json::{Value, json};

/// Each is a token of its own, with no bytes. Tokens for single bytes come before them.
pub(crate) const SPECIAL: [&str; 8] = [
    "[ARGS]",
    "[TOOL_CALLS]",
    "<tool_call>",
    "</tool_call>",
    "<|tool_call|>",
    "<|python_tag|>",
    "<think>",
    "</think>",
];
const DIVIDER: u32 = 256;

#[derive(Debug)]
pub(crate) enum Error {
    BadCall(String),
}

/// The bytes of each token.
pub(crate) struct Vocabulary(Vec<Vec<u8>>);

impl Vocabulary {
    /// A vocabulary, and `text` as its tokens of up to `size` bytes.
    pub(crate) fn of(mut text: &[u8], size: usize) -> (Self, Vec<u32>) {
        let special = |text: &[u8]| SPECIAL.iter().position(|it| text.starts_with(it.as_bytes()));
        let mut pieces =
            Vec::from_iter((0..=255).map(|it| vec![it]).chain(SPECIAL.map(|_| vec![])));
        let mut tokens = Vec::new();
        while !text.is_empty() {
            if let Some(at) = special(text) {
                tokens.push(DIVIDER + at as u32);
                text = &text[SPECIAL[at].len()..];
            } else {
                let most = size.min(text.len());
                let end = (1..most).find(|&at| special(&text[at..]).is_some()).unwrap_or(most);
                tokens.push(pieces.len() as u32);
                pieces.push(text[..end].to_vec());
                text = &text[end..];
            }
        }
        (Self(pieces), tokens)
    }

    pub(crate) fn token(&self, text: &str) -> Option<u32> {
        SPECIAL.iter().position(|&it| it == text).map(|at| DIVIDER + at as u32)
    }

    pub(crate) fn bytes(&self, token: u32) -> &[u8] {
        &self.0[token as usize]
    }

    pub(crate) fn is_space(&self, token: u32) -> bool {
        self.bytes(token) == b"\n"
    }

    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        Ok(self.token(text).map_or_else(|| self.encode_continuation(text), |token| vec![token]))
    }

    pub(crate) fn encode_continuation(&self, text: &str) -> Vec<u32> {
        self.tokenize_bytes(text.as_bytes())
    }

    pub(crate) fn decode(&self, tokens: &[u32]) -> String {
        let bytes = Vec::from_iter(tokens.iter().flat_map(|&token| self.bytes(token)).copied());
        String::from_utf8_lossy(&bytes).into()
    }
}

pub(crate) trait TokenizerEnv {
    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        bytes.iter().map(|&byte| byte.into()).collect()
    }
}

impl TokenizerEnv for Vocabulary {}

pub(crate) enum DecodeStep {
    Generated(usize),
    Finished,
    OutOfTokens,
}

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) thinking: usize,
    pub(crate) max_tokens: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Grammar;

/// Its prompt has no tokens.
pub(crate) struct InferenceSession {
    pub(crate) settings: Settings,
    script: Vec<u32>,
    written: usize,
}

impl InferenceSession {
    pub(crate) fn new(script: Vec<u32>) -> Self {
        Self { settings: Settings::default(), script, written: 0 }
    }

    /// A grammar ends before any special token but the divider.
    pub(crate) fn decode_step(
        &mut self,
        tokens: &mut Vec<u32>,
        grammar: Option<&mut Grammar>,
    ) -> Result<DecodeStep, Error> {
        let ends = DIVIDER + 1..DIVIDER + SPECIAL.len() as u32;
        let next = self.script.get(self.written);
        let Some(&next) = next.filter(|&it| grammar.is_none() || !ends.contains(it)) else {
            return Ok(DecodeStep::Finished);
        };
        tokens.push(next);
        self.written += 1;
        Ok(DecodeStep::Generated(1))
    }

    pub(crate) fn likeliest(&mut self, tokens: &[u32]) -> Result<Option<u32>, Error> {
        Ok(self.script.get(if self.written == 0 { tokens.len() } else { self.written }).copied())
    }

    pub(crate) fn raise_temperature(&mut self) {}
}

pub(crate) fn message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

pub(crate) fn python_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

pub(crate) mod math {
    pub(crate) fn exp(power: f32) -> f32 {
        power.exp()
    }
}
