use std::{fs, time::Duration};

use cantus_core::memory::{MemoryErrorKind, MemoryExt};
use cantus_memory::{Bm25Memory, ShortTermMemory};
use futures_util::FutureExt;

use crate::support::{all, fixture, soon};

#[tokio::test]
async fn format_1_reads_however_it_was_saved_and_is_written_back_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let clean = fs::read_to_string(fixture("memory-1.jsonl")).unwrap();
    let from_windows = format!("\u{feff}{}", clean.replace('\n', "\r\n \r\n"));
    for (number, saved) in [&*clean, clean.trim_end(), &from_windows].into_iter().enumerate() {
        let (input, output) = (folder.path().join("in"), folder.path().join(number.to_string()));
        fs::write(&input, saved).unwrap();
        let memory = ShortTermMemory::new(9);
        assert_eq!(memory.import(input).await.unwrap(), 3);
        memory.export(&output).await.unwrap();
        assert_eq!(fs::read_to_string(output).unwrap(), clean);
    }
}

#[tokio::test]
async fn a_bad_line_is_named_and_nothing_is_imported() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let memory = ShortTermMemory::new(9);
    for (line, cause) in [
        (&br#"{"text":"cut"#[..], "EOF"),
        (br#"{"id":"a"}"#, "missing field `text`"),
        (br#"{"text":"a","Scope":"u"}"#, "unknown field `Scope`"),
        (b"{\"text\":\"\xa7\xda\"}", "UTF-8"),
    ] {
        fs::write(&file, [b"{\"text\":\"good\"}\n\n", line].concat()).unwrap();
        let error = memory.import(&file).await.unwrap_err();
        assert_eq!(error.kind(), MemoryErrorKind::Invalid);
        assert!(error.message().contains("line 3") && error.message().contains(cause), "{error}");
        assert_eq!(all(&memory).await, []);
    }
}

#[tokio::test]
async fn a_newer_format_is_refused_by_its_version() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, r#"{"tags":[],"version":2}"#).unwrap();
    let error = ShortTermMemory::new(9).import(&file).await.unwrap_err();
    assert_eq!(error.kind(), MemoryErrorKind::Incompatible);
    assert!(error.message().contains("version 2"), "{error}");
}

#[tokio::test]
async fn export_never_overwrites() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "precious").unwrap();
    let error = ShortTermMemory::new(9).export(&file).await.unwrap_err();
    assert!(error.message().contains("exists"), "{error}");
    assert_eq!(fs::read_to_string(file).unwrap(), "precious");
}

#[tokio::test]
async fn an_export_that_fails_or_is_dropped_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let (db, export) = (folder.path().join("db"), folder.path().join("export"));
    fs::copy(fixture("memory-1.db"), &db).unwrap();
    let damage = "UPDATE entries SET metadata = 'x' WHERE id = 'a'";
    rusqlite::Connection::open(&db).unwrap().execute_batch(damage).unwrap();
    let error = Bm25Memory::open(db).unwrap().export(&export).await.unwrap_err();
    assert!(error.message().contains("damaged") && !export.exists(), "{error}");

    let memory = Bm25Memory::new();
    memory.remember_all(["tea"; 9000]).await.unwrap();
    let mut dropped = memory.export(&export);
    while !export.exists() {
        assert!(dropped.as_mut().now_or_never().is_none());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    drop(dropped);
    soon(async {
        while export.exists() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}
