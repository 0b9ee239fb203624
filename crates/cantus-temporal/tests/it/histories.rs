//! Committed histories, which every later release must take up.

use std::time::Duration;

use anyhow::{Context, Result};
use cantus_core::{Decision, driver::Scheduler};
use cantus_temporal::{TemporalErrorKind, replay_history};
use futures_util::future::try_join_all;
use prost::Message;
use temporalio_common::protos::temporal::api::history::v1::{History, history_event::Attributes};

use crate::{parity::office, support::Site};

const V1: &[u8] = include_bytes!("../histories/v1.pb");

/// Release 0.1 continued it as new at every step, and left it with a sub-agent that is paused.
const V1_MID_RUN: &[u8] = include_bytes!("../histories/v1-mid-run.pb");

/// Release 0.1 let its sub-agent spend past the caller's limit, and ran an approved call unbound.
const V1_OVERSPENT: &[u8] = include_bytes!("../histories/v1-overspent.pb");

/// It has guards, steering, a handoff, a deferred call, a kept result and a run within a skill.
const V2: &[u8] = include_bytes!("../histories/v2.pb");

/// It has calls side by side, a sub-agent with hooks, a time limit and an approval.
const SCRIPT: &str = r#"double {"n":"2"} & triple
clerk {"request":"pay {\"n\":1}"} & double {"n":3}"#;

#[tokio::test(flavor = "multi_thread")]
async fn the_committed_history_replays() -> Result<()> {
    let events = replay_history(V1).await?;
    let run = Scheduler::after(&events)?.into_run(events);
    assert!(run.answer().unwrap().ends_with("[paid 1], 6"), "{run:?}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn so_does_that_of_version_2() -> Result<()> {
    let events = replay_history(V2).await?;
    assert_eq!(Scheduler::after(&events)?.into_run(events).answer(), Some("my ***"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn histories_that_were_left_in_mid_run_replay() -> Result<()> {
    for (history, waiting, tokens) in
        [(V1_MID_RUN, "c3-0/c3-0", 60), (V1_OVERSPENT, "c1-0/c5-0", 60)]
    {
        let events = replay_history(history).await?;
        let run = Scheduler::after(&events)?.into_run(events);
        assert_eq!((&*run.pending()[0].id, run.usage().total()), (waiting, tokens));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_run_finishes_from_each_state_that_version_1_stored() -> Result<()> {
    let mut site = Site::new().await?;
    site.serve(office());
    let inputs = History::decode(V1_MID_RUN)?.events.into_iter().filter_map(|event| {
        let Attributes::WorkflowExecutionStartedEventAttributes(started) = event.attributes? else {
            return None;
        };
        let input = String::from_utf8(started.input?.payloads.remove(0).data).ok()?;
        // The run's ten minutes have long passed.
        Some(input.replace(r#""time":600000000,"#, r#""time":null,"#))
    });
    let finished =
        inputs.enumerate().map(|(at, input)| finish(&site, format!("{}-{at}", site.queue), input));
    let results = try_join_all(finished).await?;
    assert!(results.len() > 5);
    for result in results {
        assert!(result.contains("4, [2], [paid 1], paid 2"), "{result}");
    }
    Ok(())
}

/// Starts a workflow from `input`, approves every call, and gives what Temporal says of its end.
async fn finish(site: &Site, id: String, input: String) -> Result<String> {
    let workflow = |verb, more: &[&str]| {
        site.server.cli(&[&["workflow", verb, "--workflow-id", &id], more].concat())
    };
    workflow("start", &["--type", "cantus.run", "--task-queue", &site.queue, "--input", &input])?;
    let handle = site.client.attach(&id);
    loop {
        for call in handle.pending().await? {
            handle.decide(call.id, Decision::Allow).await?;
        }
        let last = History::decode(&*handle.history().await?)?.events.pop().context("no event")?;
        if let Some(
            Attributes::WorkflowExecutionCompletedEventAttributes(_)
            | Attributes::WorkflowExecutionFailedEventAttributes(_)
            | Attributes::WorkflowExecutionTerminatedEventAttributes(_),
        ) = last.attributes
        {
            return workflow("result", &[]);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn another_history_does_not() -> Result<()> {
    let (mut other_commands, mut newer) = (History::decode(V1)?, History::decode(V1)?);
    for event in &mut other_commands.events {
        if let Some(Attributes::ActivityTaskScheduledEventAttributes(activity)) =
            &mut event.attributes
        {
            activity.activity_type.as_mut().unwrap().name = "other".into();
        }
    }
    if let Some(Attributes::WorkflowExecutionStartedEventAttributes(started)) =
        &mut newer.events[0].attributes
    {
        started.input.as_mut().unwrap().payloads[0].data = br#"{"version":3}"#.into();
    }
    let cases = [
        (other_commands.encode_to_vec(), "nondeterministic"),
        (newer.encode_to_vec(), "the format version is 3"),
        (V1[..100].to_vec(), "failed to decode"),
        (Vec::new(), "empty"),
    ];
    for (history, fault) in cases {
        let error = replay_history(history).await.unwrap_err();
        assert_eq!(error.kind(), TemporalErrorKind::Incompatible);
        assert!(error.to_string().contains(fault), "{error}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_fresh_history_replays() -> Result<()> {
    let mut site = Site::continuing_after(45).await?;
    site.serve(office());
    let handle = site.run(SCRIPT).start().await?;
    handle.decide(&handle.wait().await?.pending()[0].id, Decision::Allow).await?;
    assert!(site.replay(&handle.wait().await?).await?.len() > 1);
    Ok(())
}
