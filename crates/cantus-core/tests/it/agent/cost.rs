//! What a run costs, and the limit on that.

use cantus_core::{
    Outcome,
    model::{Cost, Fallback, Model, ModelError, ModelErrorKind, Price, Priced, Usage},
};

use super::*;

/// A million tokens in, half of them cached, and a thousand out.
fn spending(mut reply: Reply) -> Reply {
    reply.usage = Some(Usage::new(1_000_000, 500_000, 1_000));
    reply
}

/// At this price, such a reply costs $1.11.
fn priced(model: &ScriptedModel) -> Priced {
    Priced::new(model.clone(), Price::per_million(2.0, 10.0).with_cache(0.2, 2.5))
}

fn on(model: impl Model, skill: Skill) -> AgentBuilder {
    let registry = Registry::new();
    registry.register(skill).unwrap();
    Agent::builder(model).registry(registry)
}

/// Calls `name` once, and then answers.
fn two_replies(name: &str) -> ScriptedModel {
    let call = Call::new("", name, "{}");
    ScriptedModel::new().then(spending(Reply::new([Part::Call(call)]))).then(spending(say("done")))
}

/// A skill that runs an agent on `model` within its call.
fn helper(model: impl Model) -> Skill {
    let agent = on(model, double()).build();
    skill("helper", move |_, context| {
        let run = agent.run("help").within(&context);
        async move { Ok(json!(run.await.unwrap().outcome().to_string())) }
    })
}

#[tokio::test]
async fn a_cost_adds_up_over_agents_and_is_unknown_if_any_part_is() {
    let agent = on(priced(&two_replies("helper")), helper(priced(&two_replies("double")))).build();
    let run = agent.run("go").await.unwrap();
    let stored: Run = serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap();
    assert_eq!(stored.cost(), Some(Cost::usd(4.44)));

    let agent = on(priced(&two_replies("helper")), helper(two_replies("double"))).build();
    assert_eq!(agent.run("go").await.unwrap().cost(), None);
    let unreported = ScriptedModel::new().call("double", "{}").then(spending(say("done")));
    assert_eq!(on(priced(&unreported), double()).build().run("go").await.unwrap().cost(), None);
}

#[tokio::test]
async fn the_limit_ends_a_run_and_binds_the_agents_within_it() {
    let (outer, inner) = (two_replies("helper"), two_replies("double"));
    let agent = on(priced(&outer), helper(priced(&inner))).max_cost(Cost::usd(2.0)).build();
    let run = agent.run("go").await.unwrap();
    assert_eq!((run.outcome(), run.cost()), (&Outcome::OutOfBudget, Some(Cost::usd(2.22))));
    assert_eq!((outer.requests().len(), inner.requests().len()), (1, 1));
    agent.replay(&run).await.unwrap();
}

#[tokio::test]
async fn a_limit_needs_a_price() {
    let model = two_replies("double");
    let error = agent(&model, [double()]).run("go").max_cost(Cost::usd(1.0)).await.unwrap_err();
    assert!(error.to_string().contains("no known price") && model.requests().is_empty(), "{error}");
}

#[tokio::test]
async fn a_reply_names_the_model_that_took_over() {
    let down = ScriptedModel::new().fail(ModelError::new(ModelErrorKind::Unavailable, "down"));
    let second = ScriptedModel::new().say("hi");
    let reply = Fallback::new(down, second.clone())
        .reply(Request::new(["Hi".into()]), Default::default())
        .await;
    assert_eq!(reply.unwrap().model.as_deref(), Some(second.name()));
}
