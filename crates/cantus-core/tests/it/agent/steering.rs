//! Messages into a run, and what comes out of it while it goes.

use cantus_core::{
    BoxFuture, Cancel, Cause, Decision, Image, Journal, Outcome, SteeringError,
    model::{Delta, Deltas, Model, ModelError},
};
use futures_util::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::{memory::Notebook, *};

const SECOND: Duration = Duration::from_secs(1);

/// Takes two seconds for a turn, with a word at the start of each.
struct Slow(ScriptedModel);

impl Model for Slow {
    fn name(&self) -> &str {
        "test:slow"
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        Box::pin(async move {
            for word in ["Let ", "me "] {
                deltas.send(Delta::Text(word.into()));
                sleep(SECOND).await;
            }
            self.0.reply(request, Deltas::default()).await
        })
    }
}

fn slow(model: &ScriptedModel) -> AgentBuilder {
    Agent::builder(Slow(model.clone())).registry(Registry::new())
}

/// Runs `agent`, and sends `message` after half a second.
async fn steered(agent: &Agent, message: &str) -> Run {
    let mut run = agent.run("Book a table");
    let steering = run.steering();
    let running = tokio::spawn(run.into_future());
    sleep(SECOND / 2).await;
    steering.send(message).await.unwrap();
    let run = running.await.unwrap().unwrap();
    assert_eq!(steering.send("And a taxi").await, Err(SteeringError::TooLate));
    agent.replay(&stored(run.stream())).await.unwrap();
    run
}

fn last_message(model: &ScriptedModel) -> Message {
    model.requests().pop().unwrap().messages.last().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn a_message_goes_in_after_the_calls_under_way() {
    let model = ScriptedModel::new().call("nap", r#"{"n":5}"#).say("Booked.");
    let notebook = Arc::new(Notebook::default());
    let run = steered(&builder(&model, [nap()]).memory(notebook.clone()).build(), "For four").await;
    assert_eq!((texts(&run), last_message(&model)), (vec!["5".into()], Message::user("For four")));
    assert_eq!(notebook.texts(), ["User: Book a table\nFor four\nAssistant: Booked."]);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_comes_while_the_answer_is_written_gets_another_turn() {
    let model = ScriptedModel::new().say("For two.").say("For four, then.");
    let run = steered(&slow(&model).build(), "For four").await;
    assert_eq!(
        (run.answer(), last_message(&model)),
        (Some("For four, then."), Message::user("For four"))
    );
}

#[tokio::test(start_paused = true)]
async fn the_input_guard_sees_steering_too() {
    for (message, answer, requests) in [("rude", "First.", 1), ("secret", "Second.", 2)] {
        let model = ScriptedModel::new().say("First.").say("Second.");
        let agent = slow(&model).check_input(async |message, _| match &*message.text() {
            "rude" => Decision::Deny("rude".into()),
            "secret" => Decision::Change("***".into()),
            _ => Decision::Allow,
        });
        let run = steered(&agent.build(), message).await;
        assert_eq!((run.answer(), model.requests().len()), (Some(answer), requests));
        assert!(!json!(run.conversation()).to_string().contains(message));
    }
}

#[tokio::test]
async fn a_message_that_is_sent_before_the_start_joins_the_question() {
    let model = ScriptedModel::new().say("Booked.");
    let mut run = builder(&model, []).max_image_bytes(1).build().run("Book a table");
    let sent = run.steering().send("For four");
    let refused = run.steering().send(Message::user("").with(Image::new("image/png", [1, 2])));
    run.await.unwrap();
    assert_eq!((sent.await, &*last_message(&model).text()), (Ok(()), "Book a table\n\nFor four"));
    assert!(matches!(refused.await, Err(SteeringError::Invalid(why)) if why.contains("2 bytes")));
}

#[tokio::test]
async fn a_message_that_was_acknowledged_survives_a_crash_though_nobody_reads() {
    let folder = tempfile::tempdir().unwrap();
    let (path, copy) = (folder.path().join("run.jsonl"), folder.path().join("copy.jsonl"));
    let model = ScriptedModel::new().call("nap", r#"{"n":600}"#).say("Booked.");
    let agent = agent(&model, [nap()]);
    let mut run = agent.run("Book a table").journal(&path);
    let (steering, mut stream) = (run.steering(), run.events());
    while !matches!(stream.next().await.unwrap().kind, EventKind::CallStarted { .. }) {}
    steering.send("For four").await.unwrap();
    std::fs::copy(path, &copy).unwrap();

    agent.resume(Journal::new(copy)).await.unwrap();
    assert_eq!(last_message(&model), Message::user("For four"));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_run_keeps_what_it_had_streamed() {
    let (agent, cancel) = (slow(&ScriptedModel::new().say("Done.")).build(), Cancel::new());
    let mut stream = agent.run("go").cancel_on(cancel.clone()).events();
    while stream.next().await.unwrap().text_delta() != Some("me ") {}
    cancel.cancel();
    let run = stored(stream.finish().await.unwrap().stream());

    assert_eq!(
        (run.outcome(), run.answer(), run.cut_short()),
        (&Outcome::Cancelled, None, Some("Let me "))
    );
    assert_eq!(run.conversation().messages()[1].text(), "Let me \n[cut short]");
    let run = agent.resume(run).await.unwrap();
    assert_eq!((run.cut_short(), run.conversation().messages().len()), (None, 2));
    agent.replay(&run).await.unwrap();
}

#[tokio::test]
async fn progress_and_arguments_are_seen_live_and_not_kept() {
    let work =
        Skill::builder("work").build(|context: Context| context.report_progress("一半")).unwrap();
    let model = ScriptedModel::new().then(Reply::new([Part::Call(Call::new("c", "work", "{}"))]));
    let mut stream = agent(&model.say("done").with_streamed_arguments(), [work]).run("go").events();
    let mut seen = Vec::new();
    while let Some(event) = stream.next().await {
        match event.kind {
            EventKind::Delta(Delta::Arguments { name, offset, text, .. }) => {
                seen.push(format!("{name} {offset} {text}"))
            }
            EventKind::Delta(Delta::Progress { id, message, .. }) => {
                seen.push(format!("{id} {message}"))
            }
            _ => {}
        }
    }
    assert_eq!(seen, ["work 0 {", "work 1 }", "c 一半"]);
    assert_eq!(
        count(&stream.finish().await.unwrap(), |kind| matches!(kind, EventKind::Delta(_))),
        0
    );
}

#[tokio::test]
async fn the_short_ways_give_the_text_the_answer_and_the_calls() {
    let script = || {
        ScriptedModel::new().then(Reply::new([call("double", 1), call("pay", 2)])).say("It is 2.")
    };
    let pieces = agent(&script(), [double()]).run("go").text_stream().try_collect::<Vec<_>>();
    assert_eq!(pieces.await.unwrap(), ["It ", "is ", "2."]);

    let agent = agent(&script(), [double(), Ledger::default().pay().needs_approval()]);
    let error = agent.run("go").text_stream().try_collect::<String>().await.unwrap_err();
    assert!(matches!(error.cause(), Cause::NoAnswer(Outcome::Paused)));
    let calls = error.run().unwrap().calls().into_iter();
    let calls =
        Vec::from_iter(calls.map(|(call, result)| (&*call.name, result.map(CallResult::text))));
    assert_eq!(calls, [("double", Some("2".into())), ("pay", None)]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_is_planned_again_for_a_message_that_came_meanwhile() {
    let model = ScriptedModel::new().say("Booked.");
    let agent = builder(&model, []).before_turn(async |_, request, _| {
        sleep(SECOND).await;
        match request.messages[0].text().contains("free") {
            true => Decision::Stop("not for free".into()),
            false => Decision::Allow,
        }
    });
    let run = steered(&agent.build(), "Make it free").await;
    assert_eq!(
        (run.outcome(), model.requests().len()),
        (&Outcome::Stopped("not for free".into()), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_outlasts_compactions_with_its_question() {
    let page = skill("page", async |n, _| Ok(json!(format!("{n} {}", "word ".repeat(150)))));
    let mut model = ScriptedModel::new().with_context_size(1_500).call("nap", r#"{"n":1}"#);
    for n in 0..18 {
        model = model.then(Reply::new([call("page", n)]));
    }
    let model = model.say("Booked.");
    let run = steered(&agent(&model, [nap(), page]), "Not outside").await;
    assert!(count(&run, |kind| matches!(kind, EventKind::Compacted { .. })) > 1);
    assert_eq!(model.requests().pop().unwrap().messages[0].text(), "Book a table\n\nNot outside");
}
