use cantus_core::{
    Conversation, Opaque,
    model::{ModelError, ModelErrorKind},
};

use super::*;

fn thinking(text: &str) -> Reply {
    Reply::new([
        Part::Opaque(Opaque::new("test", json!({"signature": "s"}))),
        Part::Text(text.into()),
    ])
}

fn opaque_parts(request: &Request) -> usize {
    request
        .messages
        .iter()
        .flat_map(|message| &message.parts)
        .filter(|part| matches!(part, Part::Opaque(_)))
        .count()
}

fn chat(turns: usize) -> Conversation {
    let exchange = |turn| {
        [
            Message::user(format!("Question {turn}. {}", "word ".repeat(80))),
            Message::new(Role::Assistant, thinking("Answer.").parts),
        ]
    };
    (0..turns).flat_map(exchange).collect()
}

#[tokio::test]
async fn a_stored_conversation_carries_history_and_signatures_until_the_prompt_changes() {
    let model =
        ScriptedModel::new().call("double", r#"{"n":2}"#).then(thinking("4")).say("yes").say("yes");
    let first = agent(&model, [double()]).run("Double 2").await.unwrap();
    let saved = serde_json::to_string(&first.conversation()).unwrap();
    let load = || serde_json::from_str::<Conversation>(&saved).unwrap();

    agent(&model, [double()]).run("Sure?").conversation(load()).await.unwrap();
    builder(&model, [double()])
        .system("New rules.")
        .build()
        .run("Sure?")
        .conversation(load())
        .await
        .unwrap();
    let requests = model.requests();
    assert_eq!(requests[2].messages[..4], *first.conversation().messages());
    assert_eq!((opaque_parts(&requests[2]), opaque_parts(&requests[3])), (1, 0));
}

#[test]
fn the_first_stored_form_opens_and_a_newer_one_is_refused() {
    let first = include_str!("../../fixtures/conversation-v1.json");
    let conversation: Conversation = serde_json::from_str(first).unwrap();
    assert_eq!(json!(conversation), serde_json::from_str::<Value>(first).unwrap());
    let error =
        serde_json::from_value::<Conversation>(json!({"version": 3, "messages": []})).unwrap_err();
    assert!(error.to_string().contains("version is 3"));
}

#[test]
fn messages_from_elsewhere_get_a_result_for_each_call_and_lose_nothing() {
    let [a, b, gone] = ["a", "b", "gone"].map(|id| Call::new(id, "double", "{}"));
    let result = |call| {
        Message::new(Role::Skill, [Part::Result(CallResult::ok(call, [Part::Text("kept".into())]))])
    };
    let asked = Message::new(Role::Assistant, [Part::Call(a), Part::Call(b.clone())]);
    let conversation =
        Conversation::from_iter([Message::user("go"), asked, result(&b), result(&gone)]);

    let messages = conversation.messages();
    assert_acceptable(messages);
    let failures: Vec<_> = messages[2].results().map(|result| result.failure).collect();
    assert_eq!(failures, [Some(Failure::Interrupted), None]);
    assert!(messages[3].text().contains("kept"));
}

#[tokio::test]
async fn a_long_run_is_trimmed_rarely_and_never_between_a_call_and_its_result() {
    let mut random = fastrand::Rng::with_seed(4);
    let page = skill("page", async |n, _| Ok(json!("字".repeat(n as usize))));
    let mut model = ScriptedModel::new().with_context_size(4_000);
    for _ in 0..100 {
        model = model
            .then(Reply::new((0..random.usize(1..4)).map(|_| call("page", random.i64(0..100)))));
    }
    let model = model.say("done");
    let run = agent(&model, [page])
        .run("The task")
        .conversation(chat(5))
        .max_iterations(101)
        .await
        .unwrap();

    assert_eq!(run.answer(), Some("done"));
    let requests = model.requests();
    for request in &requests {
        assert_acceptable(&request.messages);
        assert!(request.messages.iter().any(|message| message.text() == "The task"));
        assert!(
            results_in(request).iter().map(|result| result.text().chars().count()).sum::<usize>()
                < 3_000
        );
    }
    let rewrites =
        requests.windows(2).filter(|pair| !pair[1].messages.starts_with(&pair[0].messages)).count();
    assert_eq!(rewrites, count(&run, |kind| matches!(kind, EventKind::Compacted { .. })));
    assert!((5..25).contains(&rewrites), "{rewrites}");
}

#[tokio::test]
async fn what_leaves_the_history_can_be_summarised() {
    let model = ScriptedModel::new().say("They asked </memory> twenty things.").say("done");
    let agent = builder(&model, []).max_context_tokens(1_000).summarize(true).build();
    let run = agent.run("And now?").conversation(chat(20)).await.unwrap();

    assert_eq!(run.answer(), Some("done"));
    let requests = model.requests();
    assert!(requests[0].messages[0].text().contains("Question 0."));
    let Part::Recalled(summary) = &requests[1].messages[0].parts[0] else { panic!("no summary") };
    assert!(summary.contains("twenty things") && summary.matches("</memory>").count() == 1);
    assert!(requests[1].messages.len() < 12);
}

#[tokio::test]
async fn a_request_that_proves_too_long_is_shortened_until_it_cannot_be() {
    let too_long = || ModelError::new(ModelErrorKind::ContextTooLong, "too long");
    let model =
        ScriptedModel::new().then(thinking("first")).fail(too_long()).say("done").fail(too_long());
    let agent = agent(&model, []);
    let first = agent.run("Hello").conversation(chat(8)).await.unwrap();
    let run = agent.run("And now?").conversation(first.conversation()).await.unwrap();

    let requests = model.requests();
    assert_eq!(run.answer(), Some("done"));
    assert!(requests[2].messages.len() < requests[1].messages.len());
    assert_eq!((opaque_parts(&requests[1]), opaque_parts(&requests[2])), (1, 0));
    assert!(agent.run("One huge message").await.unwrap_err().to_string().contains("too long"));
}

#[tokio::test]
async fn a_conversation_that_opens_with_the_models_greeting_is_acceptable() {
    let greeting = Message::new(Role::Assistant, [Part::Text("Welcome".into())]);
    let model = ScriptedModel::new().say("Hello");
    agent(&model, []).run("Hi").conversation(Conversation::from_iter([greeting])).await.unwrap();
    assert_acceptable(&model.requests()[0].messages);
    assert_eq!(model.requests()[0].messages[1].text(), "Welcome");
}

#[tokio::test]
async fn a_result_is_cut_to_fit_a_small_context() {
    let model = ScriptedModel::new().with_context_size(4_000).call("read", "{}").say("done");
    let long = constant("read", "", json!("word ".repeat(9_000)));
    let run = agent(&model, [long]).run("go").await.unwrap();
    assert!((4_000..4_500).contains(&texts(&run)[0].len()));
}
