//! Runs against the server's real limits on payloads, workflow tasks and histories.

use anyhow::Result;
use cantus_core::{
    Call, Conversation, Decision, Failure, Image, Message, Part, Role,
    event::EventKind,
    model::{Reply, Request},
    testing::ScriptedModel,
};
use cantus_temporal::{TemporalErrorKind, replay_history};
use temporalio_common::protos::temporal::api::enums::v1::WorkflowTaskFailedCause;

use crate::support::{Obedient, Site, agent, double, pay, results, skill};

fn conversation(exchanges: usize, bytes_each: usize) -> Conversation {
    let answer = Message::new(Role::Assistant, [Part::Text("x".repeat(bytes_each))]);
    (0..exchanges).flat_map(|_| [Message::user("More."), answer.clone()]).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_run_outgrows_one_history_and_one_payload() -> Result<()> {
    const PAGES: u64 = 14;
    let mut site = Site::new().await?;
    let read_on = |request: &Request| {
        let last = request.messages.iter().flat_map(Message::calls).last();
        let next = last.map_or(0, |call| call.id.parse::<u64>().unwrap() + 1);
        let call = Call::new(next.to_string(), "page", format!(r#"{{"n":{next}}}"#));
        Reply::new([if next < PAGES { Part::Call(call) } else { Part::Text("read".into()) }])
    };
    let page = skill("page", async |_, _| "書".repeat(60_000));
    site.serve(
        agent(ScriptedModel::new().otherwise(read_on), [page]).max_result_bytes(200_000).build(),
    );

    let run = site.run("Read.").await?;
    assert_eq!(run.answer(), Some("read"));
    assert_eq!(
        Vec::from_iter(results(&run).iter().map(|result| result.text().len())),
        [180_000; PAGES as usize]
    );
    assert!(run.stream().iter().any(|event| matches!(event.kind, EventKind::Compacted { .. })));
    assert!(site.replay(&run).await?.len() >= 3);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_conversation_near_the_limit_goes_on() -> Result<()> {
    let mut site = Site::new().await?;
    site.serve(agent(Obedient, [double()]).build());
    let script = "double {\"n\":1}\ndouble {\"n\":2}";

    let kept = site.run(script).conversation(conversation(14, 100_000)).await?;
    assert_eq!((kept.answer(), kept.conversation().messages().len()), (Some("2, 4"), 34));
    assert!(site.replay(&kept).await?.len() > 1);

    let cut = site.run(script).conversation(conversation(18, 100_000)).await?;
    assert_eq!(cut.answer(), Some("2, 4"));
    assert!(cut.conversation().messages().len() < 30);

    let error = site.run(script).conversation(conversation(20, 100_000)).await.unwrap_err();
    assert_eq!(error.kind(), TemporalErrorKind::Invalid);
    assert!(error.to_string().contains("may take 1900000"), "{error}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn large_results_never_halt_a_workflow() -> Result<()> {
    let mut site = Site::new().await?;
    let scan = skill("scan", async |n, _| Image::from_base64("image/png", "A".repeat(n as usize)));
    site.serve(agent(Obedient, [scan]).build());

    let run = site.run(r#"scan {"n":3000000}"#).await?;
    assert_eq!(results(&run)[0].failure, Some(Failure::Error));
    assert!(run.answer().unwrap().starts_with("The call ran"), "{run:?}");

    // Together these are more than one workflow task, or one request, can hold.
    // The server closes a task by force if over 2 MB of results come in while it runs.
    site.harmless.push(WorkflowTaskFailedCause::ForceCloseCommand);
    let error = site.run([r#"scan {"n":1200000}"#; 4].join(" & ")).await.unwrap_err();
    assert!(error.to_string().starts_with("the request takes 48"), "{error}");
    assert_eq!(results(error.run().unwrap()).len(), 4);
    site.replay(error.run().unwrap()).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn an_approval_outlasts_the_first_history() -> Result<()> {
    let mut site = Site::continuing_after(1).await?;
    site.serve(agent(Obedient, [double(), pay()]).build());
    let handle = site.run("double\npay").start().await?;
    let paused = handle.wait().await?;
    let pending = paused.pending();

    let first = site.replay(&paused).await?.remove(0);
    let delete = ["workflow", "delete", "--workflow-id", handle.id(), "--run-id", &first];
    site.server.cli(&delete)?;
    let error = loop {
        match handle.snapshot().await {
            Ok(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
            Err(error) => break error,
        }
    };
    assert!(error.to_string().contains("retention"), "{error}");

    assert_eq!(handle.pending().await?, pending);
    assert_eq!(replay_history(handle.history().await?).await?.last(), paused.stream().last());
    handle.decide(&pending[0].id, Decision::Allow).await?;
    let result = site.server.cli(&["workflow", "result", "--workflow-id", handle.id()])?;
    assert!(result.contains("0, paid 0"), "{result}");
    Ok(())
}
