use cantus_core::{Decision, Outcome};

use super::*;

fn hundreds(ledger: &Ledger) -> Vec<Skill> {
    let filler =
        (0..300).map(|n| constant(&format!("report_{n}"), "Get the report of a branch.", json!(n)));
    let named = [
        constant("getWeatherForecast", "Get the outlook for a city.", json!("rain")),
        constant("book_train", "預訂火車票。", json!("booked")),
        constant("convert_currency", "Convert an amount between currencies.", json!(32)),
        ledger.pay().needs_approval(),
    ];
    filler.chain(named).collect()
}

#[tokio::test]
async fn only_the_skills_that_fit_are_shown_and_they_stay_for_the_conversation() {
    let model = ScriptedModel::new().otherwise(|_| say("done"));
    let agent = agent(&model, hundreds(&Ledger::default()));
    let first = agent.run("Get the weather forecasts for Tainan").await.unwrap();
    agent.run("幫我訂一張火車票").await.unwrap();
    agent.run("幫我訂一張火車票").conversation(first.conversation()).await.unwrap();

    let requests = model.requests();
    assert_eq!(shown(&requests[0]), ["getWeatherForecast", "search_skills", "call_skill"]);
    assert_eq!(shown(&requests[1]), ["book_train", "search_skills", "call_skill"]);
    assert_eq!(requests[2].skills, requests[0].skills);
}

#[tokio::test]
async fn the_rest_are_reached_by_search_with_their_checks_and_approvals() {
    let ledger = Ledger::default();
    let model = ScriptedModel::new()
        .call("search_skills", r#"{"query":"pay"}"#)
        .call("call_skill", r#"{"name":"pay","arguments":{"n":"many"}}"#)
        .call("call_skill", r#"{"name":"pay","arguments":{"n":"5"}}"#)
        .say("done");
    let agent = agent(&model, hundreds(&ledger));
    let run = agent.run("Hello").await.unwrap();
    assert_eq!((run.outcome(), &*run.pending()[0].name), (&Outcome::Paused, "pay"));
    let run =
        agent.resume(run.clone()).decide(&run.pending()[0].id, Decision::Allow).await.unwrap();

    assert!(texts(&run)[0].contains("The pay skill."));
    assert_eq!(
        (failures(&run), ledger.paid()),
        (vec![None, Some(Failure::Arguments), None], vec![5])
    );
    assert_acceptable(run.conversation().messages());
    assert!(
        model.requests().iter().all(|request| shown(request) == ["search_skills", "call_skill"])
    );
}

#[tokio::test]
async fn a_search_lists_what_a_skill_declares() {
    let model = ScriptedModel::new().call("search_skills", r#"{"query":"zap"}"#).say("done");
    let zap = skill("zap", async |_, _| Ok(json!(null))).effect().free("n");
    let skills = hundreds(&Ledger::default()).into_iter().chain([zap]);
    let run = agent(&model, skills).run("Hello").await.unwrap();
    let found: Vec<Spec> = serde_json::from_str(&texts(&run)[0]).unwrap();
    assert_eq!(
        (found[0].access, &found[0].free[..]),
        (cantus_core::Access::Effect, &["n".into()][..])
    );
}
