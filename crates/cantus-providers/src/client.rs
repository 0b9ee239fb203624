//! One turn of any provider: prepare it, send it, and turn what comes back into a reply.

use std::{
    fmt,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use cantus_core::{
    Opaque, Part, Role,
    model::{Delta, Deltas, ModelError, ModelErrorKind, Reply, Request},
};
use serde_json::{Value, json};

use crate::{
    ToolChoice,
    arguments::StreamedArguments,
    history,
    json::patch,
    schema::{Tool, wire_name},
    settings::ModelSettings,
    transport::{Endpoint, Provider, ResponseParser},
};

/// What every provider's model holds.
#[derive(Clone)]
pub(crate) struct ModelClient {
    /// The model as the server names it.
    pub(crate) model: String,
    /// The model as events name it.
    pub(crate) name: String,
    pub(crate) endpoint: Endpoint,
    pub(crate) settings: ModelSettings,
}

impl ModelClient {
    pub(crate) fn new(provider: &'static Provider, model: String) -> Self {
        let name = format!("{}:{model}", provider.name);
        Self { model, name, endpoint: Endpoint::new(provider), settings: ModelSettings::default() }
    }

    /// Prepares `request` for a wire format. `format`, such as `chat.1`, also tags the opaque parts
    /// that this format stores in histories.
    pub(crate) fn turn<'a>(
        &'a self,
        format: &str,
        request: &'a Request,
        deltas: Deltas,
    ) -> Result<ProviderTurn<'a>, ModelError> {
        if self.settings.no_images && history::has_image(&request.messages) {
            let message = format!("{} does not take images", self.name);
            return Err(ModelError::new(ModelErrorKind::Unsupported, message));
        }
        let native_output = (self.settings.native_output)
            .unwrap_or_else(|| request.skills.is_empty() || self.endpoint.is_official_host());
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
            arguments: Mutex::default(),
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

/// Leaves the settings out, as an extra body field may hold a key.
impl fmt::Debug for ModelClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.name).field(&self.endpoint).finish_non_exhaustive()
    }
}

/// Implements `Model` for a type that holds a [`ModelClient`] as `client`, and has a method
/// `take_turn`.
macro_rules! impl_model {
    ($provider:ty) => {
        impl cantus_core::model::Model for $provider {
            fn name(&self) -> &str {
                &self.client.name
            }

            fn context_size(&self) -> Option<usize> {
                self.client.settings.context_size
            }

            fn reply(
                &self,
                request: Request,
                deltas: Deltas,
            ) -> cantus_core::BoxFuture<'_, Result<Reply, ModelError>> {
                Box::pin(self.take_turn(request, deltas))
            }
        }
    };
}
pub(crate) use impl_model;

/// One request to a provider, prepared as far as all wire formats agree.
pub(crate) struct ProviderTurn<'a> {
    client: &'a ModelClient,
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
    deltas: Deltas,
    has_emitted: AtomicBool,
    arguments: Mutex<StreamedArguments>,
}

impl ProviderTurn<'_> {
    pub(crate) fn streams(&self) -> bool {
        !self.settings.no_streaming
    }

    /// Posts `body` to `path`, and reads each attempt's response with a new parser.
    pub(crate) async fn send<R: ResponseParser<Output = Reply>>(
        &self,
        path: &str,
        mut body: Value,
        parser: impl Fn() -> R,
    ) -> Result<Reply, ModelError> {
        for changes in &self.settings.patches {
            patch(&mut body, changes.clone());
        }
        let parser = || {
            *self.arguments() = StreamedArguments::default();
            parser()
        };
        let mut reply =
            self.client.endpoint.post(path, body, parser, || !self.has_emitted()).await?;
        for part in &mut reply.parts {
            if let Part::Call(call) = part {
                call.name = self.skill_name(&call.name).unwrap_or(&call.name).to_owned();
            }
        }
        self.complete_arguments(&reply);
        Ok(reply)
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
        self.emit(Delta::Text, text);
    }

    /// Streams a piece of the reasoning, if the caller is listening.
    pub(crate) fn emit_reasoning(&self, text: &str) {
        self.emit(Delta::Reasoning, text);
    }

    /// Streams a piece of the arguments of the reply's call at `index`, named as it was sent.
    pub(crate) fn emit_arguments(&self, index: usize, name: &str, piece: &str) {
        if self.deltas.is_watched() {
            let delta =
                self.arguments().extend(index, self.skill_name(name).unwrap_or(name), piece);
            delta.into_iter().for_each(|delta| self.deltas.send(delta));
        }
    }

    /// Streams whatever it takes for the pieces to add up to the arguments in `reply`.
    pub(crate) fn complete_arguments(&self, reply: &Reply) {
        for (index, call) in reply.calls().enumerate().filter(|_| self.deltas.is_watched()) {
            let delta = self.arguments().complete(index, call);
            delta.into_iter().for_each(|delta| self.deltas.send(delta));
        }
    }

    fn arguments(&self) -> MutexGuard<'_, StreamedArguments> {
        self.arguments.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn emit(&self, delta: fn(String) -> Delta, text: &str) {
        if !text.is_empty() && self.deltas.is_watched() {
            self.has_emitted.store(true, Ordering::Relaxed);
            self.deltas.send(delta(text.to_owned()));
        }
    }

    /// An opaque part with `data` to send back to this server, under one of the keys that
    /// [`history`] reads.
    pub(crate) fn opaque_part(&self, key: &str, data: Value) -> Part {
        Part::Opaque(Opaque::new(&self.origin, json!({ key: data })))
    }
}
