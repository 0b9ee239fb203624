//! How the providers read real services' replies, played back from a file over loopback.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, Result, bail};
use axum::{Router, extract::Path, http::StatusCode, routing::post};
use cantus::{
    Part,
    model::{Anthropic, Deltas, Gemini, Model, ModelError, OpenAi, Reply, Request},
};
use cantus_bench::{Options, read_cases, spread};
use serde::Deserialize;

#[derive(Deserialize)]
struct Recording {
    id: String,
    api: String,
    status: u16,
    body: String,
    stream: bool,
    text: Option<String>,
    calls: Option<Vec<String>>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let data = options.data.as_deref().context("pass the recordings as --data FILE")?;
    let recordings: Arc<[Recording]> =
        spread(read_cases(data)?, options.limit.unwrap_or(usize::MAX)).into();
    let url = serve(recordings.clone()).await?;
    // Each measure's passes and cases.
    let mut tallies = BTreeMap::<&str, (u32, u32)>::new();
    let mut errors = BTreeMap::<_, u32>::new();
    for (index, recording) in recordings.iter().enumerate() {
        let mut count = |measure, passed: bool, seen: String| {
            let tally = tallies.entry(measure).or_default();
            *tally = (tally.0 + u32::from(passed), tally.1 + 1);
            if !passed {
                eprintln!("  {measure}: {}: {seen:.200}", recording.id);
            }
        };
        let reply = recording.play(&format!("{url}/{index}/v1")).await?;
        if let Err(error) = &reply {
            *errors
                .entry(format!("status {} is {:?}", recording.status, error.kind()))
                .or_default() += 1;
        }
        if let (Some(text), Some(calls)) = (&recording.text, &recording.calls) {
            let parts = reply.as_ref().map_or(&[][..], |reply| &reply.parts);
            let said = reply.as_ref().map_or_else(ToString::to_string, |_| Part::text_of(parts));
            let called =
                Vec::from_iter(reply.iter().flat_map(Reply::calls).map(|it| it.name.clone()));
            let bare = |text: &str| String::from_iter(text.split_whitespace());
            count("text is right", bare(&said) == bare(text), said);
            count("calls are right", called == *calls, format!("{called:?}"));
        }
        let Ok(reply) = reply else { continue };
        let usage = reply.usage.unwrap_or_default();
        if let Some(total) = recording.last_count(&["total_tokens", "totalTokenCount"]) {
            count(
                "usage adds up to the stated total",
                usage.total() == total,
                format!("{usage:?}, not {total}"),
            );
        } else if let Some(output) = recording.last_count(&["output_tokens"]) {
            count(
                "usage has the stated output",
                usage.output == output,
                format!("{usage:?}, not {output}"),
            );
        }
        let priced = tallies.entry("the cost is known").or_default();
        *priced = (priced.0 + u32::from(usage.cost().is_some()), priced.1 + 1);
    }
    for (measure, (passes, cases)) in tallies {
        options.report(measure, passes.into(), &format!("of {cases}"));
    }
    errors.iter().for_each(|(error, count)| options.report(error, (*count).into(), "errors"));
    Ok(())
}

async fn serve(recordings: Arc<[Recording]>) -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let answer = async move |Path((index, _)): Path<(usize, String)>| {
        let Recording { status, body, .. } = &recordings[index];
        (StatusCode::from_u16(*status).unwrap_or_default(), body.clone())
    };
    tokio::spawn(
        axum::serve(listener, Router::new().route("/{index}/{*route}", post(answer))).into_future(),
    );
    Ok(url)
}

impl Recording {
    async fn play(&self, url: &str) -> Result<Result<Reply, ModelError>> {
        macro_rules! at_mock {
            ($model:expr) => {
                Box::new(
                    $model
                        .with_base_url(url)
                        .with_key("none")
                        .with_retries(0)
                        .with_streaming(self.stream),
                )
            };
        }
        let model: Box<dyn Model> = match self.api.as_str() {
            "chat" => at_mock!(OpenAi::new("m")),
            "responses" => at_mock!(OpenAi::new("m").with_responses_api()),
            "messages" => at_mock!(Anthropic::new("m")),
            "gemini" => at_mock!(Gemini::new("m")),
            other => bail!("{} has the unknown API {other:?}", self.id),
        };
        Ok(model.reply(Request::new(["Hi".into()]), Deltas::new(drop)).await)
    }

    /// The last number under one of `keys`, found without the readers that are being checked.
    fn last_count(&self, keys: &[&str]) -> Option<u64> {
        let (_, after) =
            keys.iter().find_map(|key| self.body.rsplit_once(&format!("\"{key}\":")))?;
        after.trim_start().split(|char: char| !char.is_ascii_digit()).next()?.parse().ok()
    }
}
