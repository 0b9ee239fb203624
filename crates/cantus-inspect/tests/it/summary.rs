use std::time::Duration;

use cantus_core::{event::Outcome, model::Usage};
use cantus_inspect::Summary;
use expect_test::expect;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use crate::script::{DAY, Script, delegation, interrupted, usage};

#[test]
fn sub_agents_count_once_even_when_cut_off() {
    let summary = delegation().summary();
    assert_eq!(summary.usage(), Some(Usage::new(30, 0, 3)));
    assert_eq!((summary.steps(), summary.calls(), summary.failures()), (1, 3, 1));
    expect![[r#"
        run      r
        agent    agent
        outcome  out of time
        model    m
        steps    1, and 2 in 2 sub-agents
        calls    3, 1 failed
        time     1.1 s
        tokens   30 in, 3 out

        skill  calls  failed  coerced    time
        ask        2       1        0   1.2 s  interrupted: 1
        slow       1       0        0  900 ms  no result: 1
    "#]]
    .assert_eq(&summary.to_string());
}

#[test]
fn waiting_is_not_running() {
    let summary = interrupted().summary();
    assert_eq!(summary.running_time(), Duration::from_millis(275));
    assert_eq!(summary.waiting_time(), Duration::from_millis(4 * DAY));
    expect![[r#"
        {
          "run": "r",
          "agent": "agent",
          "handed_to": null,
          "model": "m",
          "outcome": "answered",
          "reason": null,
          "events": 18,
          "events_of_other_runs": 0,
          "steps": 2,
          "resumes": 2,
          "sub_agents": 0,
          "sub_agent_steps": 0,
          "calls": 2,
          "failures": 0,
          "running_us": 275000,
          "waiting_us": 345600000000,
          "model_us": 200000,
          "usage": {
            "input": 20,
            "cached": 0,
            "output": 2
          },
          "unreported_requests": 0,
          "handoffs": 0,
          "steering_messages": 0,
          "planned_steps": 0,
          "replies_cut_short": 0,
          "guards": {
            "changed": 0,
            "denied": 0,
            "stopped": 0
          },
          "pending": [],
          "skills": {
            "look": {
              "calls": 1,
              "coerced": 0,
              "restarted": 0,
              "without_result": 0,
              "awaiting_result": 0,
              "failures_by_kind": {},
              "time_us": 30000
            },
            "pay": {
              "calls": 1,
              "coerced": 0,
              "restarted": 1,
              "without_result": 0,
              "awaiting_result": 0,
              "failures_by_kind": {},
              "time_us": 70000
            }
          }
        }"#]]
    .assert_eq(&serde_json::to_string_pretty(&summary).unwrap());
}

#[test]
#[rustfmt::skip]
fn a_paused_sub_agent_names_its_call_and_is_not_restarted() {
    let paused = Script::new().calls(1, &[("a", "ask", "{}")]).runs("a")
        .by("r/a").started("Pay").calls(1, &[("p", "pay", "{}")]).checked("p", true).ended("paused")
        .by("r").call("paused", "a").ended("paused");
    assert_eq!(json!(paused.summary())["pending"], json!([{"id": "a/p", "name": "pay"}]));

    let done = paused.after(DAY).resumed().by("r/a").decided("p", json!("allow"))
        .by("r").call("started", "a")
        .by("r/a").after(7).resumed().call("started", "p").gives("p", "pay", "Paid", None).answers(2, "Paid")
        .by("r").gives("a", "ask", "Paid", None);
    let summary = json!(done.summary());
    assert_eq!((&summary["pending"], &summary["waiting_us"]), (&json!([]), &json!(DAY * 1_000)));
    let ask = &summary["skills"]["ask"];
    assert_eq!((&ask["time_us"], &ask["restarted"]), (&json!(207_000), &json!(0)));
}

#[test]
fn tokens_that_never_came_are_unknown() {
    let tokens = |script: &Script| script.summary().to_string().lines().last().unwrap().to_owned();
    let silent = Script::new().asked(1).replied(json!([]), Value::Null);
    assert_eq!((silent.summary().usage(), &*tokens(&silent)), (None, "tokens   unknown"));

    let overflowed = silent.asked(2).event(json!({"overflowed": {"message": "too long"}}));
    let crashed =
        overflowed.asked(2).resumed().asked(2).replied(json!([]), usage(1_200, 0)).asked(3);
    assert_eq!(tokens(&crashed), "tokens   1,200 in, 0 out, and 3 requests unknown");
    assert_eq!(*crashed.summary().outcome(), Outcome::Unfinished);
}

#[test]
fn a_resumed_run_has_no_outcome_until_it_ends_again() {
    let failed = Script::new().ended(json!({"failed": "no route"}));
    let summary = json!(failed.summary());
    assert_eq!((&summary["outcome"], &summary["reason"]), (&json!("failed"), &json!("no route")));
    assert_eq!(*failed.resumed().summary().outcome(), Outcome::Unfinished);
}

#[test]
fn columns_line_up_in_any_script() {
    let names = ["搜尋書籍", "search", "ค้นหา", "e\u{301}\t\x1b", "👩‍🚀"];
    let script = names.iter().fold(Script::new(), |script, name| script.gives("a", name, "", None));
    let text = script.summary().to_string();
    let table = Vec::from_iter(text.lines().skip_while(|line| !line.starts_with("skill")));
    assert_eq!(table.len(), 6);
    assert!(table.iter().all(|line| line.width() == table[0].width()), "{text}");
}

#[test]
fn invented_names_and_calls_that_never_end_take_no_more_memory() {
    let mut summary = Summary::new();
    let mut size_after = |calls: std::ops::Range<u32>, has_results: bool| {
        for call in calls {
            let (id, name) = (format!("{call:06}"), format!("{call:06}{}", "x".repeat(200)));
            let script = Script::default().by("r");
            let script = match has_results {
                true => script.calls(1, &[(&id, &name, "")]).gives(
                    &id,
                    &name,
                    "",
                    Some("unknown_skill"),
                ),
                false => script.call("started", &id),
            };
            script.events.iter().for_each(|event| summary.add(event));
        }
        // Its derived `Debug` shows all that it holds.
        format!("{summary:?}").len()
    };
    assert!(size_after(0..200, true) + 100 > size_after(200..2_000, true));
    assert!(size_after(100_000..166_000, false) + 10_000 > size_after(166_000..170_000, false));

    let real = Script::default().by("r").runs("z").gives("z", "real", "", None);
    real.events.iter().for_each(|event| summary.add(event));
    let report = json!(summary);
    assert_eq!(report["skills"]["(others)"]["failures_by_kind"]["unknown_skill"], 1_900);
    assert_eq!((&report["skills"]["real"]["calls"], summary.calls()), (&json!(1), 72_001));
}

#[test]
fn another_run_is_left_out_and_mentioned() {
    let summary =
        Script::new().answers(1, "Mine").by("r2").started("Hi").answers(1, "Theirs").summary();
    assert_eq!(summary.steps(), 1);
    assert!(summary.to_string().contains("left out  4 events of other runs"));
}
