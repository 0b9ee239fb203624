use cantus_inspect::{Diff, Inspector};
use expect_test::expect;
use serde_json::json;

use crate::script::{Script, delegation, interrupted};

fn diff(left: &Script, right: &Script) -> Diff {
    Inspector::new(&left.events).diff(&right.events)
}

#[test]
#[rustfmt::skip]
fn ids_times_crashes_and_the_spelling_of_arguments_are_no_differences() {
    let calm = Script::default().by("other").started("Hi").asked(1).resumed()
        .calls(1, &[("y", "look", "{ }"), ("x", "pay", "{}")]).checked("x", true).checked("y", true)
        .ended("paused").resumed().decided("y", json!("allow")).decided("x", json!("allow"))
        .call("started", "x").after(9).gives("x", "pay", "Paid", None)
        .call("started", "y").gives("y", "look", "Seen", None).answers(2, "Done");
    let diff = diff(&interrupted(), &calm);
    assert!(diff.is_empty(), "{diff}");
}

#[test]
#[rustfmt::skip]
fn differences_come_in_the_order_of_the_run() {
    let long = |end: &str| format!("{}{end}{}", "=".repeat(100), "-".repeat(300));
    let left = Script::new().calls(1, &[("a", "find", r#"{"n":3}"#)]).gives("a", "find", &long("乙"), None)
        .answers(2, "Three");
    let right = Script::new().calls(1, &[("b", "peek", "{}"), ("a", "find", r#"{"n":5}"#)])
        .gives("a", "find", &long("丙"), None).gives("b", "peek", "No", Some("denied"))
        .calls(2, &[("c", "find", "{")]).gives("c", "find", "Bad JSON", Some("arguments"))
        .calls(3, &[("d", "find", "{}")]).ended("cancelled");
    expect![[r#"
        run      - r           + r
        outcome  answered      cancelled
        model    m             m
        steps    2             3
        calls    1             4, 2 failed
        time     200 ms        300 ms
        tokens   20 in, 2 out  30 in, 3 out

        step 1 › peek
          + peek {}

        step 1 › find › arguments
          - {"n":3}
          + {"n":5}

        step 1 › find › result
          - …========================================乙-------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------…
          + …========================================丙-------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------------…

        step 2 › text
          - Three

        step 2 › find
          + find {

        step 3
          + find {}

        end › outcome
          - answered
          + cancelled

        7 differences
    "#]].assert_eq(&diff(&left, &right).to_string());
}

#[test]
fn a_difference_within_a_sub_agent_is_found() {
    let (left, mut right) = (delegation(), delegation());
    let text = serde_json::to_string(&right.events).unwrap().replace("Second", "Third");
    right.events = serde_json::from_str(&text).unwrap();
    assert_eq!(
        json!(diff(&left, &right))["differences"],
        json!([{"place": ["step 1", "ask (2)", "start", "user"], "left": "Second", "right": "Third"}])
    );
}
