//! A committed history, which every later release must take up.

use std::{env, fs, path::Path};

use anyhow::Result;
use cantus_core::{Decision, driver::remote::run_of};
use cantus_temporal::{TemporalErrorKind, replay_history};
use prost::Message;
use temporalio_common::protos::temporal::api::history::v1::{History, history_event::Attributes};

use crate::{parity::office, support::Site};

const V1: &[u8] = include_bytes!("../histories/v1.pb");

/// It has calls side by side, a sub-agent with hooks, a time limit and an approval.
const SCRIPT: &str = r#"double {"n":"2"} & triple
clerk {"request":"pay {\"n\":1}"} & double {"n":3}"#;

#[tokio::test(flavor = "multi_thread")]
async fn the_committed_history_replays() -> Result<()> {
    let run = run_of(replay_history(V1).await?)?;
    assert!(run.answer().unwrap().ends_with("[paid 1], 6"), "{run:?}");
    Ok(())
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
        started.input.as_mut().unwrap().payloads[0].data = br#"{"version":2}"#.into();
    }
    let cases = [
        (other_commands.encode_to_vec(), "nondeterministic"),
        (newer.encode_to_vec(), "the format version is 2"),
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

/// With `CANTUS_RECORD=v2.pb` this also writes the history. Add new ones, and keep the old.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_fresh_history_replays() -> Result<()> {
    let mut site = Site::continuing_after(45).await?;
    site.serve(office());
    let handle = site.run(SCRIPT).start().await?;
    handle.decide(&handle.wait().await?.pending()[0].id, Decision::Allow).await?;
    assert!(site.replay(&handle.wait().await?).await?.len() > 1);
    if let Ok(name) = env::var("CANTUS_RECORD") {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/histories");
        fs::write(folder.join(name), handle.history().await?)?;
    }
    Ok(())
}
