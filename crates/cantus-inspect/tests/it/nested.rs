//! Runs that a skill starts.

use std::time::Duration;

use cantus_core::model::Usage;
use cantus_inspect::Inspector;
use expect_test::expect;
use serde_json::json;

use crate::script::{Script, usage};

/// Two runs at once in one call. The first has a sub-agent, and the second never ends.
#[rustfmt::skip]
fn fan_out(second: &str) -> Script {
    Script::new().calls(1, &[("a", "fan", "{}")]).runs("a")
        .by("r/a/y").within("r").started("First").calls(1, &[("b", "ask", "{}")]).runs("b")
        .by("r/a/x").within("r").started(second).asked(1)
        .by("r/a/y/b").started("Deep").answers(1, "Deeper")
        .by("r/a/x").within("r").replied(json!([]), usage(10, 1)).asked(2)
        .by("r/a/y").within("r").gives("b", "ask", "Deeper", None).answers(2, "One")
        .by("r").gives("a", "fan", "One", None).answers(2, "Done")
}

#[test]
fn each_run_keeps_its_own_steps_under_the_call() {
    let script = fan_out("Second");
    let summary = script.summary();
    assert_eq!((summary.calls(), summary.usage()), (2, Some(Usage::new(60, 0, 6))));
    expect![[r#"
        agent
        step 1 · 100 ms
        . fan · 300 ms
        . . agent
        . . step 1 · 100 ms
        . . . ask · 100 ms
        . . . . agent
        . . . . step 1 · 100 ms
        . . . . end
        . . step 2 · 100 ms
        . . end
        . . agent
        . . step 1 · 100 ms
        . . step 2 · no reply
        . . end
        step 2 · 100 ms
        end
    "#]]
    .assert_eq(&script.rows());
}

#[test]
fn a_difference_names_the_run() {
    let diff = Inspector::new(&fan_out("Second").events).diff(&fan_out("Third").events);
    assert_eq!(
        json!(diff)["differences"],
        json!([{"place": ["step 1", "fan", "run 2, start", "user"], "left": "Second", "right": "Third"}])
    );
}

#[test]
#[rustfmt::skip]
fn a_call_that_only_the_skill_can_decide_on_is_not_pending() {
    let script = Script::new().calls(1, &[("a", "fan", "{}")]).runs("a")
        .by("r/a/x").within("r").started("Pay").calls(1, &[("p", "pay", "{}")]).checked("p", true).ended("paused");
    assert_eq!(json!(script.summary())["pending"], json!([]));
    assert!(script.replay().contains("approval   #2 needed\n"), "{}", script.replay());
}

#[test]
#[rustfmt::skip]
fn an_event_that_comes_late_adds_no_time() {
    let script = Script::new().calls(1, &[("a", "fan", "{}")]).runs("a")
        .by("r/a/x").within("r").at(|_| 0).started("Late")
        .by("r").at(|_| 100_000).gives("a", "fan", "", None);
    assert_eq!(script.summary().running_time(), Duration::from_millis(100));
}
