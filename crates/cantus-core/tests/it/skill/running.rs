//! Nothing that a skill does gets past its own call.

use std::{
    sync::{Arc, Barrier},
    thread,
    time::Duration,
};

use cantus_core::{CallError, Context, Image, Output, Param, Part, Skill, Spec};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{Mutex, mpsc};

const BRIEF: Duration = Duration::from_millis(20);

async fn run(skill: &Skill, raw: &str) -> Result<Output, CallError> {
    skill.check(raw)?.run(Context::new(), None).await
}

#[derive(JsonSchema)]
struct Bomb;

impl<'de> Deserialize<'de> for Bomb {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        panic!("boom")
    }
}

impl Serialize for Bomb {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        panic!("boom")
    }
}

fn boom<T>() -> T {
    panic!("{}", "boom")
}

#[tokio::test]
async fn a_panic_in_any_of_the_users_code_is_a_result() {
    let builder = || Skill::builder("f").param("x");
    let checked = Param::new("x").with_check(|_: &()| boom::<Result<(), String>>());
    let skills = [
        builder().build(|(): ()| boom::<u8>()),
        builder().build(async |(): ()| boom::<u8>()),
        builder().build(|(): ()| boom::<std::future::Ready<u8>>()),
        builder().build(|_: Bomb| ()),
        builder().build(|(): ()| Bomb),
        builder().build(async |(): ()| Bomb),
        builder().build(|(): ()| ()).map(|skill| skill.needs_approval_if(|_| boom())),
        Skill::builder("f").param(checked).build(|(): ()| ()),
    ];
    for skill in skills {
        assert_eq!(
            run(&skill.unwrap(), r#"{"x":null}"#).await,
            Err(CallError::Panicked("boom".into()))
        );
    }
}

#[tokio::test]
async fn passed_functions_can_fail_or_give_images() {
    let parse = Skill::builder("f").param("x").build_fallible(|x: String| x.parse::<u8>()).unwrap();
    assert_eq!(run(&parse, r#"{"x":"7"}"#).await.unwrap().into_value(), 7);
    let error = CallError::Failed("invalid digit found in string".into());
    assert_eq!(run(&parse, r#"{"x":"a"}"#).await, Err(error));

    let image = || Image::new("image/png", [1]);
    let draw = Skill::builder("f").build_fallible(move || async move { Ok::<_, String>(image()) });
    assert_eq!(run(&draw.unwrap(), "").await.unwrap().into_parts(), [Part::Image(image())]);
}

/// Keeps the test that takes every thread apart from the one whose call must start at once.
static THREADS: Mutex<()> = Mutex::const_new(());

/// A sync skill that reports when it starts, and again once it sees that it is cancelled.
fn until_cancelled() -> (Skill, mpsc::UnboundedReceiver<&'static str>) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let skill = Skill::builder("f").build(move |context: Context| {
        sender.send("started").unwrap();
        tokio::runtime::Handle::current().block_on(context.cancelled());
        sender.send("cancelled").unwrap();
    });
    (skill.unwrap(), receiver)
}

#[tokio::test]
async fn a_timeout_or_a_drop_cancels_the_context() {
    let _alone = THREADS.lock().await;
    let (skill, mut seen) = until_cancelled();
    let call = skill.clone().with_timeout(BRIEF).check("").unwrap();
    let result = call.run(Context::new(), Some(Duration::from_secs(3600))).await;
    assert_eq!(result, Err(CallError::TimedOut(BRIEF)));
    assert_eq!([seen.recv().await, seen.recv().await], [Some("started"), Some("cancelled")]);

    tokio::select! {
        result = run(&skill, "") => panic!("{result:?}"),
        started = seen.recv() => assert_eq!(started, Some("started")),
    }
    assert_eq!(seen.recv().await, Some("cancelled"));
}

#[tokio::test]
async fn sync_skills_run_side_by_side_off_the_runtime() {
    let barrier = Arc::new(Barrier::new(20));
    let meet = Skill::builder("f").build(move || barrier.wait().is_leader()).unwrap();
    let results = futures_util::future::join_all((0..20).map(|_| run(&meet, ""))).await;
    assert_eq!(
        results.iter().filter(|result| **result == Ok(serde_json::json!(true).into())).count(),
        1
    );
}

#[test]
fn hung_skills_hold_up_neither_other_calls_nor_the_runtime() {
    let hang = Skill::builder("f").build(|| thread::sleep(Duration::from_secs(3600))).unwrap();
    let hang = hang.with_timeout(BRIEF);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let _alone = THREADS.lock().await;
        // More than may run at once.
        for result in futures_util::future::join_all((0..600).map(|_| run(&hang, ""))).await {
            assert_eq!(result, Err(CallError::TimedOut(BRIEF)));
        }
        assert_eq!(
            run(&Skill::builder("f").build(|| 1).unwrap(), "").await.unwrap().into_value(),
            1
        );
    });
    drop(runtime);
}

#[tokio::test(start_paused = true)]
async fn progress_starts_a_timeout_again_until_the_cap() {
    let seconds = Duration::from_secs;
    let spec = Spec::new("work", "", json!({ "type": "object" }));
    let work = Skill::from_schema(spec, move |arguments: Value, context: Context| async move {
        for pause in arguments["pauses"].as_array().unwrap() {
            tokio::time::sleep(seconds(pause.as_u64().unwrap())).await;
            context.report_progress("still at it");
        }
        Ok::<_, String>("done")
    });
    let work = work.unwrap().with_timeout(seconds(10)).with_max_time(seconds(30));
    for (pauses, limit) in
        [(json!([9, 9, 9]), None), (json!([9, 11]), Some(10)), (json!([9, 9, 9, 9]), Some(30))]
    {
        let result = work
            .check(&json!({ "pauses": pauses }).to_string())
            .unwrap()
            .run(Context::new(), None)
            .await;
        let passed =
            if let Err(CallError::TimedOut(limit)) = result { Some(limit.as_secs()) } else { None };
        assert_eq!(passed, limit);
    }
}
