//! From messages to the tokens of a prompt.

use serde_json::{Value, json};

use super::Chat;
use crate::{error::Error, inference::InferenceSession, template::message};

/// No token is longer, so a text past this many bytes for each token of context cannot fit.
const MAX_TOKEN_BYTES: usize = 128;

#[derive(Clone, Copy, Default)]
pub(super) struct Prompt<'a> {
    /// The messages that are the same in every run, so that their KV cache can be saved.
    pub(super) preamble: &'a [Value],
    pub(super) turns: &'a [Value],
    pub(super) tools: &'a [Value],
    /// Whether the template is told that the model will think.
    pub(super) thinks: bool,
}

impl Chat {
    /// Renders the prompt for the assistant's next turn, sets it on `session`, and returns its
    /// tokens.
    pub(super) fn start_turn(
        &self,
        session: &mut InferenceSession,
        prompt: Prompt,
    ) -> Result<Vec<u32>, Error> {
        let text = self.render(prompt)?;
        session.check_length(text.len() / MAX_TOKEN_BYTES)?;
        let tokens = self.vocabulary.encode(&text)?;
        let blank = self.render(Prompt { turns: &[message("user", "")], ..prompt })?;
        let blank = self.vocabulary.encode(&blank)?;
        let fixed = tokens.iter().zip(&blank).take_while(|(a, b)| a == b).count();
        session.set_prompt(&tokens, fixed.min(tokens.len().saturating_sub(1)))?;
        Ok(tokens)
    }

    pub(super) fn render(&self, prompt: Prompt) -> Result<String, Error> {
        let data = json!(([prompt.preamble, prompt.turns].concat(), prompt.tools)).to_string();
        let (mut messages, tools): (Vec<Value>, Vec<Value>) =
            serde_json::from_str(&self.vocabulary.escape_special_tokens(&data))
                .map_err(Error::invalid)?;
        // This comes after the escaping, since the markers that it writes are real tokens.
        if let Some(format) = &self.format {
            messages = format.fit_to_template(messages, !tools.is_empty());
        }
        self.template.render(&messages, &tools, prompt.thinks)
    }
}
