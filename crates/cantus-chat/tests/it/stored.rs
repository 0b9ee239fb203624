//! The stored forms. The fixtures hold the same chats, and are never edited.

use std::{fs, path::Path};

use cantus_chat::{ChatErrorKind as Kind, Chats};
use cantus_core::Decision;
use serde_json::json;

use crate::{contract::say, desk::Desk};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

async fn check_first_version(chats: &Chats) {
    let (desk, chat) = (Desk::new(), chats.chat("mei", "trip"));
    assert_eq!(chats.list("mei").await.unwrap()[0].title, "旅行");
    let history = chat.history().await.unwrap();
    let places = history.iter().map(|run| (run.number, run.message_id.as_str()));
    assert_eq!(Vec::from_iter(places), [(1, "m1"), (3, "m2"), (4, "m3")]);
    assert_eq!(chat.run(2).await.unwrap().answer(), Some("Heard 你好, old"));

    let turn = chat.take_turn().await.unwrap();
    let id = turn.last_run().unwrap().pending().remove(0).id;
    let run = turn.resume(&desk.agent()).unwrap().decide(id, Decision::Allow).await.unwrap();
    assert_eq!(run.conversation().messages()[3].text(), "Heard 你好, new");
    assert_eq!(desk.paid(), [json!({"n": 7})]);
}

#[tokio::test]
async fn version_1_in_sqlite_opens_and_resumes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chats.db");
    fs::copy(Path::new(FIXTURES).join("chats-1.db"), &path).unwrap();
    check_first_version(&Chats::open(path).unwrap()).await;
}

#[tokio::test]
#[ignore = "installs Postgres"]
async fn version_1_on_postgres_opens_and_resumes_and_a_newer_one_is_refused() {
    let server = xtask::postgres::Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    server
        .execute(&url, &fs::read_to_string(Path::new(FIXTURES).join("chats-1.sql")).unwrap())
        .unwrap();
    check_first_version(&Chats::connect(&url).await.unwrap()).await;
    server.execute(&url, "UPDATE cantus_chat_format SET version = 2").unwrap();
    assert_eq!(Chats::connect(&url).await.unwrap_err().kind(), Kind::Incompatible);
}

#[test]
fn a_file_that_is_not_ours_to_write_is_refused_and_left_whole() {
    let folder = tempfile::tempdir().unwrap();
    let [text, newer, memory, held] =
        ["text", "newer", "memory", "held"].map(|name| folder.path().join(name));
    fs::write(&text, "These are my notes, and no database at all.").unwrap();
    drop(Chats::open(&newer).unwrap());
    rusqlite::Connection::open(&newer).unwrap().pragma_update(None, "user_version", 2).unwrap();
    drop(cantus_memory::Bm25Memory::open(&memory).unwrap());
    let _holder = Chats::open(&held).unwrap();
    for (path, words) in
        [(text, "not a file of"), (newer, "version 2"), (memory, "not a file of"), (held, "in use")]
    {
        let before = fs::read(&path).unwrap();
        let error = Chats::open(&path).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}

#[tokio::test]
async fn a_turn_takes_the_same_space_late_as_early_and_deleting_leaves_no_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("chats.db");
    let (agent, mut sizes) = (Desk::new().agent(), Vec::new());
    for _ in 0..3 {
        let chat = Chats::open(&path).unwrap().chat("mei", "1");
        for _ in 0..60 {
            say(&chat, &agent, "say marmalade").await;
        }
        drop(chat);
        sizes.push(fs::metadata(&path).unwrap().len());
    }
    assert!(sizes[2] - sizes[1] <= sizes[0], "{sizes:?}");

    let chats = Chats::open(&path).unwrap();
    say(&chats.chat("mei", "1"), &agent, "say marmalade").await;
    chats.delete_all("mei").await.unwrap();
    for file in fs::read_dir(folder.path()).unwrap() {
        assert!(
            !String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap())
                .contains("marmalade")
        );
    }
}
