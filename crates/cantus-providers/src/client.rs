//! One turn of any provider: prepare it, send it, and turn what comes back into a reply.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering},
};

use cantus_core::{
    Opaque, Part, Role,
    model::{Delta, Deltas, ModelError, ModelErrorKind, Reply, Request},
};
use serde_json::{Value, json};

use crate::{
    ToolChoice, history,
    json::patch,
    schema::{Tool, wire_name},
    settings::Settings,
    transport::{Endpoint, Reader, Service},
};

/// What every provider's model holds.
#[derive(Clone)]
pub(crate) struct Client {
    /// The model as the server names it.
    pub(crate) model: String,
    /// The model as events name it.
    pub(crate) name: String,
    pub(crate) endpoint: Endpoint,
    pub(crate) settings: Settings,
}

impl Client {
    pub(crate) fn new(service: &'static Service, model: String) -> Self {
        let name = format!("{}:{model}", service.name);
        Self { model, name, endpoint: Endpoint::new(service), settings: Settings::default() }
    }

    /// Prepares `request` for the wire format `format`, which also names and versions the opaque
    /// data that the format stores in histories.
    pub(crate) fn turn<'a>(
        &'a self,
        format: &str,
        request: &'a Request,
        deltas: Deltas,
    ) -> Result<Turn<'a>, ModelError> {
        if self.settings.no_images && history::has_image(&request.messages) {
            let message = format!("{} does not take images", self.name);
            return Err(ModelError::new(ModelErrorKind::Unsupported, message));
        }
        let native_output = (self.settings.native_output)
            .unwrap_or_else(|| request.skills.is_empty() || self.endpoint.is_providers_own());
        let output = request.output.as_deref().filter(|_| native_output);
        Ok(Turn {
            client: self,
            model: &self.model,
            settings: &self.settings,
            request,
            tools: request.skills.iter().map(|spec| Tool::new(spec)).collect::<Result<_, _>>()?,
            choice: self.choice(request)?,
            output: output.map(Tool::new).transpose()?,
            origin: format!("{format}@{}", self.endpoint.server()?),
            deltas,
            was_seen: AtomicBool::new(false),
        })
    }

    fn choice(&self, request: &Request) -> Result<Option<ToolChoice>, ModelError> {
        let follows_user = request.messages.last().is_some_and(|last| last.role == Role::User)
            && !request.asks_to_mend();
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
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.name).field(&self.endpoint).finish_non_exhaustive()
    }
}

/// Implements `Model` for a type that holds a [`Client`] as `client`, and has a method `take_turn`.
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

/// A request in the terms that all wire formats share.
pub(crate) struct Turn<'a> {
    client: &'a Client,
    pub(crate) model: &'a str,
    pub(crate) settings: &'a Settings,
    pub(crate) request: &'a Request,
    pub(crate) tools: Vec<Tool>,
    pub(crate) choice: Option<ToolChoice>,
    /// The schema of typed output, if the server is to enforce it.
    pub(crate) output: Option<Tool>,
    /// Marks the opaque parts that this server made.
    pub(crate) origin: String,
    deltas: Deltas,
    was_seen: AtomicBool,
}

impl Turn<'_> {
    pub(crate) fn streams(&self) -> bool {
        !self.settings.no_streaming
    }

    /// Posts `body` to `path`, and reads each attempt's answer with a new reader.
    pub(crate) async fn send<R: Reader<Output = Reply>>(
        &self,
        path: &str,
        mut body: Value,
        reader: impl Fn() -> R,
    ) -> Result<Reply, ModelError> {
        for changes in &self.settings.patches {
            patch(&mut body, changes.clone());
        }
        let mut reply = self.client.endpoint.post(path, body, reader, || !self.was_seen()).await?;
        for part in &mut reply.parts {
            if let Part::Call(call) = part {
                call.name = self.skill_name(&call.name).unwrap_or(&call.name).to_owned();
            }
        }
        Ok(reply)
    }

    /// Whether a watcher has seen part of a reply, after which no other may be asked for.
    pub(crate) fn was_seen(&self) -> bool {
        self.was_seen.load(Ordering::Relaxed)
    }

    /// The skill that was sent under the name `sent`.
    pub(crate) fn skill_name(&self, sent: &str) -> Option<&str> {
        let index = self.tools.iter().position(|tool| tool.name == sent)?;
        Some(&self.request.skills[index].name)
    }

    /// Passes more of the answer to whoever watches.
    pub(crate) fn show_text(&self, text: &str) {
        self.show(Delta::Text, text);
    }

    /// Passes more of the reasoning to whoever watches.
    pub(crate) fn show_reasoning(&self, text: &str) {
        self.show(Delta::Reasoning, text);
    }

    fn show(&self, delta: fn(String) -> Delta, text: &str) {
        if !text.is_empty() && self.deltas.is_watched() {
            self.was_seen.store(true, Ordering::Relaxed);
            self.deltas.send(delta(text.to_owned()));
        }
    }

    /// Data to carry back to this server, under one of the keys that [`history`] reads.
    pub(crate) fn keep(&self, key: &str, data: Value) -> Part {
        Part::Opaque(Opaque::new(&self.origin, json!({ key: data })))
    }
}
