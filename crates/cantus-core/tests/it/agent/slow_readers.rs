//! A reader that is slow or has gone harms neither its own run nor another's.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cantus_core::{
    BoxFuture, Journal, Outcome, RunStream,
    model::{Deltas, Model, ModelError},
};
use futures_util::{FutureExt, StreamExt};
use tokio::time::{sleep, timeout};

use super::*;

const LONG: Duration = Duration::from_secs(60);

/// Takes events up to the first that `is`.
async fn read_until(stream: &mut RunStream, is: fn(&EventKind) -> bool) {
    while !is(&stream.next().await.unwrap().kind) {}
}

fn is_call_started(kind: &EventKind) -> bool {
    matches!(kind, EventKind::CallStarted { .. })
}

/// Like a model behind a pool of one connection, which it holds across several waits.
#[derive(Default)]
struct Pooled(tokio::sync::Mutex<()>);

impl Model for Pooled {
    fn name(&self) -> &str {
        "test:pooled"
    }

    fn reply(&self, _: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        Box::pin(async {
            let _connection = self.0.lock().await;
            for _ in 0..3 {
                sleep(Duration::from_millis(10)).await;
            }
            Ok(say("done"))
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_stream_or_future_holds_nothing_that_other_runs_need() {
    let agent = Agent::builder(Pooled::default()).registry(Registry::new()).build();
    let mut stream = agent.run("go").events();
    read_until(&mut stream, |kind| matches!(kind, EventKind::Asked { .. })).await;
    let mut future = agent.run("go").into_future();
    assert!((&mut future).now_or_never().is_none());

    let other = timeout(LONG, agent.run("go")).await.expect("it is not held up");
    for run in [other, stream.finish().await, future.await] {
        assert_eq!(run.unwrap().answer(), Some("done"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn stalled_streams_keep_no_thread_permits() {
    let sleepy = || std::thread::sleep(Duration::from_millis(20));
    let sleepy = Skill::builder("sleepy").build(sleepy).unwrap();
    let model = ScriptedModel::new().otherwise(|request| match results_in(request).len() {
        0 => Reply::new((0..8).map(|_| Part::Call(Call::new("", "sleepy", "{}")))),
        _ => say("done"),
    });
    let (agent, mut stalled) = (agent(&model, [sleepy]), Vec::new());
    for _ in 0..100 {
        let mut stream = agent.run("go").events();
        read_until(&mut stream, is_call_started).await;
        stalled.push(stream);
    }
    let other = timeout(LONG, agent.run("go")).await.expect("it is not held up");
    assert_eq!(failures(&other.unwrap()), [None; 8]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_does_not_make_a_skill_time_out() {
    let quick = skill("quick", async |_, _| {
        for _ in 0..3 {
            sleep(Duration::from_millis(10)).await;
        }
        Ok(json!("in time"))
    });
    let model = ScriptedModel::new().call("quick", "{}").say("done");
    let mut stream =
        agent(&model, [quick.with_timeout(Duration::from_millis(100))]).run("go").events();
    while stream.next().await.is_some() {
        sleep(Duration::from_millis(300)).await;
    }
    assert_eq!(texts(&stream.finish().await.unwrap()), ["in time"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_new_starts_until_the_earlier_events_are_taken() {
    let ledger = Ledger::default();
    let model = ScriptedModel::new().call("pay", r#"{"n":1}"#).say("done");
    let mut stream = agent(&model, [ledger.pay()]).run("go").events();
    let mut done_by_then = Vec::new();
    while stream.next().await.is_some() {
        sleep(LONG).await;
        done_by_then.push((model.requests().len(), ledger.paid().len()));
    }
    // Started; asked and replied; checked; started and ended; asked, a delta, replied and ended.
    let expected = [(0, 0), (1, 0), (1, 0), (1, 0), (1, 1), (1, 1), (2, 1), (2, 1), (2, 1), (2, 1)];
    assert_eq!(done_by_then, expected);
}

#[tokio::test]
async fn a_call_that_ends_while_nobody_reads_reaches_the_journal() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::new(folder.path().join("run.jsonl"));
    let model = ScriptedModel::new().call("double", r#"{"n":21}"#).say("done");
    let agent = agent(&model, [double()]);
    let mut stream = agent.run("go").journal(journal.clone()).events();
    read_until(&mut stream, is_call_started).await;
    let is_written = async {
        while !journal.read().is_ok_and(|run| texts(&run) == ["42"]) {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(LONG / 6, is_written).await.expect("the result is written");
    drop(stream);
    assert_eq!(texts(&agent.resume(journal).await.unwrap()), ["42"]);
}

#[tokio::test]
async fn a_dropped_run_ends_for_its_observers_and_resumes_from_its_journal() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::new(folder.path().join("run.jsonl"));
    let (attempts, endings) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(Vec::new())));
    let (counted, seen) = (attempts.clone(), endings.clone());
    let hangs_once = skill("wait", move |_, _| {
        let wait = if counted.fetch_add(1, SeqCst) == 0 { LONG } else { Duration::ZERO };
        sleep(wait).map(|()| Ok(json!("waited")))
    });
    let inner = ScriptedModel::new().call("wait", "{}").say("inner");
    let clerk = agent(&inner, [hangs_once.idempotent()]).into_skill("clerk", "").unwrap();
    let model = ScriptedModel::new().call("clerk", r#"{"request":"go"}"#).say("done");
    let observer = move |event: &Event| {
        if let EventKind::Ended { outcome, .. } = &event.kind {
            seen.lock().unwrap().push((event.parent.is_some(), outcome.clone()));
        }
    };
    let agent = builder(&model, [clerk]).observer(observer).build();

    let mut stream = agent.run("go").journal(journal.clone()).events();
    while attempts.load(SeqCst) == 0 {
        let _ = timeout(Duration::from_millis(5), stream.next()).await;
    }
    drop(stream);
    assert_eq!(*endings.lock().unwrap(), [(true, Outcome::Cancelled), (false, Outcome::Cancelled)]);

    assert_eq!(journal.read().unwrap().outcome(), &Outcome::Unfinished);
    let run = agent.resume(journal).await.unwrap();
    assert_eq!((texts(&run), attempts.load(SeqCst)), (vec!["inner".into()], 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_journal_resumes_straight_after_its_run_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let model = ScriptedModel::new().otherwise(|request| match results_in(request).len() {
        3 => say("done"),
        n => Reply::new([call("double", n as i64)]),
    });
    let agent = agent(&model, [double().idempotent()]);
    for taken in 3..18 {
        // A slow write is sure to be under way at the drop.
        let slowly = |text: &str| {
            std::thread::sleep(Duration::from_millis(2));
            text.to_owned()
        };
        let path = folder.path().join(format!("{taken}.jsonl"));
        let stream = agent.run("go").journal(Journal::new(&path).with_redaction(slowly)).events();
        stream.take(taken).count().await;
        assert_eq!(texts(&agent.resume(Journal::new(path)).await.unwrap()), ["0", "2", "4"]);
    }
}

#[tokio::test(start_paused = true)]
async fn skills_see_the_task_locals_of_whoever_awaits_the_run() {
    tokio::task_local!(static USER: &'static str);
    let who = skill("who", async |_, _| {
        sleep(Duration::from_secs(1)).await;
        Ok(json!(USER.get()))
    });
    let run = agent(&ScriptedModel::new().call("who", "{}").say("done"), [who]).run("go");
    assert_eq!(texts(&USER.scope("mei", run.into_future()).await.unwrap()), ["mei"]);
}

#[tokio::test(start_paused = true)]
async fn a_models_panic_reaches_the_reader_whoever_was_polling() {
    struct Broken;
    impl Model for Broken {
        fn name(&self) -> &str {
            "test:broken"
        }

        fn reply(&self, _: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
            Box::pin(sleep(Duration::from_secs(1)).map(|()| panic!("a bug")))
        }
    }
    let mut stream = Agent::builder(Broken).registry(Registry::new()).build().run("go").events();
    read_until(&mut stream, |kind| matches!(kind, EventKind::Asked { .. })).await;
    sleep(LONG).await;
    assert!(tokio::spawn(stream.finish()).await.unwrap_err().is_panic());
}
