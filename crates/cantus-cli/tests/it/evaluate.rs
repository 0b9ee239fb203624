//! `eval` and `case`, and `summary` and `diff` on what they leave.

use std::fs;

use serde_json::Value;

use crate::{cantus, command, mock::Mock};

const CASES: &str = r#"{"id":"role","turns":["hello"],"says":"櫃台"}
{"id":"hours","turns":["When does the desk open?"],"says":"nine"}
{"id":"pay","turns":["pay"],"approve":true,"skills":[{"name":"pay","otherwise":"canned"}],"says":"canned"}
"#;

#[test]
fn two_prompts_are_compared_by_their_cases_and_their_journals() {
    let mock = Mock::start();
    let write = |name: &str, text: &str| fs::write(mock.folder.path().join(name), text).unwrap();
    write("cases.jsonl", CASES);
    write("new.toml", &format!("memory = 'real.db'\n{}", mock.agent.replace("櫃台", "助理")));
    let ran = cantus(&mock.folder, "eval agent.toml cases.jsonl --out first");
    assert_eq!(ran.code, 0, "{}{}", ran.stdout, ran.stderr);
    assert!(mock.paid.lock().unwrap().is_empty());

    let ran = cantus(&mock.folder, "eval agent.toml new.toml cases.jsonl --repeats 2");
    assert!(ran.code == 1 && ran.stdout.contains("worse  role  2/2 → 0/2"), "{}", ran.stdout);
    for (file, is_there) in
        [("evals/cases/report.html", true), ("evals/cases/junit.xml", true), ("real.db", false)]
    {
        assert_eq!(mock.folder.path().join(file).exists(), is_there, "{file}");
    }
    let ran = cantus(
        &mock.folder,
        "eval new.toml cases.jsonl --baseline first --min-rate 0.6 --json --out second",
    );
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert!(ran.code == 0 && report["comparisons"][0]["worse"][0] == "role", "{report}");

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut unread = command(&mock.folder, "eval new.toml cases.jsonl --out third");
    assert_eq!(unread.stdout(writer).output().unwrap().status.code(), Some(1));

    #[cfg(unix)]
    std::os::unix::fs::symlink("gone", mock.folder.path().join("evals/latest")).unwrap();
    let summary = cantus(&mock.folder, "summary evals").stdout;
    assert!(
        summary.contains("new/role.2.jsonl") && summary.contains("12 of 12 answered"),
        "{summary}"
    );
    write("new.toml", &mock.agent.replace("櫃台", "助理"));
    cantus(&mock.folder, "eval new.toml cases.jsonl --out second");
    let ran = cantus(&mock.folder, "diff first/agent second/new");
    let headings = Vec::from_iter(ran.stdout.lines().filter(|line| line.starts_with("==")));
    assert_eq!(
        (ran.code, headings),
        (1, vec!["== the setup of 3 of 3 runs", "== role.1.jsonl"]),
        "{}",
        ran.stdout
    );
    assert_eq!(cantus(&mock.folder, "diff first first").code, 0);
}

#[test]
fn a_journal_becomes_a_case_and_an_outage_has_its_own_exit_code() {
    let mock = Mock::start();
    cantus(&mock.folder, "run agent.toml pay --approve none --journal seen.jsonl");
    fs::write(
        mock.folder.path().join("cases.jsonl"),
        cantus(&mock.folder, "case seen.jsonl").stdout,
    )
    .unwrap();
    assert_eq!(cantus(&mock.folder, "eval agent.toml cases.jsonl --approve none").code, 0);
    assert_eq!(mock.paid.lock().unwrap().len(), 1);

    fs::write(mock.folder.path().join("down.jsonl"), r#"{"turns":["unpaid"]}"#).unwrap();
    let ran = cantus(&mock.folder, "eval agent.toml down.jsonl");
    assert!(ran.code == 3 && ran.stdout.contains("met an outage"), "{}", ran.stdout);
    let error = cantus(&mock.folder, "replay docs").stderr;
    assert_eq!(error.matches("os error").count(), 1, "{error}");
}
