use cantus::{
    Part,
    model::{Deltas, Fallback, Model, ModelError, ModelErrorKind as Kind, OpenAi, Request},
    testing::ScriptedModel,
};
use serde_json::json;

use super::mock::{Answer, Mock};

async fn ask(model: &impl Model, deltas: Deltas) -> Result<String, Kind> {
    let reply = model.reply(Request::new(["Hi".into()]), deltas).await;
    reply.map(|reply| Part::text_of(&reply.parts)).map_err(|error| error.kind())
}

#[tokio::test]
async fn only_an_outage_hands_a_turn_over_and_the_next_starts_afresh() {
    for (kind, hands_over) in [
        (Kind::Unavailable, true),
        (Kind::Rate, true),
        (Kind::Quota, true),
        (Kind::Authentication, false),
        (Kind::ContextTooLong, false),
        (Kind::Refused, false),
        (Kind::InvalidRequest, false),
    ] {
        let first = ScriptedModel::new().fail(ModelError::new(kind, "no")).say("first");
        let model = Fallback::new(first, ScriptedModel::new().say("second"));
        let expected = if hands_over { Ok("second".into()) } else { Err(kind) };
        assert_eq!(ask(&model, Deltas::default()).await, expected);
        assert_eq!(ask(&model, Deltas::default()).await.unwrap(), "first");
    }
}

#[tokio::test]
async fn a_turn_that_was_seen_in_part_is_not_handed_over() {
    let events = vec![json!({ "choices": [{ "delta": { "content": "It is" } }] })];
    let mock = Mock::playing(vec![Answer { events, ..Answer::default() }]).await;
    let first = OpenAi::compatible(&mock.url, "m").with_retries(0);
    let model = Fallback::new(first, ScriptedModel::new().say("second"));
    assert_eq!(ask(&model, Deltas::new(drop)).await, Err(Kind::Unavailable));
    assert_eq!(ask(&model, Deltas::default()).await.unwrap(), "second");
}

#[test]
fn the_context_is_the_smaller_one() {
    let of = |tokens| ScriptedModel::new().with_context_size(tokens);
    assert_eq!(Fallback::new(of(9000), of(2000)).context_size(), Some(2000));
    assert_eq!(Fallback::new(ScriptedModel::new(), of(2000)).context_size(), Some(2000));
}
