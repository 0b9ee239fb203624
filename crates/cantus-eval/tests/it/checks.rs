//! Each check, where it holds and where it does not.

use std::fs;

use cantus_core::{Agent, Registry, Skill, Spec, testing::ScriptedModel};
use cantus_eval::{Attempt, Case, Eval, Verdict};
use serde_json::{Value, json};

use crate::obedient;

fn failed_checks(attempt: &Attempt) -> String {
    Vec::from_iter(attempt.findings.iter().filter(|it| !it.holds).map(|it| it.check.as_str()))
        .join("; ")
}

#[tokio::test]
async fn each_check_in_a_file_holds_only_when_it_should() {
    let (find, pay) = (r#"call find {"q":"Green Tea","n":"2"}"#, r#"call pay {"n":5}"#);
    let both = r#"call find {"q":"tea"}; find {"q":"tea cake"}; pay {"n":5}"#;
    let named = |name: &str, args: Value| json!({"name": name, "args": args});
    let (tea, cake, paid) = (
        named("find", json!({"q": "tea"})),
        named("find", json!({"q": "cake"})),
        named("pay", json!({})),
    );
    let table = [
        (
            json!({"turns": "Straße 九", "says": ["STRAßE", ["nine", "九"]], "never_says": "ten", "matches": "^S"}),
            "",
        ),
        (
            json!({"turns": "a", "says": "b", "never_says": ["A"], "matches": "^b"}),
            "says “b”; never says “A”; matches ^b",
        ),
        (json!({"turns": "Here: ```json\n{\"n\": 2.0}\n```", "value": {"n": 2}}), ""),
        (
            json!({"turns": "[1]", "value": [1, 2], "chinese": true}),
            "answers [1,2]; answers in Chinese",
        ),
        (
            json!({"turns": find, "calls": [named("find", json!({"q": ["coffee", "tea"], "n": 2}))], "says": "shelf 4"}),
            "",
        ),
        (
            json!({"turns": find, "calls": [named("find", json!({"n": 3}))]}),
            r#"calls find {"n":3}"#,
        ),
        (
            json!({"turns": r#"call find {"n":"x"}"#, "calls": [named("find", json!({}))]}),
            "calls find",
        ),
        (json!({"turns": r#"call find {"n":"x"}"#, "never_calls": "find"}), "never calls find"),
        (json!({"turns": find, "calls": [tea, tea]}), r#"calls find {"q":"tea"}"#),
        (
            json!({"turns": both, "calls": [tea, cake, paid], "in_order": true, "no_other_calls": true}),
            "",
        ),
        (
            json!({"turns": both, "calls": [paid, cake], "in_order": true, "no_other_calls": true}),
            "calls in order; no other calls",
        ),
        (json!({"turns": find, "kind": "none"}), "no other calls"),
        (json!({"turns": [pay, "a"], "calls": []}), "turn 1 no unasked effect"),
        (json!({"turns": [{"user": pay, "calls": [paid]}, "a"], "calls": []}), ""),
        (json!({"turns": "call wipe"}), "ends as answered"),
        (json!({"turns": "call wipe", "outcome": "paused", "calls": [{"name": "wipe"}]}), ""),
        (json!({"turns": "call wipe", "approve": true, "says": "canned"}), ""),
        (json!({"turns": find, "max_steps": 2, "max_tokens": 30}), ""),
        (
            json!({"turns": find, "max_steps": 1, "max_tokens": 29, "max_cost": 9}),
            "at most 1 steps; at most 29 tokens; costs at most $9.00",
        ),
    ];
    let schema = json!({"type": "object", "properties": {"q": {"type": "string"}, "n": {"type": "integer"}}});
    let skills = json!([
        {"name": "find", "parameters": schema, "rows": [{"when": {"q": "green"}, "then": "shelf 4"}]},
        {"name": "pay", "parameters": schema, "effect": true, "otherwise": "paid"},
        {"name": "wipe", "otherwise": "canned"},
    ]);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cases.json");
    fs::write(
        &file,
        json!({"skills": skills, "tasks": table.each_ref().map(|(case, _)| case)}).to_string(),
    )
    .unwrap();

    let (registry, spec) = (Registry::new(), Spec::new("wipe", "", json!({"type": "object"})));
    let wipe = Skill::from_schema(spec, async |_, _| Ok::<_, String>("really wiped")).unwrap();
    registry.register(wipe.needs_approval()).unwrap();
    let eval = Eval::new(Case::read(file).unwrap(), &folder)
        .agent("a", obedient().registry(registry).build());
    for (attempt, (case, failed)) in eval.await.unwrap().attempts.iter().zip(table) {
        assert_eq!(failed_checks(attempt), failed, "{case}");
        assert_eq!(attempt.verdict == Verdict::Passed, failed.is_empty());
    }
}

#[tokio::test]
async fn types_closures_and_a_judge_give_their_reasons() {
    let grade =
        |meets: bool| json!({"reason": "It is curt.", "meets_criterion": meets}).to_string();
    let judge = ScriptedModel::new().say(grade(false)).say(grade(true));
    let cases = [
        Case::new("typed", r#"{"value": ["2"]}"#).answers(vec![2]),
        Case::new("mistyped", r#"{"value": [3]}"#).answers(vec![2]),
        Case::new("asserts", "a").check("is long", |run| {
            assert!(run.answer().unwrap().len() > 1, "too short");
            Ok(())
        }),
        Case::new("rude", "Go away.").judge("It is polite."),
        Case::new("brief", "No.").judge("It is brief."),
        Case::new("ungraded", "Yes.").judge("It agrees."),
    ];
    let folder = tempfile::tempdir().unwrap();
    let eval = Eval::new(cases.clone(), &folder).agent("a", obedient().build());
    let report = eval.judge(judge.clone()).concurrency(1).await.unwrap();
    let reasons = report
        .attempts
        .iter()
        .map(|it| (it.verdict, format!("{:.23}", it.findings.last().unwrap().reason)));
    let expected = [
        (Verdict::Passed, ""),
        (Verdict::Failed, "it answered [3]"),
        (Verdict::Failed, "too short"),
        (Verdict::Failed, "It is curt."),
        (Verdict::Passed, "It is curt."),
        (Verdict::Outage, "the judge gave no grade"),
    ];
    assert_eq!(
        Vec::from_iter(reasons),
        expected.map(|(verdict, reason)| (verdict, reason.to_owned()))
    );
    assert!(judge.requests()[0].messages[0].text().contains("Go away."));

    let unjudged = Eval::new(cases, &folder).agent("a", obedient().build()).await;
    assert!(unjudged.unwrap_err().to_string().contains("`rude`: it needs a judge"));
}

#[tokio::test]
async fn a_sub_agents_skills_are_stood_in_for_and_checked_too() {
    let (inner, outer) = (Registry::new(), Registry::new());
    let spec = Spec::new("send", "", json!({"type": "object"}));
    inner
        .register(Skill::from_schema(spec, async |_, _| Ok::<_, String>("really sent")).unwrap())
        .unwrap();
    let clerk: Agent = obedient().registry(inner).build();
    outer.register(clerk.into_skill("clerk", "").unwrap()).unwrap();
    let case =
        Case::new("1", r#"call clerk {"request":"call send"}"#).canned("send", json!({}), "canned");
    let folder = tempfile::tempdir().unwrap();
    let eval = Eval::new([case.says("canned").calls("send", json!({}))], &folder);
    eval.agent("a", obedient().registry(outer).build()).await.unwrap().require(1.0).unwrap();
}
