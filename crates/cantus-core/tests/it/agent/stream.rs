use cantus_core::{Outcome, blocking};
use futures_util::StreamExt;

use super::*;

fn script() -> ScriptedModel {
    ScriptedModel::new().call("nap", "{}").say("It is 零 seconds.")
}

#[tokio::test]
async fn the_stream_gives_the_runs_events_and_the_text_as_it_comes() {
    let mut stream = agent(&script(), [nap()]).run("go").events();
    let live: Vec<Event> = stream.by_ref().collect().await;
    let run = stream.finish().await.unwrap();

    let pieces: Vec<_> = live.iter().filter_map(Event::text_delta).collect();
    assert_eq!(pieces, ["It ", "is ", "零 ", "seconds."]);
    let kept: Vec<_> = live.iter().filter(|event| event.text_delta().is_none()).cloned().collect();
    assert_eq!(kept, run.stream());
}

#[tokio::test]
async fn a_stream_ends_on_the_error_whether_or_not_the_run_started() {
    let agent = agent(&ScriptedModel::new(), []);
    for (run, told) in [
        (agent.run("go"), "no turn left"),
        (agent.run("go").journal("no/such/folder/run.jsonl"), "run.jsonl"),
    ] {
        let events: Vec<_> = run.events().collect().await;
        let errors: Vec<_> = (events.iter())
            .filter_map(|event| match &event.kind {
                EventKind::Ended { outcome: Outcome::Failed(error), .. } => Some(error),
                _ => None,
            })
            .collect();
        assert!(matches!(errors[..], [error] if error.contains(told)), "{errors:?}");
    }
}

#[tokio::test]
async fn an_observer_sees_everything_and_changes_nothing_even_if_it_panics() {
    let seen = Arc::new(Mutex::new(0));
    let counter = seen.clone();
    let agent = builder(&script(), [nap()])
        .observer(|_: &Event| panic!("a bug in the dashboard"))
        .observer(move |_: &Event| *counter.lock().unwrap() += 1);
    let run = agent.build().run("go").await.unwrap();
    assert_eq!(run.answer(), Some("It is 零 seconds."));
    assert_eq!(*seen.lock().unwrap(), run.stream().len() + 4);
}

#[test]
fn a_program_with_no_runtime_can_wait_and_iterate() {
    let run = blocking::wait(agent(&script(), [nap()]).run("go")).unwrap();
    assert_eq!(run.answer(), Some("It is 零 seconds."));
    let events = blocking::iter(agent(&script(), [nap()]).run("go").events());
    assert_eq!(events.filter(|event| event.text_delta().is_some()).count(), 4);
}

#[tokio::test]
async fn waiting_inside_a_runtime_does_not_panic() {
    assert_eq!(texts(&blocking::wait(agent(&script(), [nap()]).run("go")).unwrap()), ["0"]);
}
