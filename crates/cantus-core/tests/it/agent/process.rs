//! Tests that start this test program again, as a child with a role to play.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use cantus_core::{Journal, blocking};

use super::*;

pub(super) fn role() -> Option<String> {
    env::var("CANTUS_TEST_ROLE").ok()
}

pub(super) fn child(test: &str, role: &str) -> Command {
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([test, "--exact", "--include-ignored", "--nocapture"]).env("CANTUS_TEST_ROLE", role);
    child
}

const STEPS: i64 = 12;

/// Makes `STEPS` payments, two to a turn, and answers with all that it was told of them.
fn payer(folder: &Path, is_idempotent: bool) -> Agent {
    let effects = folder.join("effects");
    let pay = skill("pay", move |n, context| {
        let effects = effects.clone();
        async move {
            tokio::time::sleep(Duration::from_millis(1)).await;
            let mut file = fs::File::options().create(true).append(true).open(effects).unwrap();
            file.write_all(format!("{n} {}\n", context.call_id()).as_bytes()).unwrap();
            tokio::time::sleep(Duration::from_millis(n as u64 % 3)).await;
            Ok(json!(n))
        }
    });
    let model = ScriptedModel::new().otherwise(|request| {
        let told = results_in(request).into_iter().map(|result| match result.failure {
            Some(Failure::Interrupted) => "unknown".into(),
            _ => result.text(),
        });
        match told.len() as i64 {
            STEPS => say(told.collect::<Vec<_>>().join(" ")),
            done => Reply::new([call("pay", done), call("pay", done + 1)]),
        }
    });
    agent(&model, [if is_idempotent { pay.idempotent() } else { pay }])
}

fn start_or_resume(folder: &Path, is_idempotent: bool) -> Run {
    let (agent, journal) = (payer(folder, is_idempotent), Journal::new(folder.join("run.jsonl")));
    let run = if journal.has_run().unwrap() {
        agent.resume(journal)
    } else {
        agent.run("Pay").journal(journal)
    };
    blocking::wait(run).unwrap()
}

#[test]
#[ignore = "kills child processes; `cargo xtask e2e` runs it"]
fn a_run_killed_at_random_moments_always_resumes() {
    if let Some(role) = role() {
        println!("\nready");
        start_or_resume(Path::new("."), role == "idempotent");
        return;
    }
    let kills = if env::var_os("CANTUS_E2E_FULL").is_some() { 200 } else { 20 };
    let (mut random, mut landed, mut round) = (fastrand::Rng::with_seed(7), 0, 0);
    while landed < kills {
        round += 1;
        assert!(round < kills * 20, "the kills keep coming after the run's end");
        let (folder, is_idempotent) = (tempfile::tempdir().unwrap(), round % 2 == 0);
        for _ in 0..random.u8(1..4) {
            let role = if is_idempotent { "idempotent" } else { "once" };
            let mut command =
                child("agent::process::a_run_killed_at_random_moments_always_resumes", role);
            let mut child = command.current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap() == "ready"));
            std::thread::sleep(Duration::from_micros(random.u64(..30_000)));
            child.kill().unwrap();
            child.wait().unwrap();
            landed += usize::from(
                !Journal::new(folder.path().join("run.jsonl"))
                    .read()
                    .is_ok_and(|run| run.answer().is_some()),
            );
        }

        let run = start_or_resume(folder.path(), is_idempotent);
        let effects = fs::read_to_string(folder.path().join("effects")).unwrap();
        let told: Vec<_> = run.answer().unwrap().split(' ').collect();
        assert_eq!(told.len() as i64, STEPS);
        for ((n, told), result) in (0..STEPS).zip(told).zip(results(&run)) {
            let ids: Vec<_> =
                effects.lines().filter_map(|line| line.strip_prefix(&format!("{n} "))).collect();
            assert!(ids.iter().all(|id| *id == result.id), "{effects}");
            assert!(is_idempotent || ids.len() <= 1, "{n} was paid twice");
            assert!(
                (told == n.to_string() && !ids.is_empty()) || (told == "unknown" && !is_idempotent),
                "{n}: {told}"
            );
        }
    }
}
