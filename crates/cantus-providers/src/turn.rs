//! One turn of any provider: prepare it, send it, and turn what comes back into a reply.

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicBool, Ordering},
};

use cantus_core::{
    Opaque, Part, Role,
    model::{Delta, Deltas, ModelError, ModelErrorKind, Reply, Request},
};
use serde_json::{Value, json};

use crate::{
    ToolChoice,
    arguments::StreamedArguments,
    client::ModelClient,
    schema::{Tool, wire_name},
    settings::ModelSettings,
    thought::{ThoughtSplitter, answer_in},
    transport::ResponseParser,
};

impl ModelClient {
    /// Prepares `request` for a wire format. `format`, such as `chat.1`, also tags the opaque parts
    /// that this format stores in histories.
    pub(crate) fn turn<'a>(
        &'a self,
        format: &str,
        request: &'a Request,
        deltas: &'a Deltas,
    ) -> Result<ProviderTurn<'a>, ModelError> {
        let is_reference_server = self.endpoint.is_reference_server();
        let native_output =
            self.settings.native_output.unwrap_or(request.skills.is_empty() || is_reference_server);
        let output = request.output.as_deref().filter(|_| native_output);
        Ok(ProviderTurn {
            client: self,
            model: &self.model,
            settings: &self.settings,
            temperature: request.sampling.temperature.or(self.settings.temperature),
            max_tokens: request.sampling.max_tokens.or(self.settings.max_tokens),
            request,
            tools: request.skills.iter().map(|spec| Tool::new(spec)).collect::<Result<_, _>>()?,
            choice: self.choice(request)?,
            output: output.map(Tool::new).transpose()?,
            origin: format!("{format}@{}", self.endpoint.server()?),
            deltas,
            has_emitted: AtomicBool::new(false),
            may_think_aloud: !is_reference_server,
            streamed: Mutex::default(),
        })
    }

    fn choice(&self, request: &Request) -> Result<Option<ToolChoice>, ModelError> {
        let follows_user = request.messages.last().is_some_and(|last| last.role == Role::User)
            && !request.is_correction;
        Ok(match &self.settings.tool_choice {
            _ if request.skills.is_empty() => None,
            Some(ToolChoice::Required | ToolChoice::Named(_)) if !follows_user => None,
            Some(ToolChoice::Named(name)) => {
                if !request.skills.iter().any(|spec| spec.name == *name) {
                    let message = format!("the tool choice `{name}` is not one of the skills");
                    return Err(ModelError::new(ModelErrorKind::InvalidRequest, message));
                }
                Some(ToolChoice::Named(wire_name(name).into_owned()))
            }
            other => other.clone(),
        })
    }
}

/// One request to a provider, prepared as far as all wire formats agree.
pub(crate) struct ProviderTurn<'a> {
    pub(crate) client: &'a ModelClient,
    pub(crate) model: &'a str,
    pub(crate) settings: &'a ModelSettings,
    /// This and `max_tokens` are the request's, or else those of `settings`.
    pub(crate) temperature: Option<f64>,
    pub(crate) max_tokens: Option<usize>,
    pub(crate) request: &'a Request,
    pub(crate) tools: Vec<Tool>,
    pub(crate) choice: Option<ToolChoice>,
    /// The schema of typed output, if the server is to enforce it.
    pub(crate) output: Option<Tool>,
    /// Marks the opaque parts that this server made.
    pub(crate) origin: String,
    deltas: &'a Deltas,
    has_emitted: AtomicBool,
    /// Whether the server may leave the model's reasoning in the text.
    may_think_aloud: bool,
    streamed: Mutex<Streamed>,
}

/// What one attempt has streamed so far.
#[derive(Default)]
struct Streamed {
    arguments: StreamedArguments,
    text: ThoughtSplitter,
}

impl ProviderTurn<'_> {
    pub(crate) fn streams(&self) -> bool {
        !self.settings.no_streaming
    }

    /// Posts `body` to `path`, and reads each attempt's response with a new parser. If the server
    /// refuses it for a reason that has a workaround, it is changed and sent again.
    pub(crate) async fn send<R: ResponseParser<Output = Reply>>(
        &self,
        path: &str,
        body: Value,
        parser: impl Fn() -> R,
    ) -> Result<Reply, ModelError> {
        let parser = || {
            *self.streamed() = Streamed::default();
            parser()
        };
        let mut body = self.client.workarounds.apply_to(body);
        loop {
            let sent = self.settings.patched(body.value.clone());
            match self.client.endpoint.post(path, sent, &parser, || !self.has_emitted()).await {
                Ok(reply) => return Ok(self.tidy(reply)),
                Err(error) if !self.has_emitted() && body.mend(&error) => {
                    tracing::warn!(model = self.model, %error, "changing requests as the server asks");
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives calls their skills' names and takes reasoning out of the text.
    fn tidy(&self, mut reply: Reply) -> Reply {
        for part in &mut reply.parts {
            if let Part::Call(call) = part {
                call.name = self.skill_name(&call.name).unwrap_or(&call.name).to_owned();
            }
        }
        let first_text = reply.parts.iter_mut().find(|part| matches!(part, Part::Text(_)));
        if let Some(Part::Text(text)) = first_text.filter(|_| self.may_think_aloud) {
            *text = answer_in(text);
            reply.parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        }
        let held = self.streamed().text.end();
        self.emit_split(held);
        self.complete_arguments(&reply);
        reply
    }

    /// Whether text or reasoning has reached the caller, which a retry would repeat. Arguments do
    /// not count, since their offsets let them start again.
    pub(crate) fn has_emitted(&self) -> bool {
        self.has_emitted.load(Ordering::Relaxed)
    }

    /// The skill that was sent under the name `sent`.
    pub(crate) fn skill_name(&self, sent: &str) -> Option<&str> {
        let index = self.tools.iter().position(|tool| tool.name == sent)?;
        Some(&self.request.skills[index].name)
    }

    /// Streams a piece of the answer, if the caller is listening.
    pub(crate) fn emit_text(&self, text: &str) {
        if self.may_think_aloud && self.deltas.is_watched() {
            let split = self.streamed().text.push(text);
            self.emit_split(split);
        } else {
            self.emit(Delta::Text, text);
        }
    }

    fn emit_split(&self, (reasoning, answer): (String, String)) {
        self.emit(Delta::Reasoning, &reasoning);
        self.emit(Delta::Text, &answer);
    }

    /// Streams a piece of the reasoning, if the caller is listening.
    pub(crate) fn emit_reasoning(&self, text: &str) {
        self.emit(Delta::Reasoning, text);
    }

    /// Streams a piece of the arguments of the reply's call at `index`, named as it was sent.
    pub(crate) fn emit_arguments(&self, index: usize, name: &str, piece: &str) {
        if self.deltas.is_watched() {
            let delta = self.streamed().arguments.extend(
                index,
                self.skill_name(name).unwrap_or(name),
                piece,
            );
            delta.into_iter().for_each(|delta| self.deltas.send(delta));
        }
    }

    /// Streams whatever it takes for the pieces to add up to the arguments in `reply`.
    pub(crate) fn complete_arguments(&self, reply: &Reply) {
        for (index, call) in reply.calls().enumerate().filter(|_| self.deltas.is_watched()) {
            let delta = self.streamed().arguments.complete(index, call);
            delta.into_iter().for_each(|delta| self.deltas.send(delta));
        }
    }

    fn streamed(&self) -> MutexGuard<'_, Streamed> {
        self.streamed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn emit(&self, delta: fn(String) -> Delta, text: &str) {
        if !text.is_empty() && self.deltas.is_watched() {
            self.has_emitted.store(true, Ordering::Relaxed);
            self.deltas.send(delta(text.to_owned()));
        }
    }

    /// An opaque part with `data` to send back to this server, under one of the keys that
    /// [`history`](crate::history) reads.
    pub(crate) fn opaque_part(&self, key: &str, data: Value) -> Part {
        Part::Opaque(Opaque::new(&self.origin, json!({ key: data })))
    }
}
