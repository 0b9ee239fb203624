//! More than the server holds back, 2 MB or 100 events, comes in while a worker is busy with a run.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use anyhow::Result;
use cantus_core::{
    Decision, Run, Skill,
    event::{Event, EventKind, Observer},
};
use temporalio_common::protos::temporal::api::enums::v1::WorkflowTaskFailedCause;
use tokio::{sync::watch, task::block_in_place};

use crate::support::{Obedient, Site, agent, double, pay, results, skill};

/// An observer that holds up its worker at the first call's end, to leave the burst time.
#[derive(Clone, Default)]
struct Stall {
    has_begun: watch::Sender<bool>,
    seen: Arc<Mutex<Vec<Event>>>,
}

impl Observer for Stall {
    fn observe(&self, event: &Event) {
        self.seen.lock().unwrap().push(event.clone());
        if matches!(event.kind, EventKind::CallEnded { .. }) && !self.has_begun.send_replace(true) {
            block_in_place(|| thread::sleep(Duration::from_secs(2)));
        }
    }
}

impl Stall {
    async fn begun(&self) {
        self.has_begun.subscribe().wait_for(|has_begun| *has_begun).await.unwrap();
    }

    /// The skill `late`, which gives `n` bytes once the stall has begun.
    fn late(&self) -> Skill {
        let stall = self.clone();
        skill("late", move |n, _| {
            let stall = stall.clone();
            async move {
                stall.begun().await;
                "x".repeat(n as usize)
            }
        })
    }

    async fn serve(&self) -> Result<Site> {
        let mut site = Site::new().await?;
        site.harmless.push(WorkflowTaskFailedCause::ForceCloseCommand);
        let agent = agent(Obedient, [double(), pay(), self.late()]).observer(self.clone());
        site.serve(agent.max_concurrent_calls(100).max_result_bytes(1_000_000).build());
        Ok(site)
    }

    /// The history replays, and the observer saw all of it, in order.
    async fn check(&self, site: &Site, run: &Run) -> Result<()> {
        site.replay(run).await?;
        assert!(*self.seen.lock().unwrap() == run.stream());
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn of_many_results() -> Result<()> {
    let stall = Stall::default();
    let site = stall.serve().await?;
    let calls: String = (1..=80).map(|n| format!(r#" & late {{"n":{n}}}"#)).collect();
    let run = site.run(format!("double{calls}\nsay done")).await?;
    assert_eq!((run.answer(), results(&run).len()), (Some("done"), 81));
    stall.check(&site, &run).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn of_large_results() -> Result<()> {
    let stall = Stall::default();
    let site = stall.serve().await?;
    let script = format!("double{}", r#" & late {"n":800000}"#.repeat(3));
    let error = site.run(script).await.unwrap_err();
    assert!(error.to_string().starts_with("the request takes 24"), "{error}");
    stall.check(&site, error.run().unwrap()).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn of_decisions() -> Result<()> {
    let stall = Stall::default();
    let site = stall.serve().await?;
    let handle = site.run("pay & pay & pay\nsay done").start().await?;
    handle.wait().await?;
    handle.decide("c1-0", Decision::Allow).await?;
    stall.begun().await;
    let stop = Decision::Stop("x".repeat(1_100_000));
    tokio::try_join!(handle.decide("c1-1", stop.clone()), handle.decide("c1-2", stop))?;
    let run = handle.wait().await?;
    assert_eq!(results(&run).len(), 3);
    stall.check(&site, &run).await
}
