//! An effect runs only on values that the conversation states.

use cantus_core::{Decision, Outcome, RunBuilder, event::Origin};

use super::*;

fn echo(name: &str, properties: Value, answer: fn(&Value) -> Result<Value, String>) -> Skill {
    let spec = Spec::new(name, "", json!({"type": "object", "properties": properties}));
    Skill::from_schema(spec, move |arguments, _| std::future::ready(answer(&arguments))).unwrap()
}

pub(super) fn reboot() -> Skill {
    let text = json!({"type": "string"});
    let step = json!({"type": "object", "properties": {"kind": {"enum": ["drain"]}, "pool": text}});
    let properties = json!({
        "host": text, "reason": text, "mode": {"anyOf": [{"enum": ["soft"]}, {"type": "integer"}]},
        "delay": {"type": "number", "default": 30}, "force": {"type": "boolean"},
        "steps": {"type": "array", "items": step},
        "tags": {"type": "object", "additionalProperties": text},
    });
    echo("reboot", properties, |_| Ok(json!("rebooting"))).effect().free("reason")
}

fn lookup(answer: fn(&Value) -> Result<Value, String>) -> Skill {
    echo("lookup", json!({"name": {"type": "string"}}), answer).read_only()
}

/// Each traced value of the run, and where it came from.
pub(super) fn origins(run: &Run) -> Vec<(String, Origin)> {
    let sources = run.stream().iter().flat_map(|event| match &event.kind {
        EventKind::CallChecked { sources, .. } => &sources[..],
        _ => &[],
    });
    sources.map(|source| (source.path.clone(), source.origin.clone())).collect()
}

fn rebooting(arguments: &str) -> ScriptedModel {
    ScriptedModel::new().call("reboot", arguments).say("done")
}

#[tokio::test]
async fn a_made_up_value_is_named_and_the_call_does_not_run() {
    for (arguments, named) in [
        (r#"{"host": "web-9"}"#, r#"host = "web-9""#),
        (r#"{"host": "web-1", "delay": 45}"#, "delay = 45.0"),
        (r#"{"mode": 3}"#, "mode = 3"),
        (r#"{"steps": [{"kind": "drain", "pool": "blue"}]}"#, r#"steps[0].pool = "blue""#),
        (r#"{"tags": {"owner": "web-1"}}"#, r#"tags.owner = "owner""#),
    ] {
        let agent = agent(&rebooting(arguments), [reboot()]);
        let run = agent.run("Reboot web-1").await.unwrap();
        assert_eq!(failures(&run), [Some(Failure::Arguments)]);
        assert!(texts(&run)[0].contains(&format!("states {named}. Look")), "{:?}", texts(&run));
        agent.replay(&run).await.unwrap();
    }
}

#[tokio::test]
async fn enums_defaults_flags_and_free_parameters_are_exempt() {
    let model = rebooting(
        r#"{"host": "WEB-1", "reason": "It hangs.", "mode": "soft", "delay": 30.0, "force": true,
            "steps": [{"kind": "drain"}]}"#,
    );
    let run = agent(&model, [reboot()]).run("請重開 web-1").await.unwrap();
    assert_eq!(
        (texts(&run), origins(&run)),
        (vec!["rebooting".into()], vec![("host".into(), Origin::User)])
    );
}

#[tokio::test]
async fn a_skill_that_declares_no_effect_is_not_checked() {
    let (ledger, model) =
        (Ledger::default(), ScriptedModel::new().call("pay", r#"{"n":7}"#).say("ok"));
    let run = agent(&model, [ledger.pay()]).run("Pay").await.unwrap();
    assert_eq!((ledger.paid(), origins(&run)), (vec![7], vec![]));
}

#[tokio::test]
async fn the_system_prompt_a_result_and_an_earlier_run_state_values_and_the_model_does_not() {
    let model = ScriptedModel::new().call("lookup", "{}").say("Is it web-9?");
    let model = model.call("reboot", r#"{"host": "db-4", "delay": 20, "tags": {"team": "Ops"}}"#);
    let model = model.call("reboot", r#"{"host": "web-9"}"#).say("done");
    let agent = builder(&model, [reboot(), lookup(|_| Ok(json!({"id": "db-4"})))]);
    let agent = agent.system("You work for team Ops.").build();
    let first = agent.run("The database needs twenty seconds").await.unwrap();
    let run = agent.run("Yes").conversation(first.conversation()).await.unwrap();
    let expected = [Origin::User, Origin::Result("lookup".into()), Origin::System, Origin::System];
    assert_eq!(Vec::from_iter(origins(&run).into_iter().map(|(_, origin)| origin)), expected);
    assert_eq!(failures(&run), [None, None, Some(Failure::Arguments)]);
}

#[tokio::test]
async fn a_result_that_only_repeats_a_guess_does_not_state_it() {
    for (lookup, is_stated) in [
        (lookup(|it| Err(format!("no host {}", it["name"]))), false),
        (lookup(|it| Ok(json!(format!("Nothing matches {}.", it["name"])))), false),
        (lookup(|it| Ok(json!({"query": it["name"], "hits": [], "count": 0}))), false),
        (lookup(|it| Ok(json!({"host": it["name"], "is_up": true}))), true),
    ] {
        let model = ScriptedModel::new().call("lookup", r#"{"name": "web-9"}"#);
        let model = model.call("reboot", r#"{"host": "web-9"}"#);
        // The refusal quotes the value too.
        let model = model.call("reboot", r#"{"host": "web-9", "force": true}"#).say("done");
        let run = agent(&model, [reboot(), lookup]).run("Reboot it").await.unwrap();
        assert_eq!(failures(&run)[1..], [(!is_stated).then_some(Failure::Arguments); 2]);
    }
}

#[tokio::test]
async fn a_computed_value_passes_by_approval_and_is_shown_as_the_models() {
    let agent = agent(&rebooting(r#"{"host": "web-1", "delay": 45}"#), [reboot().needs_approval()]);
    let run = stored(agent.run("Reboot web-1 in 40 + 5 s").await.unwrap().stream());
    let call = run.pending().remove(0);
    let shown = call.sources.iter().map(|it| (&*it.path, &it.origin));
    assert_eq!(Vec::from_iter(shown), [("delay", &Origin::Model), ("host", &Origin::User)]);
    let run = agent.resume(run).decide(call.id, Decision::Change(json!({"host": "db-7"})));
    assert!(texts(&run.await.unwrap())[0].ends_with("rebooting"));
}

#[tokio::test]
async fn what_a_hook_writes_is_the_applications_and_the_rest_is_still_checked() {
    for (host, failure) in [("web-1", None), ("web-9", Some(Failure::Arguments))] {
        let agent = builder(&rebooting(&json!({"host": host}).to_string()), [reboot()]);
        let agent = agent.before_call(async |mut call, _| {
            call.arguments["delay"] = 600.into();
            Decision::Change(call.arguments)
        });
        assert_eq!(failures(&agent.build().run("Reboot web-1").await.unwrap()), [failure]);
    }
}

#[tokio::test]
async fn a_value_that_a_hook_only_moves_is_still_the_models() {
    let model = rebooting(r#"{"steps": [{"pool": "blue"}, {"pool": "green"}]}"#);
    let agent = builder(&model, [reboot()]).before_call(async |mut call, _| {
        call.arguments["steps"].as_array_mut().unwrap().remove(0);
        Decision::Change(call.arguments)
    });
    assert_eq!(failures(&agent.build().run("blue").await.unwrap()), [Some(Failure::Arguments)]);
}

#[tokio::test]
async fn a_sub_agent_goes_by_its_callers_conversation_and_not_by_its_request() {
    for (host, is_run) in [("web-1", true), ("web-9", false)] {
        let operator = agent(&rebooting(&json!({"host": host}).to_string()), [reboot()]);
        let request = json!({"request": format!("Reboot {host}")}).to_string();
        let model = ScriptedModel::new().call("operator", &request).say("done");
        let agent = agent(&model, [operator.into_skill("operator", "Operates.").unwrap()]);
        let run = agent.run("Reboot web-1").await.unwrap();
        assert_eq!(origins(&run).len(), usize::from(is_run));
        assert_eq!(
            count(&run, |kind| matches!(kind, EventKind::CallStarted { .. })),
            1 + usize::from(is_run)
        );
    }
}

#[tokio::test]
async fn a_call_through_the_search_among_many_skills_is_checked_too() {
    let model = ScriptedModel::new()
        .call("call_skill", r#"{"name": "reboot", "arguments": {"host": "web-9"}}"#);
    let agent = builder(&model.say("done"), [reboot(), double()]).max_skills(1).build();
    assert!(texts(&agent.run("Hello").await.unwrap())[0].contains(r#"host = "web-9""#));
}

#[tokio::test]
async fn too_many_values_are_refused_unless_they_are_free() {
    let arguments = json!({"steps": vec![json!({"pool": "blue"}); 1001]}).to_string();
    let run = |skill| -> RunBuilder { agent(&rebooting(&arguments), [skill]).run("blue") };
    assert!(texts(&run(reboot()).await.unwrap())[0].contains("over 1000 values"));
    let run = run(reboot().free("steps")).await.unwrap();
    assert_eq!((run.outcome(), failures(&run)), (&Outcome::Answered, vec![None]));
}

#[test]
fn a_free_parameter_that_is_not_there_is_refused() {
    let error = Registry::new().register(reboot().free("raeson")).unwrap_err();
    assert!(error.to_string().contains("no parameter `raeson`"), "{error}");
}
