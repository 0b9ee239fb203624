use cantus_core::model::Usage;
use tracing::instrument::WithSubscriber;
use tracing_subscriber::fmt::format::FmtSpan;

use super::*;

/// The line of each span that `run` closes.
async fn logged(run: impl Future<Output = ()>) -> String {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt()
        .with_ansi(false)
        .with_span_events(FmtSpan::CLOSE)
        .with_writer(Arc::new(log.reopen().unwrap()));
    run.with_subscriber(subscriber.finish()).await;
    std::fs::read_to_string(log).unwrap()
}

async fn spans(trace_content: bool) -> String {
    let mut answer = say("secret answer");
    answer.usage = Some(Usage::new(70, 0, 9));
    let model = ScriptedModel::new().call("leak", r#"{"n":31337}"#).then(answer);
    let leak = skill("leak", async |_, _| Err("secret result".into()));
    let agent = builder(&model, [leak])
        .name("clerk")
        .system("secret prompt")
        .trace_content(trace_content)
        .build();
    logged(async { drop(agent.run("secret question").await.unwrap()) }).await
}

/// A run that is resumed after a turn of 70 tokens, and whose sub-agent fails.
async fn spans_of_a_resume() -> String {
    let turn = |input| {
        let mut reply = Reply::new([Part::Call(Call::new("", "ask", r#"{"request":"go"}"#))]);
        reply.usage = Some(Usage::new(input, 0, 9));
        reply
    };
    let mute = agent(&ScriptedModel::new(), []).into_skill("ask", "Asks.").unwrap();
    let agent = agent(&ScriptedModel::new().then(turn(70)).then(turn(5)), [mute]);
    let run = agent.run("go").max_iterations(1).await.unwrap();
    logged(async { drop(agent.resume(run).max_iterations(2).await.unwrap()) }).await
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
        let passed = String::from_utf8_lossy(&child.stdout).contains(" 1 passed");
        return assert!(passed, "{}", String::from_utf8_lossy(&child.stderr));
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

    assert!(!full.contains("gen_ai.tool.call.result"), "a failure is no result: {full}");

    let resumed = spans_of_a_resume().await;
    let [.., call, run] = &Vec::from_iter(resumed.lines())[..] else { panic!("{resumed}") };
    assert!(call.contains("execute_tool ask") && call.contains("error.type"), "{call}");
    assert!(run.contains("gen_ai.usage.input_tokens=5 "), "{run}");
}
