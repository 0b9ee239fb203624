//! `run`, `serve` and `chat`.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};

use crate::{Ran, cantus, command, mock::Mock};

#[test]
fn run_prints_the_answer_alone_and_runs_no_tool_unasked() {
    let mock = Mock::start();
    let ask = |flags: &str| {
        Ran::from(
            command(&mock.folder, &format!("run agent.toml {flags}"))
                .arg("When does the desk open?")
                .output()
                .unwrap(),
        )
    };
    let ran = ask("--journal run.jsonl");
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "At nine [1].\n"));
    assert!(ran.stderr.contains("[1] docs/hours.md > Hours"), "{}", ran.stderr);
    assert!(cantus(&mock.folder, "summary run.jsonl").stdout.contains("answered"));
    let report: Value = serde_json::from_str(&ask("--json").stdout).unwrap();
    assert_eq!(
        (&report["answer"], &report["citations"][0]["number"]),
        (&json!("At nine [1]."), &json!(1))
    );
    assert_eq!(cantus(&mock.folder, "run agent.toml escape").stdout, "\\u001b[2Jclear\n");

    let ran = cantus(&mock.folder, "run agent.toml pay");
    assert!(ran.code == 1 && ran.stdout.is_empty() && mock.paid.lock().unwrap().is_empty());
    assert_eq!(cantus(&mock.folder, "run agent.toml pay --approve none").stdout, "Result: paid\n");
    let ran = cantus(&mock.folder, "run agent.toml pay --approve none --max-iterations 1");
    assert!(ran.code == 1 && ran.stderr.contains("out of iterations"), "{}", ran.stderr);
}

struct Served(Child, String);

impl Served {
    fn start(command: &mut Command) -> Self {
        let (mut child, mut line) =
            (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        Self(
            child,
            line.trim().trim_start_matches("Serving on ").split("/?").next().unwrap().to_owned(),
        )
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}

#[test]
fn serve_checks_the_host_the_origin_and_the_token() {
    let mock = Mock::start();
    assert!(
        cantus(&mock.folder, "serve agent.toml --host 0.0.0.0").stderr.contains("needs a token")
    );
    let open = Served::start(&mut command(&mock.folder, "serve agent.toml --port 0"));
    let locked = Served::start(
        command(&mock.folder, "serve agent.toml --port 0 --chats b.db").env("CANTUS_TOKEN", "a b"),
    );
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        for (server, path, (name, value), status) in [
            (&open, "/", ("accept", "*/*"), 200),
            (&open, "/api/chat", ("origin", "http://localhost:5173"), 200),
            (&open, "/api/chat", ("origin", "https://example.com"), 403),
            (&open, "/api/chat", ("origin", "null"), 403),
            (&open, "/api/chat", ("host", "localhost.example.com"), 403),
            (&locked, "/api/chat", ("accept", "*/*"), 401),
            (&locked, "/api/chat", ("authorization", "Bearer a"), 401),
            (&locked, "/api/chat", ("authorization", "Bearer a b"), 200),
            (&locked, "/api/chat", ("cookie", "theme=dark; cantus_token=a%20b"), 200),
            (&locked, "/?token=a", ("accept", "*/*"), 401),
            (&locked, "/?token=a%20b", ("host", "desk.example.com"), 303),
        ] {
            let response = client()
                .get(format!("{}{path}", server.1))
                .header(name, value)
                .send()
                .await
                .unwrap();
            assert_eq!(response.status(), status, "{path} with {name}: {value}");
        }
    });
}

#[test]
fn serve_keeps_a_waiting_call_through_a_kill() {
    let mock = Mock::start();
    let post = |message: Value| {
        let server = Served::start(&mut command(&mock.folder, "serve agent.toml --port 0"));
        let request = client()
            .post(format!("{}/api/chat", server.1))
            .json(&json!({"id": "1", "messages": [message]}));
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(async { request.send().await?.text().await })
            .unwrap()
    };
    let asked = post(json!({"role": "user", "parts": [{"type": "text", "text": "pay"}]}));
    let id = asked.split(r#""approvalId":""#).nth(1).unwrap().split('"').next().unwrap();
    let part = json!({"toolCallId": id, "state": "approval-responded", "approval": {"id": id, "approved": true}});
    assert!(post(json!({"role": "assistant", "parts": [part]})).contains("Result: paid"));
    assert_eq!(*mock.paid.lock().unwrap(), [json!({"n": 5})]);
}

#[test]
#[cfg(unix)]
#[ignore = "installs a terminal emulator"]
fn chat_works_in_a_terminal() {
    let mock = Mock::start();
    let mut python = Command::new(
        xtask::pip_install("terminal", &["pexpect==4.9.0", "pyte==0.8.2"]).unwrap().join("python"),
    );
    let cantus = command(&mock.folder, "");
    python
        .arg(xtask::root().join("crates/cantus-cli/tests/it/terminal.py"))
        .arg(cantus.get_program());
    python
        .current_dir(&mock.folder)
        .envs(cantus.get_envs().filter_map(|(name, value)| Some((name, value?))));
    xtask::run(&mut python).unwrap();
    assert_eq!(*mock.paid.lock().unwrap(), [json!({"n": 7}), json!({"n": 5})]);
}
