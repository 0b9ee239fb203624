//! A process that is killed in the middle of a call.

use std::{env, fs, path::Path, process::Stdio, time::Duration};

use cantus_chat::{ChatErrorKind, Chats};
use cantus_core::{Agent, Failure, Registry, Skill, Spec};
use serde_json::json;
use tokio::{process::Command, time::sleep};

use crate::desk::{Desk, soon};

async fn open(place: &str) -> Chats {
    match place.starts_with("postgres:") {
        true => Chats::connect(place).await.unwrap(),
        false => Chats::open(place).unwrap(),
    }
}

/// Its one skill adds a line to `ledger`, and never returns.
fn agent(ledger: &Path) -> Agent {
    let ledger = ledger.to_owned();
    let pay = Skill::from_schema(Spec::new("pay", "", json!({"type": "object"})), move |_, _| {
        fs::write(&ledger, fs::read_to_string(&ledger).unwrap_or_default() + "paid\n").unwrap();
        std::future::pending::<Result<String, String>>()
    });
    let registry = Registry::new();
    registry.register(pay.unwrap()).unwrap();
    Agent::builder(Desk::new()).registry(registry).build()
}

/// The victim is the same `test` in a process of its own.
async fn kill_and_resume(place: &str, test: &str) {
    if let (Ok(place), Ok(ledger)) = (env::var("VICTIM_STORE"), env::var("VICTIM_LEDGER")) {
        let (chat, agent) = (open(&place).await.chat("mei", "1"), agent(ledger.as_ref()));
        for text in ["hello", "call pay"] {
            chat.take_turn().await.unwrap().run(&agent, text).await.unwrap();
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let ledger = folder.path().join("ledger");
    let mut victim = Command::new(env::current_exe().unwrap());
    victim.args(["--include-ignored", "--exact", test]).stdout(Stdio::null()).kill_on_drop(true);
    let mut victim =
        victim.env("VICTIM_STORE", place).env("VICTIM_LEDGER", &ledger).spawn().unwrap();
    while fs::read_to_string(&ledger).unwrap_or_default().is_empty() {
        sleep(Duration::from_millis(10)).await;
    }
    victim.kill().await.unwrap();

    let chat = open(place).await.chat("mei", "1");
    let turn = loop {
        match chat.take_turn().await {
            Err(error) if error.kind() == ChatErrorKind::Busy => {
                sleep(Duration::from_millis(200)).await
            }
            turn => break turn.unwrap(),
        }
    };
    let run = turn.resume(&agent(&ledger)).unwrap().await.unwrap();
    assert_eq!(run.calls()[0].1.unwrap().failure, Some(Failure::Interrupted));
    assert_eq!(run.conversation().messages()[0].text(), "hello");
    assert_eq!(fs::read_to_string(ledger).unwrap(), "paid\n");
}

#[tokio::test]
async fn in_sqlite_no_effect_happens_twice() {
    let folder = env::var("VICTIM_STORE").is_err().then(|| tempfile::tempdir().unwrap());
    let place = folder.as_ref().map(|folder| folder.path().join("chats.db")).unwrap_or_default();
    soon(kill_and_resume(place.to_str().unwrap(), "crash::in_sqlite_no_effect_happens_twice"))
        .await;
}

#[tokio::test]
#[ignore = "installs Postgres"]
async fn on_postgres_no_effect_happens_twice() {
    let server = env::var("VICTIM_STORE")
        .is_err()
        .then(|| xtask::postgres::Postgres::given_or_new().unwrap());
    let url = server.as_ref().map(|server| server.database().unwrap()).unwrap_or_default();
    soon(kill_and_resume(&url, "crash::on_postgres_no_effect_happens_twice")).await;
}
