//! Stopping, outages, and what an evaluation leaves on disk.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex},
};

use cantus_core::{
    Agent, Journal, Part, Registry,
    model::{ModelError, ModelErrorKind, Reply},
    testing::ScriptedModel,
};
use cantus_eval::{Case, Eval, Report, Verdict};
use tokio::sync::{Barrier, Notify};

use crate::obedient;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/results-1.jsonl");

fn cases() -> [Case; 3] {
    ["a", "A", "../甲"].map(|id| Case::new(id, "hello").says("yes"))
}

fn agreeing(model: ScriptedModel) -> ScriptedModel {
    model.otherwise(|_| Reply::new([Part::Text("yes".into())]))
}

/// Gives the report, and how many requests it took.
async fn evaluate(folder: &Path, model: ScriptedModel, system: &str) -> (Report, usize) {
    let agent = Agent::builder(model.clone()).system(system).registry(Registry::new()).build();
    let report = Eval::new(cases(), folder).agent("one", agent).concurrency(1).await.unwrap();
    (report, model.requests().len())
}

#[tokio::test]
async fn an_outage_counts_apart_and_only_it_is_tried_again() {
    let folder = tempfile::tempdir().unwrap();
    let down = || ModelError::new(ModelErrorKind::Unavailable, "down");
    let flaky = || agreeing(ScriptedModel::new().say("no").fail(down()));
    let (report, _) = evaluate(folder.path(), flaky(), "").await;
    let score = &report.scores[0];
    assert_eq!((score.passed, score.failed, score.outages, score.rate), (1, 1, 1, Some(0.5)));
    assert!(report.shortfall(0.5).is_none() && report.require(0.5).is_err());

    let (report, requests) = evaluate(folder.path(), agreeing(ScriptedModel::new()), "").await;
    assert_eq!((report.resumed, requests, report.scores[0].passed), (2, 1, 2));
    for attempt in &report.attempts {
        let run = Journal::new(folder.path().join(&attempt.journals[0])).read().unwrap();
        assert_eq!(run.answer() == Some("yes"), attempt.verdict == Verdict::Passed);
    }
    assert_eq!(fs::read_dir(folder.path().join("one")).unwrap().count(), 3);

    // A finished evaluation starts anew, and so does a stopped one whose agent has changed.
    assert_eq!(evaluate(folder.path(), flaky(), "").await.1, 3);
    assert_eq!(evaluate(folder.path(), agreeing(ScriptedModel::new()), "Be brief.").await.1, 3);
}

#[tokio::test]
async fn a_stopped_evaluation_goes_on_past_a_torn_line() {
    let (folder, stuck) = (tempfile::tempdir().unwrap(), Arc::new(Notify::new()));
    let agent = |stuck: Option<Arc<Notify>>| {
        let hook = async move |message: cantus_core::Message, _| {
            if let Some(stuck) = stuck.filter(|_| message.text() == "second") {
                stuck.notify_one();
                std::future::pending::<()>().await;
            }
            cantus_core::Decision::Allow
        };
        obedient().check_input(hook).build()
    };
    let eval = |agent| {
        Eval::new(["first", "second"].map(|it| Case::new(it, it)), &folder)
            .agent("a", agent)
            .concurrency(1)
    };
    let running = tokio::spawn(eval(agent(Some(stuck.clone()))).into_future());
    stuck.notified().await;
    assert!(
        eval(agent(None)).await.unwrap_err().to_string().contains("another evaluation is running")
    );
    running.abort();
    running.await.unwrap_err();

    let results = folder.path().join("results.jsonl");
    fs::write(&results, fs::read_to_string(&results).unwrap() + r#"{"attempt":{"fing"#).unwrap();
    let seen = Arc::<Mutex<Vec<_>>>::default();
    let log = seen.clone();
    let progress = move |it: &cantus_eval::Attempt, done, total| {
        log.lock().unwrap().push((it.case.clone(), done, total))
    };
    eval(agent(None)).progress(progress).await.unwrap().require(1.0).unwrap();
    assert_eq!(*seen.lock().unwrap(), [("second".to_owned(), 2, 2)]);
}

#[tokio::test]
async fn attempts_run_side_by_side() {
    let (folder, all) = (tempfile::tempdir().unwrap(), Arc::new(Barrier::new(12)));
    let meet = async move |_, _| {
        all.wait().await;
        cantus_core::Decision::Allow
    };
    let agent = obedient().check_input(meet).build();
    let eval =
        Eval::new(cases(), &folder).agent("one", agent.clone()).agent("two", agent).repeats(2);
    let report = eval.concurrency(12).await.unwrap();
    assert!(
        report.attempts.iter().all(|attempt| attempt.findings[0].holds)
            && report.attempts.len() == 12
    );
}

#[tokio::test]
async fn version_1_is_a_baseline_and_no_other_file_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let eval =
        || Eval::new(cases(), &folder).agent("one", Agent::new(agreeing(ScriptedModel::new())));
    let comparison = eval().baseline(FIXTURE).await.unwrap().comparisons.remove(0);
    assert_eq!((comparison.cases, comparison.better), (2, vec!["a".to_owned()]));

    let newer = fs::read_to_string(FIXTURE).unwrap().replace(r#""version":1"#, r#""version":2"#);
    for (text, said) in [(newer.as_str(), "version 2"), ("my notes", "does not hold the results")] {
        fs::write(folder.path().join("results.jsonl"), text).unwrap();
        assert!(eval().await.unwrap_err().to_string().contains(said));
        assert_eq!(fs::read_to_string(folder.path().join("results.jsonl")).unwrap(), text);
    }
}

#[tokio::test]
async fn a_folder_that_is_its_own_baseline_keeps_it_through_an_outage() {
    let folder = tempfile::tempdir().unwrap();
    evaluate(folder.path(), agreeing(ScriptedModel::new()), "").await;
    let worse = async |model: ScriptedModel| {
        let agent = Agent::new(model.otherwise(|_| Reply::new([Part::Text("no".into())])));
        let eval = Eval::new(cases(), &folder).agent("one", agent).baseline(&folder);
        eval.await.unwrap().comparisons.remove(0).worse.len()
    };
    let down = ModelError::new(ModelErrorKind::Unavailable, "down");
    assert_eq!(worse(ScriptedModel::new().fail(down)).await, 2);
    assert_eq!(worse(ScriptedModel::new()).await, 3);
    assert_eq!(worse(ScriptedModel::new()).await, 0);
}
