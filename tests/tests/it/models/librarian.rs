//! The librarian as a program, on a model that is a mock.

use std::{fs, path::Path, process::Stdio};

use serde_json::json;
use tokio::{io::AsyncWriteExt, process::Command};

use super::mock::{Answer, Mock};

/// A model that reserves Dune, and then answers with the result.
async fn reserver() -> Mock {
    Mock::new(|_, request| {
        let last = request["body"]["messages"].as_array().unwrap().last().unwrap();
        let call = json!({ "name": "reserve", "arguments": r#"{"title":"dune"}"# });
        let message = match last["role"] == "tool" {
            true => json!({ "content": last["content"] }),
            false => json!({ "tool_calls": [{ "id": "a", "function": call }] }),
        };
        Answer::json(json!({ "choices": [{ "message": message, "finish_reason": "stop" }] }))
    })
    .await
}

/// Gives the librarian's stdout if it succeeds, and its stderr if not.
async fn ask(mock: &Mock, folder: &Path, args: &[&str], typed: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_librarian"));
    command.args(["--model", "openai:m", "--base-url", &mock.url]).args(args).current_dir(folder);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.env_remove("OPENAI_API_KEY").spawn().unwrap();
    child.stdin.take().unwrap().write_all(typed.as_bytes()).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[tokio::test]
async fn a_reservation_needs_a_yes() {
    let (mock, folder) = (reserver().await, tempfile::tempdir().unwrap());
    let args = ["Reserve Dune", "--trace", "trace.log"];
    assert!(ask(&mock, folder.path(), &args, "Y\r\n").await.unwrap().contains("reserved"));
    assert!(fs::read_to_string(folder.path().join("trace.log")).unwrap().contains("answered"));
    assert!(ask(&mock, folder.path(), &args, "\n").await.unwrap().contains("The user said no"));
}

#[tokio::test]
async fn another_process_approves_from_the_journal() {
    let (mock, folder) = (reserver().await, tempfile::tempdir().unwrap());
    let (start, resume) = (["--journal", "run.jsonl", "Reserve Dune"], ["--journal", "run.jsonl"]);
    let paused = ask(&mock, folder.path(), &start, "").await.unwrap_err();
    assert!(paused.contains("before a yes or a no"), "{paused}");

    let refused = ask(&mock, folder.path(), &start, "").await.unwrap_err();
    assert!(refused.contains("run.jsonl"), "{refused}");

    let answer = ask(&mock, folder.path(), &resume, "y\n").await.unwrap();
    assert!(answer.contains("reserved"), "{answer}");
    assert_eq!(ask(&mock, folder.path(), &resume, "").await.unwrap(), answer);
    assert_eq!(mock.requests().len(), 2);
}
