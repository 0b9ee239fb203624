//! Many users of ten entries each on SQLite: the peak memory, and the cost of an evicted scope.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Result, ensure};
use cantus::memory::{Bm25Memory, Entry, MemoryExt, Query};
use cantus_bench::{Options, Target, median, peak_memory_mb};
use fastrand::Rng;
use futures_util::{StreamExt, TryStreamExt, stream};
use rusqlite::Connection;
use serde_json::json;

const ENTRIES: usize = 10;
const ENTRY_BYTES: usize = 132;
/// How many users are timed.
const SAMPLES: usize = 2000;

/// A sentence of made-up words, drawn by Zipf's law from 50,000.
pub(crate) fn text(number: usize, bytes: usize) -> String {
    let (mut random, mut text) = (Rng::with_seed(number as u64), String::new());
    while text.len() < bytes {
        let mut rank = 50_000_f32.powf(random.f32()) as usize;
        while rank > 0 {
            text.extend([b"bdgkpvxz"[rank % 8], b"aiou"[rank / 8 % 4]].map(char::from));
            rank /= 32;
        }
        text.push_str("k ");
    }
    text[..bytes].to_owned()
}

fn scope(user: usize) -> String {
    format!("user-{user}")
}

/// Recalls by four words of the user's first entry, and gives the time in microseconds.
async fn recall(memory: &Bm25Memory, user: usize) -> Result<f64> {
    let words: String = text(user * ENTRIES, ENTRY_BYTES).split_inclusive(' ').take(4).collect();
    let (query, start) = (Query::new(words).with_scope(scope(user)), Instant::now());
    let hits = memory.recall(query).await?;
    let micros = start.elapsed().as_secs_f64() * 1e6;
    ensure!(!hits.is_empty(), "a query found nothing");
    Ok(micros)
}

/// Remembers for each user, then recalls once for each, 16 at a time. Gives the peak memory.
pub(crate) async fn serve((path, users): (PathBuf, usize)) -> Result<f64> {
    let memory = Bm25Memory::open(path)?;
    let entry = |n| Entry::new(text(n, ENTRY_BYTES)).with_scope(scope(n / ENTRIES));
    for first in (0..users * ENTRIES).step_by(10_000) {
        memory.remember_all((first..users * ENTRIES).take(10_000).map(entry)).await?;
    }
    let recalls = stream::iter(0..users).map(|user| recall(&memory, user)).buffer_unordered(16);
    recalls.try_for_each(async |_| Ok(())).await?;
    peak_memory_mb()
}

pub(crate) async fn run(options: &Options) -> Result<()> {
    let users = options.limit.unwrap_or(100_000).max(2);
    let folder = tempfile::tempdir()?;
    let path = |users: usize| folder.path().join(users.to_string());
    let peak = |users| crate::in_own_process::<f64>("users", json!([path(users), users]));
    let case = |users, what| format!("memory, {users} users on SQLite: {what}");

    let few = peak(users)?;
    options.report_against(&case(users, "peak memory"), few, "MB", Target::AtMost(300.0));
    evicted_scope(options, &path(users), users).await?;
    let many = peak(10 * users)?;
    options.report(&case(10 * users, "peak memory"), many, "MB");
    // Fewer users do not fill the cache. The target allows for the allocator's noise.
    if users >= 100_000 {
        let case = "memory, ten times the users: peak memory";
        options.report_against(case, many / few, "x", Target::AtMost(1.05));
    }
    Ok(())
}

async fn evicted_scope(options: &Options, path: &Path, users: usize) -> Result<()> {
    // With no cache, only the last scope stays in RAM. The file is locked, so SQLite reads a copy.
    let memory = Bm25Memory::open(path)?.with_cache_bytes(0);
    let copy = path.with_extension("copy");
    memory.backup(&copy).await?;
    let mut reader = Connection::open(copy)?;
    reader.execute_batch("PRAGMA locking_mode = EXCLUSIVE")?;

    let mut times = Vec::new();
    for user in (0..SAMPLES).map(|n| n * 7919 % users) {
        let (evicted, warm) = (recall(&memory, user).await?, recall(&memory, user).await?);
        let start = Instant::now();
        reader =
            tokio::task::spawn_blocking(move || read(&reader, user).map(|()| reader)).await??;
        times.push([evicted, warm, start.elapsed().as_secs_f64() * 1e6]);
    }
    let [evicted, warm, read] = [0, 1, 2].map(|index| median(times.iter().map(|it| it[index])));
    options.report("memory, a scope of ten: warm recall", warm, "µs");
    options.report("memory, a scope of ten: plain SQLite reads its rows", read, "µs");
    options.report("memory, a scope of ten: recall after eviction", evicted, "µs");
    for (bound, micros) in
        [("5 × (warm + read)", 5.0 * (warm + read)), ("5 × warm + read", 5.0 * warm + read)]
    {
        let case = format!("memory, recall after eviction: against {bound}");
        options.report_against(&case, evicted / micros, "x", Target::AtMost(1.0));
    }
    Ok(())
}

fn read(connection: &Connection, user: usize) -> Result<()> {
    let sql = "SELECT id, text, metadata FROM entries WHERE scope = ? ORDER BY key";
    let mut select = connection.prepare_cached(sql)?;
    let rows = select.query_map([scope(user)], |row| <(String, String, String)>::try_from(row))?;
    ensure!(rows.collect::<Result<Vec<_>, _>>()?.len() == ENTRIES, "rows are missing");
    Ok(())
}
