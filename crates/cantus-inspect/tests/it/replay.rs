use std::io;

use cantus_inspect::Inspector;
use expect_test::expect;
use serde_json::json;

use crate::script::{Script, delegation, interrupted};

#[test]
fn sub_agents_are_named_as_they_take_turns() {
    expect![[r#"
        run r · agent · m
          user       Hi

        step 1 · 100 ms · 10 in, 1 out
          call       #1 ask {}
          call       #2 ask {}
          │ #1 ask · agent · m
          │   user       First
          │ #2 ask · agent · m
          │   user       Second
          │ step 1 · 100 ms · 10 in, 1 out
          │   call       #3 slow {}
          │ #1 ask · goes on
          │ step 1 · 100 ms · 10 in, 1 out
          │   text       One
          │ answered
          result     #1 ask · 200 ms
                     One
          cut off    #3 slow
          failed     #2 ask · interrupted · 1.0 s
                     Unknown

        out of time · 1 step · 3 calls · 1.1 s · tokens 30 in, 3 out
    "#]]
    .assert_eq(&delegation().replay());
}

#[test]
fn a_sub_agent_is_not_named_again_after_an_event_that_says_nothing() {
    let script =
        Script::new().by("r/a").started("Go").by("r").runs("b").by("r/a").answers(1, "Gone");
    assert!(!script.replay().contains("goes on"), "{}", script.replay());
}

#[test]
fn pauses_and_crashes_are_told() {
    expect![[r#"
        run r · agent · m
          user       Hi

        step 1 · 100 ms · 10 in, 1 out
          call       #1 pay {}
          call       #2 look {}
          approval   #1 needed (call a)
          approval   #2 needed (call b)

        paused · 1 step · 2 calls · 100 ms · tokens 10 in, 1 out

        resumed · after 3 d 0 h · m
          decision   #1 allowed
          decision   #2 allowed
          result     #2 look · 30 ms
                     Seen

        resumed · after 1 d 0 h · m
          restarted  #1 pay
          result     #1 pay · 70 ms
                     Paid

        step 2 · 100 ms · 10 in, 1 out
          text       Done

        answered · 2 steps · 2 calls · 275 ms · tokens 20 in, 2 out
    "#]]
    .assert_eq(&interrupted().replay());
}

#[test]
fn the_live_events_of_a_resumed_run_need_no_start() {
    let mut script = interrupted();
    script.events.drain(..6);
    expect![[r#"

        resumed · m
          decision   #1 allowed
          decision   #2 allowed
          result     #2 look · 30 ms
                     Seen

        resumed · after 1 d 0 h · m
          restarted  #1
          result     #1 pay · 70 ms
                     Paid

        step 2 · 100 ms · 10 in, 1 out
          text       Done

        answered · 1 step · 2 calls · 175 ms · tokens 10 in, 1 out
    "#]]
    .assert_eq(&script.replay());
}

#[test]
fn every_kind_of_event_has_its_words() {
    let coercions = json!([{"path": "n", "from": "\"3\"", "to": "3"}]);
    let image = json!({"image": {"media_type": "image/png", "base64": "AAAA"}});
    let script = Script::new()
        .event(
            json!({"recalled": {"memories": [{"id": "m1", "text": "我對花生過敏", "score": 0.5}]}}),
        )
        .asked(1)
        .event(json!({"overflowed": {"message": "context too long"}}))
        .event(json!({"compacted": {"dropped": 4, "summary": "They said hello."}}))
        .calls(1, &[("a", "call_skill", "{\n\t\"n\": \"3\"\r\n}"), ("b", "nap", "")])
        .event(json!({"call_checked": {
            "id": "a", "recovery": "report", "coercions": coercions, "arguments": {"z": 0, "n": 3},
            "rewritten": {"id": "a", "name": "draw", "arguments": "{\"n\":\"3\"}"},
        }}))
        .call("started", "a")
        .after(2)
        .event(json!({"call_ended": {
            "result": {"id": "a", "name": "draw", "parts": [{"text": "Here\nanswered"}, image]},
            "replaced": true, "stop": "enough",
        }}))
        .event(json!({"delta": {"text": "unseen"}}))
        .event(json!({"answer_checked": {"coercions": coercions, "error": "`city` is missing"}}))
        .event(json!({"remembered": {}}));
    expect![[r#"
        run r · agent · m
          user       Hi
          recalled   我對花生過敏 (m1, score 0.50)

        step 1 · 0.00 ms · no reply
          error      context too long
          compacted  4 messages left the history
          summary    They said hello.

        step 1 · 100 ms · 10 in, 1 out
          call       #1 call_skill {
                         "n": "3"
                     }
          call       #2 nap
          rewritten  #1 {"n":"3"} (draw)
          coerced    #1 n: "3" → 3
          received   #1 {"n":3,"z":0}
          result     #1 draw · 2.00 ms
                     Here
                     answered
                     (image/png, 3 bytes)
          replaced   #1 by a hook or a fork
          stop       #1 enough
          coerced    n: "3" → 3
          error      `city` is missing (answer refused)
          remembered the question and its answer

        unfinished · 1 step · 2 calls · 102 ms · tokens 10 in, 1 out, and 1 request unknown
          no result  #2 nap
    "#]]
    .assert_eq(&script.replay());
}

#[test]
fn a_writer_that_fails_is_an_error() {
    let script = interrupted();
    let inspector = Inspector::new(&script.events);
    let results = [
        inspector.replay_to(&mut [0; 9][..]),
        inspector.summary_to(&mut [0; 9][..]),
        inspector.html_to(&mut [0; 9][..]),
    ];
    assert_eq!(results.map(|result| result.unwrap_err().kind()), [io::ErrorKind::WriteZero; 3]);
}
