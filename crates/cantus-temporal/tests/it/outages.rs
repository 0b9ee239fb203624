//! Runs outlast the servers that they stand on.

use anyhow::Result;
use cantus_core::{Decision, Run, event::EventKind};
use cantus_memory::Bm25Memory;
use cantus_temporal::TemporalErrorKind;
use xtask::{postgres::Postgres, temporal::Temporal};

use crate::support::{Obedient, Site, agent, double, pay, until};

fn recalled(run: &Run) -> Vec<&str> {
    let memories = run.stream().iter().flat_map(|event| match &event.kind {
        EventKind::Recalled { memories, .. } => &memories[..],
        _ => &[],
    });
    memories.map(|memory| &*memory.id).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal and Postgres"]
async fn workers_share_a_memory_and_wait_out_its_restart() -> Result<()> {
    let (mut site, postgres) = (Site::new().await?, Postgres::new()?);
    let url = postgres.database()?;
    let librarian =
        async || anyhow::Ok(agent(Obedient, []).memory(Bm25Memory::connect(&url).await?).build());

    let told = site.run("say 我對花生過敏").scope("ann").start().await?;
    site.worker(librarian().await?).run_until(told.wait()).await?;
    site.serve(librarian().await?);

    postgres.crash()?;
    let asked = site.run("say 過敏嗎").scope("ann").start().await?;
    let describe = ["workflow", "describe", "--workflow-id", asked.id()];
    let has_failed = || site.server.cli(&describe).unwrap().contains("LastFailure");
    until("the recall has failed", has_failed).await?;
    postgres.start()?;
    assert_eq!(recalled(&asked.wait().await?), [told.id()]);
    assert!(recalled(&site.run("say 過敏嗎").scope("bob").await?).is_empty());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_run_and_its_worker_outlast_a_crash_of_temporal() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut site = Site::on(Temporal::with_file(&folder.path().join("temporal.db"))?).await?;
    site.serve(agent(Obedient, [double(), pay()]).build());
    let handle = site.run("double {\"n\":1}\npay {\"n\":2}").start().await?;
    let call = handle.wait().await?.pending().remove(0);

    site.server.crash();
    let error = handle.decide(&call.id, Decision::Allow).await.unwrap_err();
    assert_eq!(error.kind(), TemporalErrorKind::Unavailable, "{error}");

    site.server.start()?;
    handle.decide(&call.id, Decision::Allow).await?;
    assert_eq!(handle.wait().await?.answer(), Some("2, paid 2"));
    Ok(())
}
