//! Files of cases.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use cantus_core::{Decision, Registry, Skill, Spec};
use cantus_eval::{Case, Eval};
use serde_json::json;

use crate::obedient;

fn read(text: &str) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Case::read(&file).map(|cases| json!(cases).to_string()).map_err(|error| error.to_string())
}

#[test]
fn every_form_reads_alike_and_is_written_back() {
    let (one, two) = (
        r#"{"id":"1","turns":["你好"],"says":"好"}"#,
        r#"{"turns":[{"user":"a","max_steps":1},"b"]}"#,
    );
    let clean = read(&format!("{one}\n{two}\n")).unwrap();
    for text in [
        format!("\u{feff}\r\n{one}\r\n\r\n{two}"),
        format!("[{one},\n{two}]"),
        format!(r#"{{"cases":[{one},{two}]}}"#),
        clean.clone(),
    ] {
        assert_eq!(read(&text).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (second, said) in [
        (r#"{"turns":["a"],"sayz":"b"}"#, "line 2: in `sayz`: unknown field"),
        (
            r#"{"Turns":["a"]}"#,
            r#"line 2: a case needs `turns`, a list of the user's messages, and this has ["Turns"]"#,
        ),
        (r#"{"turns":[5]}"#, "line 2: in `user`"),
        (r#"{"turns":"a","says":[5]}"#, "a text, or a list of texts"),
        (r#"{"turns":"a","says":""}"#, "empty entry"),
        (r#"{"turns":"a","matches":"("}"#, "no regular expression"),
        (r#"{"turns":"a","outcome":"done"}"#, "`done` is no outcome"),
        (r#"{"turns":"a","calls":[{"name":"x","arg":{}}]}"#, "unknown field `arg`"),
        ("{\"tasks\":[],\n\"skils\":[]}", "line 3: unknown field `skils`"),
        ("{\"turns\":\"a\",}", "line 2: it is not plain JSON"),
        ("// The rest\n{}", "line 2: it is not plain JSON (no comments"),
    ] {
        let error = read(&format!("{{\"turns\":\"fine\"}}\n{second}")).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
    assert!(read(" \n").unwrap_err().contains("holds no case"));
}

#[tokio::test]
async fn a_run_becomes_a_case_that_needs_none_of_its_skills() {
    let (registry, schema) =
        (Registry::new(), json!({"type": "object", "properties": {"ids": {"type": "array"}}}));
    let look =
        Skill::from_schema(
            Spec::new("look", "Looks.", schema),
            async |arguments, _| match arguments["ids"][0] == 1 {
                true => Ok(json!({"found": true})),
                false => Err("no such id"),
            },
        );
    registry.register(look.unwrap()).unwrap();
    let agent = obedient().registry(registry).build();
    let first = agent.run(r#"call look {"ids":[1,2]}"#).await.unwrap();
    let run =
        agent.run(r#"call look {"ids":[3]}"#).conversation(first.conversation()).await.unwrap();

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("cases.jsonl");
    fs::write(&file, json!(Case::from_run("seen", &run)).to_string()).unwrap();
    let case = Case::read(file).unwrap().remove(0).says("no such id");
    let lazy = cantus_core::Agent::new(
        cantus_core::testing::ScriptedModel::new().say("Hm.").say("no such id"),
    );
    let report = Eval::new([case], &folder)
        .agent("same", obedient().build())
        .agent("lazy", lazy)
        .await
        .unwrap();
    assert_eq!(Vec::from_iter(report.scores.iter().map(|score| score.passed)), [1, 0], "{report}");
}

#[tokio::test]
async fn a_case_from_a_run_keeps_like_calls_apart_and_never_runs_a_denied_one() {
    let (registry, ran) = (Registry::new(), Arc::new(AtomicU32::new(0)));
    for name in ["refund", "erase"] {
        let (ran, schema) = (ran.clone(), json!({"properties": {"id": {"type": "string"}}}));
        let skill = Skill::from_schema(Spec::new(name, "", schema), move |arguments, _| {
            ran.fetch_add(1, Relaxed);
            std::future::ready(Ok::<_, String>(format!("<{}>", arguments["id"].as_str().unwrap())))
        });
        registry.register(skill.unwrap().needs_approval()).unwrap();
    }
    let agent = obedient().registry(registry).build();
    let message = r#"call refund {"id":"A-1"}; refund {"id":"A-12"}; erase {"id":"B"}"#;
    let paused = agent.run(message).await.unwrap();
    let decided = paused.pending().into_iter().fold(agent.resume(paused), |run, call| {
        let is_wanted = call.name == "refund";
        run.decide(call.id, if is_wanted { Decision::Allow } else { Decision::Deny("No.".into()) })
    });
    let case = Case::from_run("seen", &decided.await.unwrap()).says("<A-1><A-12>");

    let folder = tempfile::tempdir().unwrap();
    Eval::new([case], &folder).agent("same", agent).await.unwrap().require(1.0).unwrap();
    assert_eq!(ran.load(Relaxed), 2);
}
