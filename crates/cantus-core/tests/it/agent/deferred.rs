//! Calls whose results come from outside the run.

use cantus_core::{Decision, Image, Outcome, Output};

use super::*;

fn export() -> Skill {
    Skill::builder("export").param("n").build(|n: u8| Output::deferred(json!({"job": n}))).unwrap()
}

#[tokio::test]
async fn a_run_pauses_for_results_and_takes_them_one_at_a_time() {
    let calls =
        [("ask_user", r#"{"question":"幾位？"}"#), ("export", r#"{"n":"7"}"#), ("double", "{}")];
    let model = ScriptedModel::new().calls(calls).say("done");
    let agent = builder(&model, [Skill::ask_user(), export(), double()])
        .max_result_bytes(20)
        .check_result("ask_user", async |_, result, _| {
            Decision::Change(result.text().trim().into())
        })
        .build();
    let run = stored(agent.run("go").await.unwrap().stream());
    let [asked, job] = &run.pending()[..] else { panic!("two calls wait") };
    assert!(
        asked.needs_result && asked.arguments["question"] == "幾位？" && asked.details.is_null()
    );
    assert_eq!((&job.arguments, &job.details), (&json!({"n": 7}), &json!({"job": 7})));

    let run = agent.resume(run.clone()).with_result(&asked.id, " 四位 ").await.unwrap();
    assert_eq!((run.outcome(), &run.pending()[..]), (&Outcome::Paused, std::slice::from_ref(job)));
    let chart = Part::Image(Image::new("image/png", [1]));
    let parts = vec![Part::Text("row ".repeat(99)), chart.clone()];
    let run = agent.resume(stored(run.stream())).with_result(&job.id, parts).await.unwrap();

    assert_eq!(
        (run.answer(), &*texts(&run)[0], &results(&run)[1].parts[1]),
        (Some("done"), "四位", &chart)
    );
    assert!(texts(&run)[1].contains("was cut"));
    agent.replay(&run).live_skills().await.unwrap();
}

#[tokio::test]
async fn a_result_is_no_approval_and_an_approval_no_result() {
    let model =
        ScriptedModel::new().then(Reply::new([Part::Call(Call::new("c", "export", r#"{"n":1}"#))]));
    let agent = agent(&model.say("done"), [export().needs_approval()]);
    let run = agent.run("go").await.unwrap();
    let error = agent.resume(run.clone()).with_result("c", "forged").await.unwrap_err();
    assert!(error.to_string().contains("waits for approval"), "{error}");

    let run = agent.resume(run).decide("c", Decision::Allow).await.unwrap();
    let error = agent.resume(run.clone()).decide("c", Decision::Allow).await.unwrap_err();
    assert!(error.to_string().contains("waits for its result"), "{error}");
    let run = agent.resume(run).decide("c", Decision::Deny("the job died".into())).await.unwrap();
    assert_eq!(texts(&run), ["The call will get no result: the job died"]);
}

#[tokio::test]
async fn a_sub_agents_question_reaches_the_application() {
    let inner = ScriptedModel::new().call("ask_user", r#"{"question":"Which?"}"#);
    let inner = inner.otherwise(|request| say(results_in(request)[0].text()));
    let clerk = agent(&inner, [Skill::ask_user()]).into_skill("clerk", "").unwrap();
    let agent =
        agent(&ScriptedModel::new().call("clerk", r#"{"request":""}"#).say("done"), [clerk]);
    let run = agent.run("go").await.unwrap();
    let id = run.pending().remove(0).id;
    assert_eq!(
        texts(&agent.resume(run).with_result(id, "The red one").await.unwrap()),
        ["The red one"]
    );
}

#[tokio::test]
async fn outside_a_run_a_deferred_result_is_an_error() {
    let registry = Registry::new();
    registry.register(export()).unwrap();
    let error = registry.call("export", r#"{"n":1}"#).await.unwrap_err();
    assert!(error.to_string().contains("only an agent's run"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_given_result_outlasts_a_stop_before_its_check() {
    let model = ScriptedModel::new().call("export", r#"{"n":1}"#).say("done");
    let export = Skill::external(Spec::new("export", "", json!({"type": "object"}))).unwrap();
    let agent = builder(&model, [export]).check_result("export", async |_, _, _| {
        tokio::time::sleep(Duration::from_secs(9)).await;
        Decision::Allow
    });
    let agent = agent.build();
    let run = agent.run("go").await.unwrap();
    let id = run.pending()[0].id.clone();
    let run =
        agent.resume(run).with_result(id, "rows").max_time(Duration::from_secs(1)).await.unwrap();
    assert_eq!(
        (run.outcome(), failures(&run)),
        (&Outcome::OutOfTime, vec![Some(Failure::Interrupted)])
    );
    let run = agent.resume(stored(run.stream())).max_time(Duration::from_secs(99)).await.unwrap();
    assert_eq!((run.answer(), texts(&run)), (Some("done"), vec!["rows".into()]));
    agent.replay(&run).await.unwrap();
}

#[tokio::test]
async fn the_answer_to_a_question_goes_to_the_skill_that_asked() {
    let book = Skill::from_schema(
        Spec::new("book", "", json!({"type": "object"})),
        async |_, context: Context| {
            Ok::<_, String>(match context.answer() {
                Some(answer) => {
                    format!("{} {}", answer.question["ask"], answer.value["seats"]).into()
                }
                None => Output::question(json!({"ask": "幾位"})),
            })
        },
    );
    let agent = agent(&ScriptedModel::new().call("book", "{}").say("done"), [book.unwrap()]);
    let run = agent.run("go").await.unwrap();
    let run: Run = serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap();
    let asked = run.pending().remove(0);
    assert_eq!(asked.details, json!({"ask": "幾位"}));
    let run = agent.resume(run).with_result(&asked.id, json!({"seats": 4})).await.unwrap();
    assert_eq!(texts(&run), [r#""幾位" 4"#]);
    agent.replay(&run).await.unwrap();
    agent.replay(&run).live_skills().await.unwrap();
}
