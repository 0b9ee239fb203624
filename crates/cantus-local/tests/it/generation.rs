use std::sync::{
    Arc, Barrier, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use cantus_core::{
    Image, Message, Part,
    model::{Delta, Deltas, Finish, Model, ModelErrorKind, Request},
};

use crate::{answer, ask, open, tiny::Tiny};

#[tokio::test]
async fn a_seed_repeats_a_reply_and_another_changes_it() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("llama").save(folder.path()));
    let seeded = |seed| model.clone().with_temperature(1.0).with_seed(seed);
    let (greedy, first) = (answer(&model, "Hi").await, answer(&seeded(1), "Hi").await);
    assert_eq!(answer(&seeded(1), "Hi").await, first);
    assert_ne!(answer(&seeded(2), "Hi").await, first);
    assert_ne!(greedy, first);
    assert_eq!(answer(&seeded(1).with_top_p(0.0), "Hi").await, greedy);
}

#[tokio::test]
async fn a_requests_sampling_holds_for_that_request_alone() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("llama").save(folder.path())).with_seed(1);
    let sampled = |temperature, max_tokens| {
        let mut request = Request::new([Message::user("Hi")]);
        (request.sampling.temperature, request.sampling.max_tokens) = (temperature, max_tokens);
        model.reply(request, Deltas::default())
    };
    let greedy = answer(&model, "Hi").await;
    let warm = Part::text_of(&sampled(Some(1.0), None).await.unwrap().parts);
    assert_eq!(warm, answer(&model.clone().with_temperature(1.0), "Hi").await);
    assert_ne!(warm, greedy);
    let short = sampled(None, Some(2)).await.unwrap();
    assert_eq!((short.finish, short.usage.unwrap().output), (Finish::Truncated, 2));
    let error = sampled(Some(-1.0), None).await.unwrap_err();
    assert!(error.message().contains("the temperature is -1"), "{error}");
    assert_eq!(answer(&model, "Hi").await, greedy);
}

#[tokio::test]
async fn the_stream_adds_up_to_the_reply_and_a_cut_reply_says_so() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("llama").with_habit(58, 97).with_habit(97, 58).save(folder.path()));
    let streamed = Arc::new(Mutex::new(Vec::new()));
    let seen = streamed.clone();
    let deltas = Deltas::new(move |delta| seen.lock().unwrap().push(delta));
    let request = Request::new([Message::user("Hi")]);
    let reply = model.with_max_tokens(4).reply(request, deltas).await.unwrap();
    assert_eq!(Part::text_of(&reply.parts), "a:a:");
    assert_eq!(*streamed.lock().unwrap(), ["a", ":", "a", ":"].map(|t| Delta::Text(t.into())));
    assert_eq!((reply.finish, reply.usage.unwrap().output), (Finish::Truncated, 4));
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_a_request_stops_it_within_a_token() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("llama").with_habit(58, 97).with_habit(97, 58).save(folder.path()));
    let (tokens, meeting) = (Arc::new(AtomicUsize::new(0)), Arc::new(Barrier::new(2)));
    let (counted, held) = (tokens.clone(), meeting.clone());
    // The tenth token is held up until the request has been dropped.
    let deltas = Deltas::new(move |_| {
        if counted.fetch_add(1, Ordering::SeqCst) == 9 {
            held.wait();
            held.wait();
        }
    });
    let endless = model.clone().with_max_tokens(4000);
    let request = Request::new([Message::user("Hi")]);
    let task = tokio::spawn(async move { endless.reply(request, deltas).await });
    meeting.wait();
    task.abort();
    assert!(task.await.unwrap_err().is_cancelled());
    meeting.wait();

    assert!(answer(&model, "Hi").await.starts_with("a:a:"));
    assert_eq!(tokens.load(Ordering::SeqCst), 10);
}

#[tokio::test]
async fn a_prompt_past_the_context_is_a_typed_error() {
    let folder = tempfile::tempdir().unwrap();
    let model = open(&Tiny::new("llama").save(folder.path())).with_context_size(64);
    for length in [64, 10_000_000] {
        let error = ask(&model, &"a".repeat(length)).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::ContextTooLong);
        assert!(error.message().contains("the context holds 64"), "{error}");
    }
    let usage = ask(&model, &"a".repeat(36)).await.unwrap().usage.unwrap();
    assert!(usage.output > 0 && usage.total() <= 64, "{usage:?}");
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_anything_loads() {
    let model = open("no such model".as_ref());
    let error = ask(&model.clone().with_temperature(-1.0), "Hi").await.unwrap_err();
    assert!(error.message().contains("the temperature is -1"), "{error}");
    let error = ask(&model.clone().with_top_p(1.5), "Hi").await.unwrap_err();
    assert_eq!(error.kind(), ModelErrorKind::InvalidRequest);
    let picture = Message::user("What is this?").with(Image::new("image/png", [0]));
    let error = model.reply(Request::new([picture]), Deltas::default()).await.unwrap_err();
    assert_eq!(error.kind(), ModelErrorKind::Unsupported);
}
