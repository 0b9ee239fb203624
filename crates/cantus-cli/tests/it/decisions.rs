//! Guards, plans, steering, handoffs, deferred calls and runs within a skill, in each view.

use std::{fs::OpenOptions, future::pending, io::Write, sync::mpsc};

use cantus::{
    Agent, BoxFuture, Inspector, Journal,
    event::{Event, EventKind},
    model::{Delta, Deltas, Model, ModelError, Reply, Request},
    testing::ScriptedModel,
};
use expect_test::expect;
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::{
    cantus, desk,
    library::{HOSTILE, registry},
};

/// Leaves out the lines with an id, and every time, since a resume reads the real clock.
fn steady(text: &str) -> String {
    let has_id = |line: &&str| {
        ["run ", "resumed", "time ", "  deferred"].iter().any(|start| line.starts_with(start))
    };
    let untimed = |line: &str| {
        let is_time = |piece: &&str| piece.ends_with(" ms") || piece.ends_with(" s");
        Vec::from_iter(line.split(" · ").filter(|piece| !is_time(piece))).join(" · ") + "\n"
    };
    text.lines().filter(|line| !has_id(line)).map(untimed).collect()
}

#[tokio::test(start_paused = true)]
async fn the_replay_and_the_summary_tell_every_decision() {
    let folder = tempfile::tempdir().unwrap();
    let live = desk::run(&folder.path().join("run.jsonl"), "Be brief.").await;
    let replay = cantus(&folder, "replay run.jsonl").stdout;
    expect![[r#"
          skills     transfer_to_billing, read_result
          user       I was charged twice.
          steering   My card ends in 4242. (message 1)
          guard      allowed (the question)
          guard      changed to "My card ends in ****." (message 1)

        step 1 · 385 in, 32 out
          call       #1 transfer_to_billing {}
          mode       #1 sequential
          result     #1 transfer_to_billing
                     The conversation is now with billing.

        handed off · billing · scripted:model
          skills     audit, ledger, sign, transfer_to_triage, read_result

        step 2 · 555 in, 78 out
          call       #2 ledger {}
          call       #3 audit {}
          call       #4 sign {}
          mode       #2 sequential
          mode       #2 polling
          result     #2 ledger
                     paid 40
                     paid 40
                     paid 40
                     paid 4
                     [The middle of the result was cut here. The whole has 240 bytes.]
                     id 40
                     paid 40
                     paid 40
                     paid 40
          cut        #2 from 240 bytes
          kept       #2 (240 bytes)
          details    #4 "form 7"
          │ #3 audit, run 1 · ann · scripted:model
          │   user       Paid twice?
          │ #3 audit, run 2 · bo · scripted:model
          │   user       Paid twice?
          │ #3 audit, run 1 · goes on
          │ step 1 · 385 in, 32 out
          │   text       Yes.
          │ answered
          │ #3 audit, run 2 · goes on
          │ step 1 · 385 in, 32 out
          │   text       Twice.
          │ answered
          result     #3 audit
                     Yes. Twice.

        paused · 2 steps · 4 calls · tokens 1,710 in, 174 out

          given      #4 Be brief.
          result     #4 sign
                     Be brief.
          plan       skills: sign · note: Be brief. (next step)

        step 3 · 725 in, 32 out
          text       Refunded with hunter2.
          guard      denied: Be brief. (the answer)

        step 4 · 895 in, 32 out
          text       Refunded.
          guard      allowed (the answer)

        answered · 4 steps · 4 calls · tokens 3,330 in, 238 out
    "#]]
    .assert_eq(&steady(&replay));
    let summary = cantus(&folder, "summary run.jsonl").stdout;
    let (figures, _skills) = summary.split_once("\n\n").unwrap();
    expect![[r#"
        agent      triage
        outcome    answered
        model      scripted:model
        steps      4, and 2 in 2 sub-agents
        calls      4
        tokens     3,330 in, 238 out
        handed to  billing
        handoffs   1
        steering   1 message
        guards     1 changed, 1 denied
        planned    1 step
    "#]]
    .assert_eq(&steady(figures));

    let mut told_live = Vec::new();
    Inspector::new(&live).replay_to(&mut told_live).unwrap();
    let told_live = String::from_utf8(told_live).unwrap();
    assert_eq!(
        told_live.split_once("  progress   #2 page 1 of 1\n").map(|(a, b)| [a, b].concat()),
        Some(replay)
    );

    let summary: Value =
        serde_json::from_str(&cantus(&folder, "summary --json run.jsonl").stdout).unwrap();
    let run = Journal::new(folder.path().join("run.jsonl")).read().unwrap();
    assert_eq!(summary["usage"], json!(run.usage()));
    assert_eq!((&summary["agent"], &summary["handed_to"]), (&json!("triage"), &json!("billing")));
}

#[tokio::test(start_paused = true)]
async fn a_deferred_call_shows_the_id_that_takes_its_result() {
    let folder = tempfile::tempdir().unwrap();
    let journal = folder.path().join("run.jsonl");
    desk::pause(&journal, "").await;
    let run = Journal::new(&journal).read().unwrap();
    let id = run.pending().remove(0).id;

    // A message that comes in the pause must not keep `--follow` waiting.
    let kind = json!({"steered": {"message": {"role": "user", "parts": [{"text": "Hurry"}]}}});
    let mut file = OpenOptions::new().append(true).open(&journal).unwrap();
    writeln!(file, "{}", json!({"run": run.id(), "time": 0, "kind": kind})).unwrap();

    let replay = cantus(&folder, "replay --follow run.jsonl").stdout;
    assert!(
        replay.contains(&format!("deferred   #4 waits for its result (call {id})")),
        "{replay}"
    );
    assert!(replay.ends_with("steering   Hurry (message 2)\n"), "{replay}");
    let summary = cantus(&folder, "summary run.jsonl").stdout;
    assert!(summary.contains(&format!("sign (call {id}), for its result")), "{summary}");
    assert!(!summary.contains("no result"), "{summary}");
}

#[tokio::test(start_paused = true)]
async fn a_diff_finds_decisions_and_keeps_them_text() {
    let folder = tempfile::tempdir().unwrap();
    for (name, words) in [("run", "Be brief."), ("same", "Be brief."), ("hostile", HOSTILE)] {
        desk::run(&folder.path().join(format!("{name}.jsonl")), words).await;
    }
    assert_eq!(cantus(&folder, "diff run.jsonl same.jsonl").code, 0);

    let diff = cantus(&folder, "diff run.jsonl hostile.jsonl").stdout;
    let places = diff.lines().filter(|line| line.contains(" › "));
    expect![[r#"
        step 2 › sign › given
        step 2 › sign › result
        step 2 › sign › cut
        step 2 › sign › kept
        plan for step 3 › plan
        answer guard › guard
    "#]]
    .assert_eq(&String::from_iter(places.flat_map(|line| [line, "\n"])));
    for text in [diff, cantus(&folder, "replay hostile.jsonl").stdout] {
        assert!(
            text.contains(r"\u001b") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{text}"
        );
    }
}

/// Begins a reply, and never ends it.
struct Stalled;

impl Model for Stalled {
    fn name(&self) -> &str {
        "stalled"
    }

    fn reply(&self, _: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        deltas.send(Delta::Text("Once upon".into()));
        Box::pin(pending())
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_run_ends_its_sub_agent_and_keeps_its_text() {
    let (sender, observed) = mpsc::channel();
    let teller = Agent::builder(Stalled).name("teller").registry(registry([])).build();
    let agent = Agent::builder(ScriptedModel::new().call("tell", r#"{"request":"A tale"}"#))
        .registry(registry([teller.into_skill("tell", "Tell a tale.").unwrap()]))
        .observer(move |event: &Event| sender.send(event.clone()).unwrap())
        .build();
    let mut events = agent.run("A tale, please").events();
    while !matches!(events.next().await.unwrap().kind, EventKind::Delta(_)) {}
    drop(events);

    let mut replay = Vec::new();
    Inspector::new(&Vec::from_iter(observed.try_iter())).replay_to(&mut replay).unwrap();
    expect![[r#"
          skills     tell
          user       A tale, please

        step 1 · tokens unknown
          call       #1 tell {"request":"A tale"}
          │ #1 tell · teller · stalled
          │   user       A tale
          │ step 1 · cut short
          │   text       Once upon
          │ cancelled
          failed     #1 tell · interrupted
                     The call was interrupted, and its outcome is unknown: it may or may not have had its effect. Check before you repeat it.

        cancelled · 1 step · 1 call · tokens unknown
    "#]].assert_eq(&steady(str::from_utf8(&replay).unwrap()));
}
