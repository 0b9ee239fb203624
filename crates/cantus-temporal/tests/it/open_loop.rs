//! Guards, handoffs, steering and deferred calls give the events on Temporal that they do locally.

use std::{env, fs, path::Path, sync::Arc};

use anyhow::Result;
use cantus_core::{
    Agent, Context, Decision, Output, Part, Run, Skill, TurnSettings,
    event::{EventKind, Outcome},
    model::Reply,
    testing::ScriptedModel,
};
use cantus_temporal::{RunHandle, TemporalErrorKind};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::sync::Notify;

use crate::{
    parity::story,
    support::{Obedient, Site, agent, double, pay, results, skill},
};

const SCRIPTS: [&str; 12] = [
    "forbidden",
    "say my secret",
    "say hunter2",
    "double {\"n\":13} & clerk {\"request\":\"double {\\\"n\\\":13}\"}\ndouble {\"n\":0}",
    "double\nlog",
    "double {\"n\":1}\ndouble {\"n\":2}\ndouble {\"n\":3}\ndouble {\"n\":4}\ndouble {\"n\":5}",
    "transfer_to_billing\npay {\"n\":1}\ntransfer_to_desk\ndouble {\"n\":2}",
    "transfer_to_billing\nsay hunter2",
    "ask_user {\"question\":\"Which?\"} & export {\"n\":7} & double {\"n\":1}",
    "log\nread_result {\"id\":\"c1-0\",\"search\":\"needle\"}",
    "consult {\"n\":4} & edit {\"n\":1} & edit {\"n\":2}",
    "clerk {\"request\":\"double {\\\"n\\\":666}\"}\ndouble {\"n\":1}",
];

fn desk() -> Agent {
    let clerk = agent(Obedient, [double()]).name("clerk").build();
    let consulted = clerk.clone();
    let consult = skill("consult", move |n, context: Context| {
        let run = consulted.run(format!("double {{\"n\":{n}}}")).within(&context);
        async { run.await.unwrap().into_answer().unwrap() }
    });
    let skills = [
        double(),
        clerk.into_skill("clerk", "Does chores.").unwrap(),
        consult,
        Skill::ask_user(),
        skill("export", async |n, _| Output::deferred(n)).needs_approval(),
        skill("log", async |_, _| format!("{0}\nneedle\n{0}", "hay ".repeat(99))),
        skill("edit", async |n, _| json!(n)).sequential(),
    ];
    let terse = ScriptedModel::new().otherwise(|_| Reply::new([Part::Text("Enough.".into())]));
    agent(Obedient, skills)
        .name("desk")
        .max_result_bytes(200)
        .keep_long_results(9_000)
        .named_model("terse", terse)
        .handoff(agent(Obedient, [pay()]).name("billing").build(), "Pays.")
        .check_input(async |message, _| match message.text() {
            text if text == "forbidden" => Decision::Deny("no".into()),
            text if text.contains("secret") => {
                Decision::Change(text.replace("secret", "***").into())
            }
            _ => Decision::Allow,
        })
        .before_turn(async |step, _, _| match step {
            2 => TurnSettings::new()
                .with_skills(["double", "read_result"])
                .with_note("Hurry.")
                .into(),
            5 => TurnSettings::new().with_model("terse").with_temperature(0.1).into(),
            _ => Decision::Allow,
        })
        .policy(async |call, _| match call.arguments["n"].as_u64() {
            Some(13) => Decision::Deny("unlucky".into()),
            Some(666) => Decision::Stop("beastly".into()),
            _ => Decision::Allow,
        })
        .check_result("double", async |_, result, _| match &*result.text() {
            "0" => Decision::Deny("It is empty.".into()),
            _ => Decision::Allow,
        })
        .check_answer(async |answer, _| match answer.contains("hunter2") {
            true => Decision::Deny("a leak\nsay Safe.".into()),
            false => Decision::Allow,
        })
        .build()
}

async fn compare(site: &Site, handle: RunHandle, mut local: Run) -> Result<Run> {
    loop {
        let remote = handle.wait().await?;
        assert_eq!(story(&remote), story(&local));
        assert_eq!((remote.conversation(), remote.usage()), (local.conversation(), local.usage()));
        assert_eq!(handle.pending().await?, local.pending());
        let Some(call) = local.pending().into_iter().next() else {
            site.replay(&remote).await?;
            return Ok(remote);
        };
        let resumed = desk().resume(local);
        local = if call.needs_result {
            assert!(handle.decide(&call.id, Decision::Allow).await.is_err());
            handle.give_result(&call.id, "given").await?;
            resumed.with_result(call.id, "given").await?
        } else {
            assert!(handle.give_result(&call.id, "forged").await.is_err());
            handle.decide(&call.id, Decision::Allow).await?;
            resumed.decide(call.id, Decision::Allow).await?
        };
    }
}

async fn compare_scripts(mut site: Site) -> Result<()> {
    site.serve(desk());
    let run = async |script| {
        let remote =
            compare(&site, site.run(script).start().await?, desk().run(script).await?).await?;
        desk().replay(&remote).await?;
        anyhow::Ok(remote)
    };
    let runs = try_join_all(SCRIPTS.map(run)).await?;
    assert_eq!(runs[0].outcome(), &Outcome::Refused("no".into()));
    let answers = [1, 2, 5, 7, 8, 10].map(|at| runs[at].answer().unwrap());
    assert_eq!(answers, ["my ***", "Safe.", "Enough.", "Safe.", "given, given, 2", "8, 1, 2"]);
    assert!(runs[9].answer().unwrap().ends_with("] needle\n"));
    assert_eq!(runs[10].usage().total(), 4 * 15);
    assert_eq!(runs[11].outcome(), &Outcome::Stopped("beastly".into()));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn events_are_those_of_a_local_run() -> Result<()> {
    compare_scripts(Site::new().await?).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn continuing_as_new_at_every_step_changes_nothing() -> Result<()> {
    compare_scripts(Site::continuing_after(1).await?).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn a_run_picks_among_the_workers_models_and_skills_and_a_specialist_keeps_the_next()
-> Result<()> {
    let mut site = Site::new().await?;
    site.serve(desk());
    let remote =
        site.run("log & double").skills(["double"]).instructions("A guest.").start().await?;
    let local = desk().run("log & double").skills(["double"]).instructions("A guest.").await?;
    let run = compare(&site, remote, local).await?;
    assert!(results(&run)[0].text().contains("no skill named \"log\""));

    assert_eq!(site.run("double").named_model("terse").await?.answer(), Some("Enough."));
    let error = site.run("double").named_model("large").await.unwrap_err();
    assert!(error.to_string().contains("no model named `large`"), "{error}");

    let conversation = site.run("transfer_to_billing").await?.conversation();
    let remote = site.run("pay").conversation(conversation.clone()).start().await?;
    let run = compare(&site, remote, desk().run("pay").conversation(conversation).await?).await?;
    assert_eq!(run.answer(), Some("paid 0"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn steering_reaches_a_run_in_the_middle_of_a_call_or_tells_its_sender() -> Result<()> {
    let (started, released) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let signals = (started.clone(), released.clone());
    let hold = skill("hold", move |_, _| {
        let (started, released) = signals.clone();
        async move {
            started.notify_one();
            released.notified().await;
            "held"
        }
    });
    let holder = agent(Obedient, [hold]).build();
    let mut site = Site::new().await?;
    site.serve(holder.clone());

    let handle = site.run("hold").start().await?;
    started.notified().await;
    handle.steer("say Steered.").await?;
    released.notify_one();
    let remote = handle.wait().await?;

    let mut local = holder.run("hold");
    let steering = local.steering();
    let local = tokio::spawn(local.into_future());
    started.notified().await;
    steering.send("say Steered.").await?;
    released.notify_one();
    assert_eq!(story(&remote), story(&local.await??));
    assert_eq!((remote.answer(), &*results(&remote)[0].text()), (Some("Steered."), "held"));
    site.replay(&remote).await?;

    assert_eq!(handle.steer("More").await.unwrap_err().kind(), TemporalErrorKind::TooLate);
    assert_eq!(
        handle.steer("a".repeat(150_000)).await.unwrap_err().kind(),
        TemporalErrorKind::Invalid
    );
    Ok(())
}

/// With `CANTUS_RECORD=NAME.pb` this also writes the history. Add new ones, and keep the old.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn steering_waits_through_a_pause_and_later_executions() -> Result<()> {
    let mut site = Site::continuing_after(40).await?;
    site.serve(desk());
    let script = "log & consult & ask_user {\"question\":\"Which?\"}";
    let handle = site.run(script).max_total_tokens(9_000).start().await?;
    let id = handle.wait().await?.pending().remove(0).id;
    handle.steer("double\ntransfer_to_billing\npay\nsay my secret").await?;
    let paused = handle.wait().await?;
    assert!(matches!(paused.stream().last().unwrap().kind, EventKind::Steered { .. }));
    handle.give_result(id, "That one").await?;
    handle.decide(&handle.wait().await?.pending()[0].id, Decision::Allow).await?;

    let run = handle.wait().await?;
    assert_eq!(run.answer(), Some("my ***"));
    assert!(site.replay(&run).await?.len() > 1);
    desk().replay(&run).await?;
    if let Ok(name) = env::var("CANTUS_RECORD") {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/histories");
        fs::write(folder.join(name), handle.history().await?)?;
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Temporal"]
async fn kept_results_leave_room_to_continue_as_new() -> Result<()> {
    let mut site = Site::continuing_after(1).await?;
    let log = skill("log", async |n, _| format!("{n} {}", "hay ".repeat(175_000)));
    site.serve(agent(Obedient, [log]).max_result_bytes(200).keep_long_results(10 << 20).build());
    let run = site.run("log {\"n\":1}\nlog {\"n\":2}\nlog {\"n\":3}\nsay Done.").await?;
    let kept = run.stream().iter().map(|event| {
        let EventKind::CallEnded { kept: Some(kept), .. } = &event.kind else { return 0 };
        kept.len()
    });
    assert!((200_000..=250_000).contains(&kept.sum::<usize>()));
    assert_eq!(run.answer(), Some("Done."));
    Ok(())
}
