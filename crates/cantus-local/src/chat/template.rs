//! A model's own chat template, run as Hugging Face's transformers runs it.

use std::sync::Arc;

use minijinja::{Environment, ErrorKind, context, value::Kwargs};
use serde_json::{Value, json};

use super::schema::python_json;
use crate::{
    error::Error,
    inference::{InferenceSession, Vocabulary},
    weights::ChatSettings,
};

/// No token is longer, so a text past this many bytes for each token of context cannot fit.
const MAX_TOKEN_BYTES: usize = 128;

pub(super) struct Template {
    environment: Environment<'static>,
    vocabulary: Arc<Vocabulary>,
}

pub(super) fn message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

impl Template {
    pub(super) fn new(settings: &ChatSettings, vocabulary: Arc<Vocabulary>) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_global("bos_token", settings.bos.clone());
        environment.add_global("eos_token", settings.eos.clone());
        environment.add_filter("tojson", |value: minijinja::Value, _: Kwargs| python_json(&value));
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(minijinja::Error::new(ErrorKind::InvalidOperation, message))
        });
        environment
            .add_template_owned("chat", settings.template.clone())
            .map_err(template_error)?;
        Ok(Self { environment, vocabulary })
    }

    /// Renders the prompt for the assistant's next turn, sets it on `session`, and returns its
    /// tokens. `preamble` is the same in every run, so its KV cache can be saved; `rest` is not.
    pub(super) fn start_turn(
        &self,
        session: &mut InferenceSession,
        preamble: &[Value],
        rest: &[Value],
        tools: &[Value],
    ) -> Result<Vec<u32>, Error> {
        let text = self.render(&[preamble, rest].concat(), tools)?;
        session.check_length(text.len() / MAX_TOKEN_BYTES)?;
        let tokens = self.vocabulary.encode(&text)?;
        let blank = self.render(&[preamble, &[message("user", "")]].concat(), tools)?;
        let blank = self.vocabulary.encode(&blank)?;
        let fixed = tokens.iter().zip(&blank).take_while(|(a, b)| a == b).count();
        session.set_prompt(&tokens, fixed.min(tokens.len().saturating_sub(1)))?;
        Ok(tokens)
    }

    fn render(&self, messages: &[Value], tools: &[Value]) -> Result<String, Error> {
        let data = json!([messages, (!tools.is_empty()).then_some(tools)]).to_string();
        let (mut messages, tools): (Vec<Value>, Value) =
            serde_json::from_str(&self.vocabulary.escape_special_tokens(&data))
                .map_err(Error::invalid)?;
        let template = self.environment.get_template("chat").map_err(template_error)?;
        let render = |messages: &[Value]| {
            template.render(
                context!(messages, tools, add_generation_prompt => true, enable_thinking => false),
            )
        };
        let rendered = render(&messages).or_else(|error| match &mut messages[..] {
            // Some templates have no system turn.
            [system, user, ..] if system["role"] == "system" => {
                let texts = [&*system, &*user].map(|m| m["content"].as_str().unwrap_or_default());
                user["content"] = texts.join("\n\n").into();
                render(&messages[1..])
            }
            _ => Err(error),
        });
        rendered.map_err(template_error)
    }
}

fn template_error(error: minijinja::Error) -> Error {
    Error::invalid(format!("chat template: {error}"))
}
