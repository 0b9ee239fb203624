use std::io;

use cantus_core::model::Usage;
use tracing::instrument::WithSubscriber;
use tracing_subscriber::fmt::format::FmtSpan;

use super::*;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

async fn spans(trace_content: bool) -> String {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(move || writer.clone());
    let mut answer = say("secret answer");
    answer.usage = Some(Usage::new(70, 0, 9));
    let model = ScriptedModel::new().call("leak", r#"{"n":31337}"#).then(answer);
    let leak = skill("leak", async |_, _| Err("secret result".into()));
    let agent = builder(&model, [leak])
        .name("clerk")
        .system("secret prompt")
        .trace_content(trace_content)
        .build();
    agent.run("secret question").into_future().with_subscriber(subscriber.finish()).await.unwrap();
    String::from_utf8(log.0.lock().unwrap().clone()).unwrap()
}

/// In a process of its own, since `tracing` caches for all threads whether a span is wanted.
#[tokio::test]
async fn spans_follow_the_conventions_and_hold_content_only_if_asked() {
    if process::role().is_none() {
        let child = process::child(
            "agent::spans::spans_follow_the_conventions_and_hold_content_only_if_asked",
            "alone",
        )
        .output()
        .unwrap();
        return assert!(child.status.success(), "{}", String::from_utf8_lossy(&child.stderr));
    }
    let plain = spans(false).await;
    for field in [
        "invoke_agent clerk",
        "chat model",
        "execute_tool leak",
        "gen_ai.usage.input_tokens=70",
        r#"error.type="error""#,
    ] {
        assert!(plain.contains(field), "{field} is not in {plain}");
    }
    assert!(!plain.contains("secret") && !plain.contains(":31337"), "{plain}");

    let full = spans(true).await;
    for content in ["secret prompt", "secret question", ":31337", "secret result", "secret answer"]
    {
        assert!(full.contains(content), "{content} is not in {full}");
    }
}
