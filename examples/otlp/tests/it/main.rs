//! The example, against a collector on loopback.

use std::{collections::BTreeMap, process::Output, sync::mpsc};

use axum::{Router, body::Bytes, http::StatusCode, routing::post};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::any_value::Value,
    trace::v1::{Span, span::SpanKind},
};
use prost::Message;
use tokio::{net::TcpListener, process::Command};

/// Runs the example against a collector that answers with `status`. Gives the spans, oldest first.
async fn export(arguments: &[&str], status: StatusCode) -> (Output, Vec<Span>) {
    let (sender, bodies) = mpsc::channel();
    let collect = move |body: Bytes| async move {
        sender.send(body).unwrap();
        status
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}/v1/traces", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/traces", post(collect))).into_future(),
    );

    let mut example = Command::new(env!("CARGO_BIN_EXE_cantus-example-otlp"));
    example.env("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint).env("NO_PROXY", "127.0.0.1");
    let output = example.args(arguments).output().await.unwrap();

    let requests = bodies.try_iter().map(|body| ExportTraceServiceRequest::decode(body).unwrap());
    let scopes = requests
        .flat_map(|request| request.resource_spans)
        .flat_map(|resource| resource.scope_spans);
    let mut spans = Vec::from_iter(scopes.flat_map(|scope| scope.spans));
    spans.sort_by_key(|span| span.start_time_unix_nano);
    (output, spans)
}

fn texts(span: &Span) -> BTreeMap<&str, &str> {
    let texts = span.attributes.iter().filter_map(|attribute| {
        match attribute.value.as_ref()?.value.as_ref()? {
            Value::StringValue(text) => Some((attribute.key.as_str(), text.as_str())),
            _ => None,
        }
    });
    texts.collect()
}

#[tokio::test]
async fn a_run_arrives_as_one_trace_without_its_content() {
    let (output, spans) = export(&[], StatusCode::OK).await;
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        Vec::from_iter(spans.iter().map(|span| (
            &*span.name,
            span.kind(),
            texts(span)["gen_ai.operation.name"]
        ))),
        [
            ("invoke_agent librarian", SpanKind::Internal, "invoke_agent"),
            ("chat model", SpanKind::Client, "chat"),
            ("execute_tool search_book", SpanKind::Internal, "execute_tool"),
            ("chat model", SpanKind::Client, "chat"),
        ]
    );
    for span in &spans[1..] {
        assert_eq!((&span.trace_id, &span.parent_span_id), (&spans[0].trace_id, &spans[0].span_id));
    }
    assert_eq!(texts(&spans[1])["gen_ai.provider.name"], "scripted");
    assert_eq!(texts(&spans[2])["gen_ai.agent.name"], "librarian");
    let all = format!("{spans:?}");
    assert!(!all.contains("tides"), "{all}");
    assert!(!all.contains("gen_ai.usage"), "tokens that were never reported are not zero: {all}");
}

#[tokio::test]
async fn content_arrives_when_asked_for() {
    let (_, spans) = export(&["--content"], StatusCode::OK).await;
    assert!(texts(&spans[1])["gen_ai.input.messages"].contains("Find a book on tides"));
    assert_eq!(texts(&spans[2])["gen_ai.tool.call.arguments"], r#"{"topic":"tides"}"#);
    assert_eq!(texts(&spans[2])["gen_ai.tool.call.result"], r#"["A history of tides"]"#);
    assert!(texts(&spans[3])["gen_ai.output.messages"].contains("We have A history of tides."));
}

#[tokio::test]
async fn a_collector_that_refuses_is_an_error() {
    let (output, _) = export(&[], StatusCode::UNAUTHORIZED).await;
    assert!(!output.status.success());
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("the collector did not take the spans")
    );
}
