//! Large images, questions, arguments and registries.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    thread,
};

use cantus_core::{Image, Outcome, Param};
use serde::Serialize;

use super::*;

fn png(bytes: usize) -> Image {
    Image::new("image/png", vec![7; bytes])
}

async fn result_of<T: Serialize + 'static>(give: fn() -> T) -> Vec<Part> {
    let model = ScriptedModel::new().call("look", "{}").say("done");
    let look = Skill::builder("look").build(give).unwrap();
    results(&agent(&model, [look]).run("go").await.unwrap()).remove(0).parts
}

#[tokio::test]
async fn images_reach_the_model_as_images_in_whatever_holds_them() {
    #[derive(Serialize)]
    struct Page {
        title: &'static str,
        figures: Vec<Image>,
    }
    let [small, large] = [png(3), png(90_000)].map(Part::Image);
    assert_eq!(result_of(|| vec![png(3), png(90_000)]).await, [small.clone(), large.clone()]);
    assert_eq!(result_of(|| Some(png(3))).await, [small]);
    assert_eq!(result_of(|| None::<Image>).await, [Part::Json(Value::Null)]);
    assert_eq!(result_of(Vec::<Image>::new).await, [Part::Json(json!([]))]);
    let page = Part::Json(json!({"title": "潮汐", "figures": ["[image 1]"]}));
    assert_eq!(
        result_of(|| Page { title: "潮汐", figures: vec![png(90_000)] }).await,
        [page, large]
    );

    let table = || json!({"media_type": "text/csv", "base64": "YSxi"});
    assert_eq!(result_of(table).await, [Part::Json(table())]);
}

#[tokio::test]
async fn images_have_a_limit_of_their_own() {
    let huge = || Image::from_base64("image/png", "A".repeat(100 << 20));
    let told = Part::text_of(&result_of(huge).await);
    assert!(told.contains("78643200 bytes, and the limit is 67108864"), "{told}");

    let model = ScriptedModel::new().say("seen");
    let agent = builder(&model, []).max_image_bytes(10).build();
    let error = agent.run(Message::user("Look").with(png(5)).with(png(6))).await.unwrap_err();
    assert!(error.to_string().contains("11 bytes, and `max_image_bytes` is 10"), "{error}");
    assert!(model.requests().is_empty());
    assert!(agent.run(Message::user("Look").with(png(10))).await.is_ok());
}

#[tokio::test]
async fn long_arguments_are_checked_off_the_runtime_and_recorded_once() {
    let (runtime, on_runtime) = (thread::current().id(), Arc::new(AtomicBool::new(false)));
    let noted = on_runtime.clone();
    let ids = Param::new("ids").with_check(move |_: &Vec<u32>| {
        noted.fetch_or(thread::current().id() == runtime, SeqCst);
        Ok::<_, Infallible>(())
    });
    let tally = Skill::builder("tally").param(ids).build(|ids: Vec<u32>| ids.len()).unwrap();
    let arguments = json!({"ids": vec!["7"; 50_000]}).to_string();
    let agent = agent(&ScriptedModel::new().call("tally", &arguments).say("done"), [tally.clone()]);
    let run = agent.run("go").await.unwrap();
    assert_eq!(texts(&run), ["50000"]);
    assert_eq!(
        count(&run, |kind| matches!(kind, EventKind::CallChecked { arguments: None, .. })),
        1
    );

    let registry = Registry::new();
    registry.register(tally).unwrap();
    assert_eq!(registry.call("tally", &arguments).await.unwrap(), 50_000);
    assert!(!on_runtime.load(SeqCst));

    // Release 0.1 recorded them a second time.
    let mut events = json!(run.stream());
    events[3]["kind"]["call_checked"]["arguments"] = json!({"ids": vec![7; 50_000]});
    agent.replay(&stored(&serde_json::from_value::<Vec<Event>>(events).unwrap())).await.unwrap();
}

#[tokio::test]
async fn choosing_among_many_skills_leaves_the_runtime_free_and_counts_as_the_runs_time() {
    let skills = (0..300).map(|n| constant(&format!("skill{n}"), "查詢天氣", json!(n)));
    let model = ScriptedModel::new().say("done");
    let agent = builder(&model, skills).build();
    let question: String = ('一'..='龥').cycle().take(300_000).collect();

    let mut run = agent.run(question).max_time(Duration::from_millis(1)).into_future();
    assert!(futures_util::FutureExt::now_or_never(&mut run).is_none());
    assert_eq!((run.await.unwrap().outcome(), model.requests().len()), (&Outcome::OutOfTime, 0));
}
