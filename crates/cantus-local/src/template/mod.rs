//! A model's own chat template, run as Hugging Face's transformers runs it.

mod python;
#[cfg(test)]
mod tests;

use minijinja::{Environment, ErrorKind, context, value::ValueKind};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::python::python_json;
use crate::error::Error;

/// A model's chat templates and special tokens.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ChatSettings {
    pub(crate) template: String,
    /// Takes the place of `template` when there are tools.
    pub(crate) tool_template: Option<String>,
    pub(crate) bos: String,
    pub(crate) eos: String,
    /// Tokens besides `eos` that end a turn.
    pub(crate) stops: Vec<u32>,
}

impl ChatSettings {
    /// Fails unless the template can render a question.
    pub(crate) fn check(&self) -> Result<(), Error> {
        const QUESTION: &str = "Is this rendered?";
        if self.template.is_empty() {
            return Err(Error::Unsupported(
                "weights with no chat template: use a chat model".into(),
            ));
        }
        let text = Template::new(self)?.render(&[message("user", QUESTION)], &[], false)?;
        match text.contains(QUESTION) {
            true => Ok(()),
            false => Err(Error::invalid("chat template: it leaves out the user's message")),
        }
    }

    /// The template for a conversation with tools.
    pub(crate) fn template_for_tools(&self) -> &str {
        self.tool_template.as_ref().unwrap_or(&self.template)
    }
}

pub(crate) fn message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

pub(crate) struct Template(Environment<'static>);

impl Template {
    pub(crate) fn new(settings: &ChatSettings) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_trim_blocks(true);
        environment.set_lstrip_blocks(true);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_formatter(|out, _, value| Ok(out.write_str(&python::str(value))?));
        environment.add_global("bos_token", settings.bos.clone());
        environment.add_global("eos_token", settings.eos.clone());
        environment.add_filter("tojson", python::tojson);
        environment.add_filter("string", python::str);
        environment.add_test("iterable", |value: &minijinja::Value| {
            value.kind() != ValueKind::None && value.try_iter().is_ok()
        });
        environment
            .add_function("raise_exception", |message: String| Err::<(), _>(failure(message)));
        environment.add_function("strftime_now", |format: String| {
            jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(failure)
        });

        // transformers' own tag only marks text for training, so any plain block can stand for it.
        let generation = Regex::new(r"(\{%[-+]?\s*(?:end)?)generation(\s*[-+]?%\})");
        let generation = generation.expect("the pattern is valid");
        for (name, source) in
            [("chat", &*settings.template), ("tools", settings.template_for_tools())]
        {
            let source = generation.replace_all(source, "${1}with${2}").into_owned();
            environment.add_template_owned(name, source).map_err(template_error)?;
        }
        Ok(Self(environment))
    }

    /// The prompt for the assistant's turn after `messages`.
    pub(crate) fn render(
        &self,
        messages: &[Value],
        tools: &[Value],
        thinks: bool,
    ) -> Result<String, Error> {
        let rendered =
            self.render_exactly(messages, tools, thinks).or_else(|error| match messages {
                // Some templates have no system turn.
                [system, user, rest @ ..] if system["role"] == "system" => {
                    let texts = [system, user].map(|it| it["content"].as_str().unwrap_or_default());
                    let merged = message("user", &texts.join("\n\n"));
                    self.render_exactly(&[&[merged], rest].concat(), tools, thinks)
                }
                _ => Err(error),
            });
        rendered.map_err(template_error)
    }

    fn render_exactly(
        &self,
        messages: &[Value],
        tools: &[Value],
        thinks: bool,
    ) -> Result<String, minijinja::Error> {
        let tools = (!tools.is_empty()).then_some(tools);
        self.0.get_template(if tools.is_some() { "tools" } else { "chat" })?.render(context! {
            messages, tools, documents => (), add_generation_prompt => true,
            enable_thinking => thinks, thinking => thinks,
        })
    }
}

fn failure(message: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.to_string())
}

fn template_error(error: minijinja::Error) -> Error {
    Error::invalid(format!("chat template: {error}"))
}
