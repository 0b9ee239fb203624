//! Decisions at the moments that a real run is hard to catch at.

use std::time::Duration;

use cantus_core::event::Outcome;
use cantus_inspect::Inspector;
use expect_test::expect;
use serde_json::json;

use crate::script::{DAY, Script, usage};

#[test]
#[rustfmt::skip]
fn steering_and_deltas_leave_a_request_open() {
    let script = Script::new().asked(1)
        .after(10).event(json!({"delta": {"arguments": {"index": 0, "name": "f", "offset": 0, "text": "{"}}}))
        .after(30).steered("Shorter")
        .after(60).replied(json!([{"text": "Long"}]), usage(10, 1))
        .event(json!({"input_checked": {"decision": "allow", "is_steering": true}})).answers(2, "Short");
    assert_eq!(script.summary().unreported_requests(), 0);
    assert!(script.replay().contains("step 1 · 100 ms · 10 in, 1 out"), "{}", script.replay());
    expect![[r#"
        agent
        step 1 · 100 ms
        steering
        input guard · 0.00 ms
        step 2 · 100 ms
        end
    "#]].assert_eq(&script.rows());
}

#[test]
#[rustfmt::skip]
fn a_deferred_call_waits_through_steering_and_does_not_run_on() {
    let paused = Script::new().calls(1, &[("a", "ask_user", "{}"), ("b", "look", "{}")]).runs("a").runs("b")
        .after(2).event(json!({"call_deferred": {"id": "a", "arguments": {}}}))
        .after(48).gives("b", "look", "Seen", None).ended("paused")
        .after(DAY).steered("Hurry");
    let summary = paused.summary();
    assert_eq!((summary.outcome(), summary.running_time()), (&Outcome::Paused, Duration::from_millis(150)));
    assert_eq!(json!(summary)["pending"], json!([{"id": "a", "name": "ask_user", "needs_result": true}]));
    assert!(paused.rows().contains("ask_user · waits for its result · 2.00 ms"), "{}", paused.rows());
    assert!(summary.to_string().contains("2.00 ms  waiting: 1"), "{summary}");

    let done = paused.after(DAY).resumed()
        .event(json!({"call_answered": {"id": "a", "parts": [{"text": "Yes"}]}}))
        .gives("a", "ask_user", "Yes", None).answers(2, "Done");
    assert_eq!(json!(done.summary())["pending"], json!([]));
    expect![[r#"
        agent
        step 1 · 100 ms
        . ask_user · 2.00 ms
        . look · 50 ms
        pause
        steering
        resumed · after 2 d 0 h
        step 2 · 100 ms
        end
    "#]].assert_eq(&done.rows());
}

#[test]
fn a_reply_that_was_cut_short_is_a_difference_until_it_is_taken_again() {
    let cut = |text: &str| {
        let script = Script::new().asked(1).after(40).event(json!({"cut_short": {"text": text}}));
        script.event(json!({"stopping": {"outcome": "cancelled"}})).ended("cancelled")
    };
    expect![[r#"
        run r · agent · m
          user       Hi

        step 1 · 40 ms · cut short
          text       Once

        cancelled · 0 steps · 0 calls · 40 ms · tokens unknown
    "#]]
    .assert_eq(&cut("Once").replay());

    let diff = |left: Script, right: Script| Inspector::new(&left.events).diff(&right.events);
    assert_eq!(
        json!(diff(cut("Once"), cut("Twice")))["differences"],
        json!([{"place": ["step 1", "text"], "left": "Once", "right": "Twice"}])
    );
    let resumed = cut("Once").resumed().answers(1, "Once more");
    assert!(diff(resumed, Script::new().answers(1, "Once more")).is_empty());
}
