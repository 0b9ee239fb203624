//! Exports a run's spans by OTLP over HTTP.
//!
//! ```sh
//! OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:4318 cargo run -p cantus-example-otlp
//! ```
//!
//! With `--content` the spans also hold the prompts, arguments and results.

use anyhow::{Context as _, Result};
use cantus::{blocking, prelude::*, testing::ScriptedModel};
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    prelude::*,
};

/// Search the library catalogue.
#[skill]
fn search_book(topic: String) -> Vec<String> {
    vec![format!("A history of {topic}")]
}

fn main() -> Result<()> {
    let provider = SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name("librarian").build())
        .with_batch_exporter(SpanExporter::builder().with_http().build()?)
        .build();
    let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("cantus"));
    tracing_subscriber::registry()
        .with(spans.with_filter(Targets::new().with_target("cantus", LevelFilter::INFO)))
        .init();

    let model = ScriptedModel::new()
        .call("search_book", r#"{"topic":"tides"}"#)
        .say("We have A history of tides.");
    let with_content = std::env::args().any(|argument| argument == "--content");
    let agent = Agent::builder(model).name("librarian").trace_content(with_content).build();
    let run = blocking::wait(agent.run("Find a book on tides"))?;
    println!("{}", run.answer().unwrap_or_default());

    // Spans go out in batches, and the last one only now.
    provider.force_flush().context("the collector did not take the spans")?;
    Ok(provider.shutdown()?)
}
