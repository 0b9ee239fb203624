//! Processes that die, and disks that fill.

use std::{
    collections::HashSet,
    io::{BufRead, BufReader},
    process::Stdio,
    time::Duration,
};

use cantus_core::memory::{Entry, MemoryExt, Query};
use cantus_memory::HybridMemory;

use crate::support::{Fake, all, child, ids, role};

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
    let writer = child("crash::a_full_disk_is_an_error_that_harms_nothing", path.to_str().unwrap());
    let output = std::process::Command::new("sh")
        .args(["-c", r#"trap "" XFSZ; ulimit -f 1000; exec "$@""#, "sh"])
        .arg(writer.get_program())
        .args(writer.get_args())
        .envs(writer.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let entries = all(&HybridMemory::open(&path, Fake::words()).unwrap()).await;
    let entries: Vec<_> = entries.iter().map(|entry| (entry.id(), entry.text())).collect();
    assert_eq!(entries, [("before", "tea"), ("after", "tea")]);
}
