//! Ids, decisions, cancellation and limits.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::Result;
use cantus_core::{Context, Decision, Failure, Skill, driver::new_run_id, event::Outcome};
use cantus_temporal::{Client, TemporalErrorKind};
use futures_util::TryStreamExt;
use serde_json::json;

use crate::support::{Obedient, Site, agent, double, pay, results, skill, until};

/// A skill that never ends, and counts its starts and then the cancellations that it sees.
fn hang() -> (Skill, Arc<[AtomicUsize; 2]>) {
    let counts = Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]);
    let counted = counts.clone();
    let hang = skill("hang", move |_, context: Context| {
        let counts = counted.clone();
        counts[0].fetch_add(1, SeqCst);
        tokio::spawn(async move {
            context.cancelled().await;
            counts[1].fetch_add(1, SeqCst);
        });
        std::future::pending::<String>()
    });
    (hang, counts)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn long_calls_heartbeat_and_see_cancellation() -> Result<()> {
    let (mut site, (hang, counts)) = (Site::new().await?, hang());
    let clerk = agent(Obedient, [hang.clone()]).build().into_skill("clerk", "Hangs.")?;
    site.serve(agent(Obedient, [hang, double(), clerk]).build());
    let heartbeat = Duration::from_secs(6);
    let run = site.run(r#"hang & double {"n":1} & clerk {"request":"hang"}"#);
    let handle = run.heartbeat_timeout(heartbeat).start().await?;
    until("both calls run", || counts[0].load(SeqCst) == 2).await?;

    tokio::time::sleep(heartbeat * 3 / 2).await;
    let so_far = handle.snapshot().await?.unwrap();
    assert_eq!(so_far.outcome(), &Outcome::Unfinished);
    assert_eq!(Vec::from_iter(results(&so_far).iter().map(|result| result.text())), ["2"]);

    handle.cancel().await?;
    let run = handle.wait().await?;
    assert_eq!(run.outcome(), &Outcome::Cancelled);
    let failures = Vec::from_iter(results(&run).iter().map(|result| result.failure));
    assert_eq!(failures, [None, Some(Failure::Interrupted), Some(Failure::Interrupted)]);
    until("both calls see it", || counts[1].load(SeqCst) == 2).await?;
    site.replay(&run).await?;
    Ok(handle.cancel().await?)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_run_whose_calls_take_every_slot_can_be_cancelled() -> Result<()> {
    let (mut site, (hang, counts)) = (Site::new().await?, hang());
    site.spawn(site.worker(agent(Obedient, [hang]).build()).max_activities(2));
    let handle = site.run("hang & hang & hang").start().await?;
    until("two calls run", || counts[0].load(SeqCst) == 2).await?;

    handle.cancel().await?;
    let run = handle.wait().await?;
    assert_eq!((run.outcome(), results(&run).len()), (&Outcome::Cancelled, 3));
    site.replay(&run).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn limits_hold() -> Result<()> {
    let (mut site, (hang, counts)) = (Site::new().await?, hang());
    let hasty = agent(Obedient, [hang.clone()]).max_time(Duration::from_secs(1)).build();
    site.serve(
        agent(Obedient, [hang, double(), pay(), hasty.into_skill("hasty", "Hangs.")?]).build(),
    );
    let script = "double {\"n\":1}\ndouble {\"n\":2}\ndouble {\"n\":3}";
    assert_eq!(site.run(script).max_iterations(2).await?.outcome(), &Outcome::OutOfIterations);
    assert_eq!(site.run(script).max_total_tokens(20).await?.outcome(), &Outcome::OutOfTokens);

    let time = Duration::from_secs(10);
    let paused = site.run("pay").max_time(time).start().await?;
    let call = paused.wait().await?.pending().remove(0);
    assert_eq!(site.run("hang").max_time(time).await?.outcome(), &Outcome::OutOfTime);
    until("the call sees it", || counts[1].load(SeqCst) == 1).await?;
    paused.decide(call.id, Decision::Allow).await?;
    assert_eq!(paused.wait().await?.answer(), Some("paid 0"), "a pause is not counted");

    let run = site.run(r#"hasty {"request":"hang"}"#).await?;
    assert!(run.answer().unwrap().contains("out of time"), "{run:?}");
    site.replay(&run).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_paused_run_takes_only_decisions_that_it_waits_for() -> Result<()> {
    let mut site = Site::new().await?;
    site.serve(agent(Obedient, [pay()]).build());
    let handle = site.run("pay & pay").start().await?;
    assert_eq!(handle.wait().await?.pending().len(), 2);

    let error = handle.decide("other", Decision::Allow).await.unwrap_err();
    assert_eq!(error.kind(), TemporalErrorKind::Invalid);
    assert!(error.to_string().contains(r#"["c1-0", "c1-1"]"#), "{error}");
    let deep = (0..125).fold(json!(1), |inner, _| json!([inner]));
    assert!(handle.decide("c1-0", Decision::Change(deep)).await.is_err());
    handle.decide("c1-0", Decision::Deny("no".into())).await?;
    assert!(handle.decide("c1-0", Decision::Allow).await.is_err());

    let signal = ["workflow", "signal", "--name", "cantus.decide", "--workflow-id", handle.id()];
    for input in [r#""yes""#, r#"{"version":1,"call":"c1-0","decision":"allow"}"#] {
        site.server.cli(&[&signal[..], &["--input", input]].concat())?;
    }
    assert_eq!(handle.wait().await?.pending().len(), 1);

    handle.cancel().await?;
    let run = handle.wait().await?;
    assert_eq!(run.outcome(), &Outcome::Cancelled);
    let failures = Vec::from_iter(results(&run).iter().map(|result| result.failure));
    assert_eq!(failures, [Some(Failure::Denied), Some(Failure::NotRun)]);
    assert_eq!(handle.pending().await?, []);
    site.replay(&run).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn an_id_names_one_run() -> Result<()> {
    let (mut site, id) = (Site::new().await?, format!("借書 {}", new_run_id()));
    let handle = site.run("pay").id(&id).start().await?;
    assert!(handle.snapshot().await?.is_none());
    let again = site.run("pay").id(&id).start().await.unwrap_err();
    assert_eq!(again.kind(), TemporalErrorKind::AlreadyStarted, "{again}");
    for id in ["", "a/b", &"x".repeat(256)] {
        assert_eq!(site.run("pay").id(id).await.unwrap_err().kind(), TemporalErrorKind::Invalid);
    }
    let missing = site.client.attach(&*new_run_id());
    assert_eq!(missing.wait().await.unwrap_err().kind(), TemporalErrorKind::NotFound);
    assert_eq!(missing.cancel().await.unwrap_err().kind(), TemporalErrorKind::NotFound);

    site.serve(agent(Obedient, [pay()]).build());
    assert_eq!(site.client.attach(&id).wait().await?.id(), id);
    site.server.cli(&[
        "workflow",
        "terminate",
        "--workflow-id",
        &id,
        "--reason",
        "closing time",
    ])?;
    let error = handle.wait().await.unwrap_err();
    assert_eq!(error.to_string(), "the workflow was terminated: closing time");
    assert_eq!(error.run().unwrap().pending().len(), 1);
    assert!(handle.events().try_collect::<Vec<_>>().await.is_err());
    assert_eq!(handle.pending().await?, []);

    let elsewhere = Client::builder(site.server.address()).namespace("nowhere").connect().await?;
    let error = elsewhere.worker("queue", agent(Obedient, []).build()).run().await.unwrap_err();
    assert_eq!(error.kind(), TemporalErrorKind::NotFound, "{error:?}");
    assert!(error.to_string().contains("nowhere"), "{error}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_worker_that_shuts_down_finishes_its_calls() -> Result<()> {
    let mut site = Site::new().await?;
    let started = Arc::new(tokio::sync::Notify::new());
    let starts = started.clone();
    let slow = skill("slow", move |_, _| {
        starts.notify_one();
        async {
            tokio::time::sleep(Duration::from_secs(2)).await;
            "done"
        }
    });
    let agent = agent(Obedient, [slow]).build();
    let handle = site.run("slow").start().await?;
    site.worker(agent.clone()).run_until(started.notified()).await?;
    site.serve(agent);
    assert_eq!(handle.wait().await?.answer(), Some("done"));
    Ok(())
}
