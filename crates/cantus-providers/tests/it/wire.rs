//! Runs the cases: what real servers do, and the right response.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};

use crate::case::Case;

const APIS: [&str; 4] = ["chat", "responses", "anthropic", "gemini"];

/// Runs the cases of a file side by side, and gives the requests that an SDK should accept.
async fn check(file: &str) -> Vec<Value> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/cases/{file}.json"));
    let cases: Vec<Case> = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let usual = APIS.iter().filter(|api| **api == file || !APIS.contains(&file));
    let usual: Vec<_> = usual.map(|api| (*api).to_owned()).collect();
    let mut runs = Vec::new();
    for case in &cases {
        for api in if case.apis.is_empty() { &usual } else { &case.apis } {
            let (own_case, own_api) = (case.clone(), api.clone());
            runs.push((case, api, tokio::spawn(async move { own_case.check(&own_api).await })));
        }
    }
    let (mut requests, mut failures) = (Vec::new(), Vec::new());
    for (case, api, run) in runs {
        match run.await {
            Ok(_) if case.beyond_sdk => {}
            Ok(bodies) => requests.extend(
                bodies.iter().map(|body| json!({ "case": case.name, "api": api, "body": body })),
            ),
            Err(_) => failures.push(format!("{api}: {}", case.name)),
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    requests
}

macro_rules! files {
    ($($file:ident),*) => {
        const FILES: &[&str] = &[$(stringify!($file)),*];
        $(
            #[tokio::test]
            async fn $file() {
                check(stringify!($file)).await;
            }
        )*
    };
}
files!(
    schemas, chat, responses, anthropic, gemini, transport, mends, stored, sampling, arguments,
    files, receipts
);

#[tokio::test]
#[ignore = "installs the providers' Python SDKs"]
async fn requests_fit_the_official_sdks_types() {
    let mut requests = Vec::new();
    for file in FILES {
        requests.extend(check(file).await);
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("provider-requests.json");
    fs::write(&path, json!(requests).to_string()).unwrap();
    let sdks = ["openai==3.76.1", "anthropic==2.25.0", "google-genai==3.12.0"];
    let python = xtask::pip_install("provider-sdks", &sdks).unwrap().join("python");
    let script = xtask::root().join("xtask/peers/check_requests.py");
    xtask::run(Command::new(python).arg(script).arg(path)).unwrap();
}
