//! The protocols' own clients, and the page in a browser.

use std::{path::Path, process::Command};

use cantus_chat::Chats;

use crate::{
    desk::{Desk, Hours},
    server::{Server, service},
};

async fn run_against_the_desk(mut script: Command) {
    let desk = Desk::new();
    let service = service(desk.builder().knowledge(Hours).build(), &Chats::new());
    let server = Server::start(service.with_page().with_traces().with_edits(), &desk).await;
    let run = move || xtask::run(script.arg(server.url).arg(env!("CARGO_TARGET_TMPDIR")));
    tokio::task::spawn_blocking(run).await.unwrap().unwrap();
}

fn node(script: &str) -> Command {
    let mut node =
        xtask::npm_program("chat-clients", &["ai@7.1.5", "@ag-ui/client@1.0.5"], "node").unwrap();
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it").join(script));
    node
}

#[tokio::test]
#[ignore = "installs Node and the client"]
async fn the_ai_sdk_chats() {
    run_against_the_desk(node("ai-sdk.cjs")).await;
}

#[tokio::test]
#[ignore = "installs Node and the client"]
async fn the_ag_ui_client_chats() {
    run_against_the_desk(node("ag-ui.cjs")).await;
}

#[tokio::test]
#[ignore = "needs Chromium, and installs Playwright"]
async fn the_page_works_in_chromium() {
    run_against_the_desk(xtask::browser_script("crates/cantus-chat/tests/it/page.py").unwrap())
        .await;
}
