//! Workers in processes of their own, which are killed.

use std::{
    collections::HashMap,
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::Result;
use cantus_core::{Context, Decision, Failure, Skill, event::Outcome};
use cantus_temporal::{Client, RunInfo};
use futures_util::future::try_join_all;
use tokio::io::AsyncReadExt;

use crate::support::{Obedient, Site, agent, results, skill, until};

const WORKER: &str = "CANTUS_TEST_WORKER";

/// A skill whose effect is a line of the ledger: its name, its run and its process. With `n` of 1
/// it then hangs if its process is doomed, so that the kill is sure to find calls under way.
fn effect(name: &'static str, ledger: &Path, is_doomed: bool) -> Skill {
    let ledger = ledger.to_owned();
    skill(name, move |n, context: Context| {
        let line =
            format!("{name} {} {}\n", context.get::<RunInfo>().unwrap().id(), std::process::id());
        let mut ledger = fs::File::options().append(true).open(&ledger).unwrap();
        ledger.write_all(line.as_bytes()).unwrap();
        async move {
            let millis = if is_doomed && n == 1 { 3_600_000 } else { 20 };
            tokio::time::sleep(Duration::from_millis(millis)).await;
            name
        }
    })
}

/// In a child, serves runs until the parent goes away.
async fn serve_if_child() -> Result<()> {
    let Ok(settings) = env::var(WORKER) else { return Ok(()) };
    let (address, queue, ledger, is_doomed): (String, String, PathBuf, bool) =
        serde_json::from_str(&settings)?;
    let effect = |name| effect(name, &ledger, is_doomed);
    let clerk = agent(Obedient, [effect("refund").needs_approval()])
        .build()
        .into_skill("clerk", "Refunds.")?;
    let agent = agent(Obedient, [effect("look").idempotent(), effect("charge"), clerk]).build();
    let worker = Client::connect(address).await?.worker(queue, agent);
    let worker = worker.context_from(|run| Context::new().with(run.clone()));
    // Fewer than there are runs, so that some are rebuilt from their histories.
    let worker = worker.max_cached_runs(100);
    worker.run_until(tokio::io::stdin().read_u8()).await?;
    std::process::exit(0)
}

/// Killed when it is dropped.
struct Process(Child);

impl Process {
    fn start(test: &str, site: &Site, ledger: &Path, is_doomed: bool) -> Result<Self> {
        let settings =
            serde_json::to_string(&(site.server.address(), &site.queue, ledger, is_doomed))?;
        let mut child = Command::new(env::current_exe()?);
        child.args([test, "--ignored", "--nocapture"]).env(WORKER, settings);
        Ok(Self(child.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// The processes that had the effect `name`, by run.
fn effects(ledger: &Path, name: &str) -> HashMap<String, Vec<u32>> {
    let mut effects = HashMap::<_, Vec<_>>::new();
    for line in fs::read_to_string(ledger)
        .unwrap()
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
    {
        let words: Vec<_> = line.split_whitespace().collect();
        if words[0] == name {
            effects.entry(words[1].to_owned()).or_default().push(words[2].parse().unwrap());
        }
    }
    effects
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn two_hundred_runs_outlast_a_killed_worker() -> Result<()> {
    serve_if_child().await?;
    let (site, ledger) = (Site::new().await?, tempfile::NamedTempFile::new()?);
    let (ledger, test) = (ledger.path(), "two_hundred_runs_outlast_a_killed_worker");
    let (doomed, _survivor) =
        (Process::start(test, &site, ledger, true)?, Process::start(test, &site, ledger, false)?);
    let doomed_id = doomed.0.id();
    let start = |at: usize| {
        let script = format!(
            "look {{\"n\":{}}}\ncharge {{\"n\":{}}}",
            u8::from(at.is_multiple_of(4)),
            u8::from(at % 4 == 1)
        );
        site.run(script).heartbeat_timeout(Duration::from_secs(15)).start()
    };
    let handles = try_join_all((0..200).map(start)).await?;

    let hangs = |name, remainder| {
        let effects = effects(ledger, name);
        let mut hanging = handles.iter().skip(remainder).step_by(4);
        hanging.any(|handle| effects.get(handle.id()).is_some_and(|ids| ids.contains(&doomed_id)))
    };
    until("runs are midway", || {
        effects(ledger, "charge").len() >= 50 && hangs("look", 0) && hangs("charge", 1)
    })
    .await?;
    drop(doomed);

    let runs = try_join_all(handles.iter().map(|handle| handle.wait())).await?;
    let (looks, charges) = (effects(ledger, "look"), effects(ledger, "charge"));
    let mut unknown = 0;
    for run in &runs {
        assert_eq!(run.outcome(), &Outcome::Answered);
        let ([look, charge], times) =
            (&results(run)[..], charges.get(run.id()).map_or(0, Vec::len))
        else {
            panic!("{:?}", run.stream())
        };
        assert_eq!(look.text(), "look");
        match charge.failure {
            None => assert_eq!(times, 1),
            failure => {
                assert_eq!(failure, Some(Failure::Interrupted));
                assert!(times <= 1 && run.answer().unwrap().contains("outcome is unknown"));
                unknown += 1;
            }
        }
    }
    let repeated = looks.values().filter(|ids| ids.len() > 1).count();
    eprintln!("{unknown} charges have an unknown outcome, and {repeated} looks were repeated");
    assert!(unknown > 0 && repeated > 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn an_approval_outlasts_every_worker() -> Result<()> {
    serve_if_child().await?;
    let (site, ledger) = (Site::new().await?, tempfile::NamedTempFile::new()?);
    let worker =
        || Process::start("an_approval_outlasts_every_worker", &site, ledger.path(), false);
    let workers = [worker()?, worker()?];
    let script = "charge\nclerk {\"request\":\"refund\"}";
    let (early, late) = (site.run(script).start().await?, site.run(script).start().await?);
    assert_eq!(
        (early.wait().await?.outcome(), late.wait().await?.outcome()),
        (&Outcome::Paused, &Outcome::Paused)
    );
    drop(workers);

    let early = Client::connect(site.server.address()).await?.attach(early.id());
    assert_eq!(early.wait().await?.pending()[0].id, "c3-0/c1-0");
    early.decide("c3-0/c1-0", Decision::Allow).await?;
    assert!(effects(ledger.path(), "refund").is_empty());

    let _worker = worker()?;
    late.decide(&late.pending().await?[0].id, Decision::Allow).await?;
    for handle in [early, late] {
        assert_eq!(handle.wait().await?.answer(), Some("charge, refund"));
        for name in ["charge", "refund"] {
            assert_eq!(effects(ledger.path(), name)[handle.id()].len(), 1);
        }
    }
    Ok(())
}
