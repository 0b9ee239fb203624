//! Processes that die, and disks that fill.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader},
    process::Stdio,
    time::Duration,
};

use cantus_core::memory::{Entry, MemoryExt, Query};
use cantus_memory::{Bm25Memory, HybridMemory};

use crate::support::{Fake, all, child, fixture, ids, role};

/// Remembers without end, with recalls that write vectors, and prints each id once it is kept.
async fn write_until_killed(path: String) {
    println!("opening");
    let memory = HybridMemory::open(path, Fake::words()).unwrap();
    for n in 1.. {
        let id = memory.remember(format!("tea {}", "leaf ".repeat(n % 900))).await.unwrap();
        println!("kept {id}");
        if n % 5 == 0 {
            memory.recall("tea").await.unwrap();
        }
    }
}

#[tokio::test]
async fn two_hundred_kills_lose_nothing_that_was_acknowledged() {
    if let Some(path) = role() {
        return write_until_killed(path).await;
    }
    let mut random = fastrand::Rng::with_seed(1);
    let folder = tempfile::tempdir().unwrap();
    let mut total = 0;
    // Several files, so that some kills fall while one is being created.
    for file in 0..20 {
        let path = folder.path().join(file.to_string());
        let mut kept = HashSet::new();
        for _ in 0..10 {
            let name = "crash::two_hundred_kills_lose_nothing_that_was_acknowledged";
            let mut writer =
                child(name, path.to_str().unwrap()).stdout(Stdio::piped()).spawn().unwrap();
            let mut lines =
                BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
            lines.find(|line| line == "opening").expect("the writer started");
            let mut printed: Vec<String> = lines.by_ref().take(random.usize(..12)).collect();
            std::thread::sleep(Duration::from_micros(random.u64(..4000)));
            assert!(writer.try_wait().unwrap().is_none(), "the writer failed by itself");
            writer.kill().unwrap();
            writer.wait().unwrap();
            printed.extend(lines);
            kept.extend(
                printed.iter().filter_map(|line| Some(line.strip_prefix("kept ")?.to_owned())),
            );
        }
        let memory = HybridMemory::open(&path, Fake::words()).unwrap();
        let found =
            HashSet::from_iter(ids(&memory, Query::new("tea").with_limit(usize::MAX)).await);
        assert!(kept.is_subset(&found), "lost {:?}", kept.difference(&found));
        total += kept.len();
    }
    assert!(total > 500, "only {total} entries were written");
}

/// Runs the test `name` in a process whose files cannot grow past so many `blocks`.
#[cfg(unix)]
fn run_on_a_small_disk(name: &str, path: &std::path::Path, blocks: u32) {
    let test = child(name, path.to_str().unwrap());
    crate::support::assert_passes(
        std::process::Command::new("sh")
            .args(["-c", &format!(r#"trap "" XFSZ; ulimit -f {blocks}; exec "$@""#), "sh"])
            .arg(test.get_program())
            .args(test.get_args())
            .envs(test.get_envs().filter_map(|(name, value)| Some((name, value?)))),
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_full_disk_is_an_error_that_harms_nothing() {
    if let Some(path) = role() {
        let memory = HybridMemory::open(&path, Fake::words()).unwrap();
        memory.remember(Entry::new("tea").with_id("before")).await.unwrap();
        memory.recall("tea").await.unwrap();
        let too_much = [Entry::new("tea"), Entry::new("tea ".repeat(1 << 20)).with_id("before")];
        let error = memory.remember_all(too_much).await.unwrap_err();
        assert_eq!(error.kind(), cantus_core::memory::MemoryErrorKind::Unavailable);
        assert!(error.message().contains(&path) && error.message().contains("disk"), "{error}");
        memory.remember(Entry::new("tea").with_id("after")).await.unwrap();
        return assert_eq!(ids(&memory, "tea").await, ["after", "before"]);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("memory.db");
    run_on_a_small_disk("crash::a_full_disk_is_an_error_that_harms_nothing", &path, 1000);
    let entries = all(&HybridMemory::open(&path, Fake::words()).unwrap()).await;
    let entries: Vec<_> = entries.iter().map(|entry| (entry.id(), entry.text())).collect();
    assert_eq!(entries, [("before", "tea"), ("after", "tea")]);
}

#[cfg(unix)]
#[tokio::test]
async fn on_a_full_disk_recall_works_and_forget_frees_space() {
    let Some(path) = role() else {
        let folder = tempfile::tempdir().unwrap();
        let name = "crash::on_a_full_disk_recall_works_and_forget_frees_space";
        return run_on_a_small_disk(name, &folder.path().join("memory.db"), 1000);
    };
    let memory = HybridMemory::open(&path, Fake::words()).unwrap();
    let mut kept = 0;
    for words in [50_000, 500, 5] {
        let entry = || Entry::new("secret ".repeat(words)).with_scope("large");
        while memory.remember(entry()).await.is_ok() {
            kept += 1;
        }
        memory.remember(Entry::new("tea").with_id("other")).await.ok();
    }
    // The query shares no word with the entries, so only their vectors find them.
    let by_meaning = Query::new("coffee").with_scope("large").with_limit(usize::MAX);
    assert_eq!(ids(&memory, by_meaning).await.len(), kept);

    let full = std::fs::read(&path).unwrap();
    let forgotten = memory.forget(cantus_core::memory::Scope::new("large")).await.unwrap();
    assert_eq!(forgotten, kept as u64);
    let emptied = std::fs::read(&path).unwrap();
    assert!(emptied.len() < full.len() / 4, "{} bytes of {}", emptied.len(), full.len());
    assert!(!emptied.windows(6).any(|window| window == b"secret"));
    memory.remember("leaf ".repeat(20_000)).await.unwrap();
    assert_eq!(ids(&memory, "tea").await[0], "other");
}

#[cfg(unix)]
#[tokio::test]
async fn what_release_0_1_left_in_its_log_opens_even_on_a_full_disk() {
    let has_the_logged_text = async |path: &std::path::Path| {
        assert_eq!(ids(&Bm25Memory::open(path).unwrap(), "logged").await, ["logged"]);
    };
    if let Some(path) = role() {
        return has_the_logged_text(path.as_ref()).await;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    std::fs::copy(fixture("memory-1.db"), file("live")).unwrap();
    let live = rusqlite::Connection::open(file("live")).unwrap();
    live.execute("INSERT INTO entries VALUES (999, '', 'logged', 'logged', 0, '{}')", []).unwrap();
    for suffix in ["", "-wal"] {
        std::fs::copy(file(&format!("live{suffix}")), file(&format!("killed{suffix}"))).unwrap();
    }
    let name = "crash::what_release_0_1_left_in_its_log_opens_even_on_a_full_disk";
    run_on_a_small_disk(name, &file("killed"), 0);
    has_the_logged_text(&file("killed")).await;
    assert!(!file("killed-wal").exists());
}
