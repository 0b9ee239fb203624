//! This test program, run again as a stdio server.

use std::{
    collections::BTreeMap,
    env, fs,
    io::{self, Write},
    process::{self, Command},
    thread,
    time::Duration,
};

use cantus_mcp::Server;
use serde_json::{Value, json};

pub(crate) const ARGS: [&str; 3] = ["--exact", "child::serve_if_asked", "--nocapture"];
/// `library`, `sleep`, or a script: the answers to each method in turn, the last one repeating.
pub(crate) const ROLE: &str = "CANTUS_TEST_ROLE";
/// The file to which a scripted server adds each message that it gets.
pub(crate) const LOG: &str = "CANTUS_TEST_LOG";
/// Ends what the test harness prints.
pub(crate) const READY: &str = "ready";

/// Not a test: the way in for the child processes of the others.
#[test]
fn serve_if_asked() {
    let Ok(role) = env::var(ROLE) else { return };
    println!("\n{READY}");
    match role.as_str() {
        "library" => {
            let serving = Server::new(crate::library::registry()).serve_stdio();
            tokio::runtime::Runtime::new().unwrap().block_on(serving).unwrap();
        }
        "sleep" => thread::sleep(Duration::from_secs(120)),
        script => play(serde_json::from_str(script).unwrap()),
    }
    process::exit(0);
}

fn play(mut script: BTreeMap<String, Vec<Value>>) {
    let path = env::var(LOG).unwrap();
    let mut log = fs::OpenOptions::new().create(true).append(true).open(&path).unwrap();
    let mut note = |line: &str| log.write_all(format!("{line}\n").as_bytes()).unwrap();
    let mut lingers = false;
    for line in io::stdin().lines().map_while(Result::ok) {
        note(&line);
        let request: Value = serde_json::from_str(&line).unwrap();
        let Some(answers) = request["method"].as_str().and_then(|it| script.get_mut(it)) else {
            continue;
        };
        let mut answer = if answers.len() > 1 { answers.remove(0) } else { answers[0].clone() };
        let acts = answer.as_object_mut().unwrap().remove("first").unwrap_or(json!([]));
        for act in acts.as_array().unwrap() {
            match act.as_str().unwrap() {
                "exit" => process::exit(1),
                "exit the first time" => {
                    if fs::read_to_string(&path).unwrap().matches("tools/call").count() == 1 {
                        process::exit(1);
                    }
                }
                "change tools" => {
                    println!(r#"{{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}}"#);
                }
                "log 1 MiB" => eprint!("{}", "\0".repeat(1 << 20)),
                "print junk" => println!("Listening on stdio\n{{\"level\": \"info\"}}\n{{oops"),
                "print GBK" => io::stdout().write_all(b"\xc6\xf4\xb6\xaf\r\n").unwrap(),
                "count pages" => answer["result"]["nextCursor"] = request["id"].to_string().into(),
                "tell env" => {
                    answer["result"]["structuredContent"] = json!(env::var("CARGO").is_ok())
                }
                "start a grandchild and linger" => {
                    let mut sleeper = Command::new(env::current_exe().unwrap());
                    let pid = sleeper.args(ARGS).env(ROLE, "sleep").spawn().map(|it| it.id());
                    note(&json!({ "pids": [process::id(), pid.unwrap()] }).to_string());
                    lingers = true;
                }
                other => panic!("no act is called {other}"),
            }
        }
        if answer != json!({}) {
            answer["jsonrpc"] = "2.0".into();
            answer.as_object_mut().unwrap().entry("id").or_insert(request["id"].clone());
            // No `Value` can hold these two.
            let answer = answer.to_string().replace("LONE", r"\ud83d");
            println!("{}", answer.replace(r#""WIDE""#, "25000000000000000001"));
        }
    }
    if lingers {
        thread::sleep(Duration::from_secs(120));
    }
}
