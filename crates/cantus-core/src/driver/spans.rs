//! `tracing` spans in OpenTelemetry's GenAI conventions. A field's value is worked out only if a
//! subscriber wants its span.

use serde_json::{Value, json};
use tracing::{Span, field::Empty, info_span};

use crate::{
    Call, Message, Part, Role,
    config::Config,
    event::{EventKind, Outcome},
    machine::Machine,
    model::{Finish, ModelError, Reply, Request, Usage},
};

/// The providers that the conventions have another name for.
const PROVIDERS: [(&str, &str); 6] = [
    ("azure", "azure.ai.openai"),
    ("bedrock", "aws.bedrock"),
    ("gemini", "gcp.gemini"),
    ("mistral", "mistral_ai"),
    ("vertex", "gcp.vertex_ai"),
    ("xai", "x_ai"),
];

pub(super) fn run(agent: &Config, machine: &Machine) -> Span {
    let (_, model) = provider_and_model(agent.model.name());
    info_span!(
        target: "cantus",
        "invoke_agent",
        otel.name = format!("invoke_agent {}", agent.name),
        otel.status_code = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = agent.name,
        gen_ai.request.model = model,
        "gen_ai.output.type" = machine.setup().output.as_ref().map(|_| "json"),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.output_tokens = Empty,
        cantus.run.id = &**machine.id(),
        cantus.run.outcome = Empty,
        "error.type" = Empty,
    )
}

/// `spent` leaves out what earlier spans of the run have reported.
pub(super) fn end_run(span: &Span, outcome: &Outcome, spent: Usage) {
    if span.is_disabled() {
        return;
    }
    span.record("cantus.run.outcome", variant(outcome));
    if spent != Usage::default() {
        record_usage(span, spent.input, spent.output);
    }
    if matches!(outcome, Outcome::Failed(_)) {
        record_error(span, outcome);
    }
}

pub(super) fn chat(agent: &Config, model: &str, request: &Request) -> Span {
    let (provider, model) = provider_and_model(model);
    let span = info_span!(
        target: "cantus",
        "chat",
        otel.name = format!("chat {model}"),
        otel.kind = "client",
        otel.status_code = Empty,
        gen_ai.operation.name = "chat",
        gen_ai.provider.name = provider,
        gen_ai.request.model = model,
        "gen_ai.output.type" = request.output.as_ref().map(|_| "json"),
        gen_ai.usage.input_tokens = Empty,
        gen_ai.usage.cache_read.input_tokens = Empty,
        gen_ai.usage.cache_creation.input_tokens = Empty,
        gen_ai.usage.reasoning.output_tokens = Empty,
        gen_ai.response.model = Empty,
        gen_ai.response.id = Empty,
        // The model fills these in.
        server.address = Empty,
        server.port = Empty,
        gen_ai.usage.output_tokens = Empty,
        gen_ai.system_instructions = Empty,
        gen_ai.input.messages = Empty,
        gen_ai.output.messages = Empty,
        "error.type" = Empty,
    );
    if wants_content(&span, agent) {
        let system = json!([{"type": "text", "content": request.system}]);
        span.record("gen_ai.system_instructions", system.to_string());
        let messages = Value::from_iter(request.messages.iter().map(message));
        span.record("gen_ai.input.messages", messages.to_string());
    }
    span
}

pub(super) fn end_chat(span: &Span, agent: &Config, reply: &Result<Reply, ModelError>) {
    let reply = match reply {
        Ok(reply) => reply,
        Err(error) => return record_error(span, &error.kind()),
    };
    if let Some(usage) = reply.usage {
        record_usage(span, usage.input, usage.output);
        span.record("gen_ai.usage.cache_read.input_tokens", signed(usage.cached));
        let if_any = |count| (count > 0).then(|| signed(count));
        span.record("gen_ai.usage.cache_creation.input_tokens", if_any(usage.cache_writes));
        span.record("gen_ai.usage.reasoning.output_tokens", if_any(usage.reasoning));
    }
    if let Some((provider, model)) = reply.model.as_deref().map(provider_and_model) {
        span.record("gen_ai.provider.name", provider).record("gen_ai.response.model", model);
    }
    span.record("gen_ai.response.id", reply.id.as_deref());
    if wants_content(span, agent) {
        let turn = Message::new(Role::Assistant, reply.parts.clone());
        let mut output = message(&turn);
        output["finish_reason"] = json!(match reply.finish {
            Finish::Truncated => "length",
            Finish::Refused(_) => "content_filter",
            Finish::Complete | Finish::Paused | Finish::Other(_) => {
                if turn.calls().next().is_some() { "tool_call" } else { "stop" }
            }
        });
        span.record("gen_ai.output.messages", json!([output]).to_string());
    }
}

pub(super) fn call(agent: &Config, call: &Call) -> Span {
    info_span!(
        target: "cantus",
        "execute_tool",
        otel.name = format!("execute_tool {}", call.name),
        otel.status_code = Empty,
        otel.status_description = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.agent.name = agent.name,
        "gen_ai.tool.type" = "function",
        gen_ai.tool.name = call.name,
        gen_ai.tool.call.id = call.id,
        gen_ai.tool.call.arguments = agent.trace_content.then_some(&*call.arguments),
        gen_ai.tool.call.result = Empty,
        "error.type" = Empty,
    )
}

pub(super) fn end_call(span: &Span, agent: &Config, ended: &EventKind) {
    let EventKind::CallEnded { result, .. } = ended else { return };
    if let Some(failure) = &result.failure {
        record_error(span, failure);
    }
    if wants_content(span, agent) {
        // The conventions keep `result` for a call that succeeded.
        let field = match result.failure {
            None => "gen_ai.tool.call.result",
            Some(_) => "otel.status_description",
        };
        span.record(field, result.text());
    }
}

fn provider_and_model(name: &str) -> (&str, &str) {
    // A fallback's turn is asked of its first model.
    let name = name.split('|').next().unwrap_or(name);
    let (provider, model) = name.split_once(':').unwrap_or((name, name));
    let conventional = PROVIDERS.iter().find(|(ours, _)| *ours == provider);
    (conventional.map_or(provider, |(_, theirs)| theirs), model)
}

fn wants_content(span: &Span, agent: &Config) -> bool {
    agent.trace_content && !span.is_disabled()
}

fn record_usage(span: &Span, input: u64, output: u64) {
    span.record("gen_ai.usage.input_tokens", signed(input));
    span.record("gen_ai.usage.output_tokens", signed(output));
}

/// OpenTelemetry has no unsigned numbers, and would turn one into text.
fn signed(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

fn record_error(span: &Span, kind: &impl serde::Serialize) {
    span.record("otel.status_code", "ERROR").record("error.type", variant(kind));
}

/// The name of an enum's variant, without what it holds, which may be content.
fn variant(value: &impl serde::Serialize) -> Option<String> {
    let value = serde_json::to_value(value).ok()?;
    let tag = value.as_object().and_then(|tagged| tagged.keys().next().cloned());
    tag.or_else(|| value.as_str().map(str::to_owned))
}

fn message(message: &Message) -> Value {
    let role = match message.role {
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Skill => "tool",
    };
    let part = |part: &Part| match part {
        Part::Text(text) | Part::Recalled(text) => Some(json!({"type": "text", "content": text})),
        Part::Call(call) => Some(
            json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}),
        ),
        Part::Result(result) => {
            Some(json!({"type": "tool_call_response", "id": result.id, "response": result.text()}))
        }
        Part::Json(_) | Part::Image(_) | Part::Attachment(_) | Part::Opaque(_) => None,
    };
    json!({"role": role, "parts": Value::from_iter(message.parts.iter().filter_map(part))})
}
