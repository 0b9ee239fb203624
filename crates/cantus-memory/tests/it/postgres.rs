use std::{process::Stdio, sync::Arc};

use cantus_core::memory::{Entry, Filter, Memory, MemoryError, MemoryErrorKind, MemoryExt, Query};
use cantus_memory::{Bm25Memory, EmbeddingMemory, HybridMemory};
use xtask::postgres::{PASSWORD, Postgres};

use crate::{
    approximate, contract, heap, order, refusals,
    support::{Fake, all, best, child, entry, fixture, ids, random_text, role, soon},
};

async fn hybrid(url: &str) -> HybridMemory {
    HybridMemory::connect(url, Fake::words()).await.unwrap()
}

#[track_caller]
fn assert_says(error: MemoryError, kind: MemoryErrorKind, cause: &str) {
    assert!(error.kind() == kind && error.message().contains(cause), "{error}");
    assert!(!format!("{error} {error:?}").contains(PASSWORD), "{error:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn the_contract_holds() {
    let server = Postgres::given_or_new().unwrap();
    let url = || server.database().unwrap();
    contract::holds_for(async || Bm25Memory::connect(&url()).await.unwrap()).await;
    contract::holds_for(async || EmbeddingMemory::connect(&url(), Fake::words()).await.unwrap())
        .await;
    contract::holds_for(async || hybrid(&url()).await).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn processes_set_up_and_write_at_once() {
    if let Some(url) = role() {
        let memory = Arc::new(hybrid(&url).await);
        return contract::write_and_read(memory, std::process::id().to_string()).await;
    }
    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    let mut writer = child("postgres::processes_set_up_and_write_at_once", &url);
    let writers: Vec<_> = (0..4).map(|_| writer.stdout(Stdio::null()).spawn().unwrap()).collect();
    assert!(writers.into_iter().all(|mut writer| writer.wait().unwrap().success()));
    assert_eq!(ids(&hybrid(&url).await, Query::new("tea").with_limit(99)).await.len(), 4 * 10 + 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn dropped_writes_keep_their_order() {
    let server = Postgres::given_or_new().unwrap();
    order::dropped_writes_keep_their_order(&hybrid(&server.database().unwrap()).await).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn unpolled_calls_hold_no_connection() {
    let server = Postgres::given_or_new().unwrap();
    let url = format!("{}&pool_size=1", server.database().unwrap());
    order::unpolled_calls_hold_nothing(&hybrid(&url).await).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn large_calls_work_off_the_runtime() {
    let server = Postgres::given_or_new().unwrap();
    let memory = Bm25Memory::connect(&server.database().unwrap()).await.unwrap();
    heap::large_calls_work_off_the_runtime(memory).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_refused_entry_spoils_nothing() {
    let server = Postgres::given_or_new().unwrap();
    let (url, (embedding, embedder)) = (server.database().unwrap(), refusals::server());
    let connect = async || HybridMemory::connect(&url, embedder.clone()).await.unwrap();
    refusals::a_refused_entry_spoils_nothing(&embedding, &connect().await).await;
    embedder.take_passages();
    refusals::a_new_memory_tries_again(&embedding, &connect().await).await;
    assert_eq!(embedder.take_passages(), ["poison"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn replacing_many_ids_takes_few_statements() {
    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    let memory = Bm25Memory::connect(&url).await.unwrap();
    let entries = |text| (0..2500).map(move |n| entry(&n.to_string(), text));
    memory.remember_all(entries("green tea")).await.unwrap();
    let count_deletes = "
        CREATE SEQUENCE deletes MAXVALUE 10;
        CREATE FUNCTION count_delete() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM nextval(''deletes''); RETURN NULL; END';
        CREATE TRIGGER counted AFTER DELETE ON cantus_postings EXECUTE FUNCTION count_delete()";
    server.execute(&url, count_deletes).unwrap();
    memory.remember_all(entries("warm milk too")).await.unwrap();
    assert!(ids(&memory, "green tea").await.is_empty());
    let is_consistent = "DO 'BEGIN
        ASSERT (SELECT count(*) = 7500 FROM cantus_postings);
        ASSERT (SELECT (entries, total_length) = (2500, (SELECT sum(length) FROM cantus_entries))
                FROM cantus_scopes);
    END'";
    server.execute(&url, is_consistent).unwrap();
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_frozen_server_gives_errors_and_its_connections_are_not_used_again() {
    let server = Postgres::new().unwrap();
    let url = server.database().unwrap();
    // Creating the tables may take longer than the short deadline.
    hybrid(&url).await.remember(entry("a", "tea")).await.unwrap();
    let memory = hybrid(&format!("{url}&pool_size=1&query_timeout=2")).await;

    let frozen = server.freeze_connections().unwrap();
    let error = soon(memory.recall("tea")).await.unwrap_err();
    assert_says(error, MemoryErrorKind::Unavailable, "query_timeout");
    assert_eq!(soon(ids(&memory, "tea")).await, ["a"], "the frozen connection is still frozen");
    drop(frozen);

    let frozen = server.freeze_connections().unwrap();
    let error = soon(memory.remember(entry("b", "tea"))).await.unwrap_err();
    assert_says(error, MemoryErrorKind::Unavailable, "query_timeout");
    drop(frozen);
    assert_eq!(soon(ids(&memory, "tea")).await, ["a"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn searches_that_were_given_up_hold_neither_the_server_nor_the_pool() {
    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    let entries = [entry("a", "tea"), entry("b", "tea").with_scope("slow")];
    Bm25Memory::connect(&url).await.unwrap().remember_all(entries).await.unwrap();
    let memory = Bm25Memory::connect(&format!("{url}&pool_size=1&query_timeout=2")).await.unwrap();
    let slow_down = "
        ALTER TABLE cantus_scopes RENAME TO scopes;
        CREATE VIEW cantus_scopes AS
            SELECT * FROM scopes WHERE name <> 'slow' OR pg_sleep(600) IS NULL";
    server.execute(&url, slow_down).unwrap();
    let slow = || memory.recall(Query::new("tea").with_scope("slow"));
    assert_says(slow().await.unwrap_err(), MemoryErrorKind::Unavailable, "query_timeout");

    // If these all ran, the next search would wait longer for its connection than it may.
    for _ in 0..50 {
        assert!(futures_util::FutureExt::now_or_never(slow()).is_none());
    }
    assert_eq!(ids(&memory, "tea").await, ["a"]);
    // A search that still slept would hold a lock on the view.
    server.execute(&url, "SET lock_timeout = '60s'; DROP VIEW cantus_scopes").unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_server_is_told_to_end_a_writer_that_goes_silent() {
    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    let memory = Bm25Memory::connect(&url).await.unwrap();
    let is_told = "current_setting('idle_in_transaction_session_timeout') = '30s'";
    server.execute(&url, &format!("ALTER TABLE cantus_entries ADD CHECK ({is_told})")).unwrap();
    memory.remember("tea").await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_small_scope_in_a_large_table_ranks_as_it_does_in_ram() {
    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let scope = |n| if n % 50 == 0 { "small" } else { "large" };
    let new = |n| Entry::new(random_text(&mut random) + "花生").with_scope(scope(n));
    let entries: Vec<Entry> = (0..5000).map(new).collect();
    let (words, both) = (Bm25Memory::connect(&url).await.unwrap(), hybrid(&url).await);
    words.remember_all(entries.clone()).await.unwrap();
    both.recall(Query::new("w1").with_scope("large")).await.unwrap();

    let kinds: [(&dyn Memory, &dyn Memory); 2] =
        [(&words, &Bm25Memory::new()), (&both, &HybridMemory::new(Fake::words()))];
    for (shared, in_ram) in kinds {
        in_ram.remember_all(entries.clone()).await.unwrap();
        for end in ["", "花"].repeat(15) {
            let query = Query::new(random_text(&mut random) + end).with_scope("small");
            let hits = shared.recall(query.clone()).await.unwrap();
            let expected = in_ram.recall(query).await.unwrap();
            assert!(hits.len() == expected.len() && (end.is_empty() || hits.len() == 10));
            for (hit, expected) in hits.iter().zip(expected) {
                assert!((hit.score() - expected.score()).abs() < 0.01, "{hit:?}, {expected:?}");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn each_schema_holds_a_memory_of_its_own() {
    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    server.execute(&url, "CREATE SCHEMA first; CREATE SCHEMA last").unwrap();
    for schema in ["first", "public", "last"] {
        let memory = hybrid(&format!("{url}&options=-csearch_path%3D{schema},public")).await;
        memory.remember(entry(schema, "tea")).await.unwrap();
        assert_eq!(ids(&memory, "tea").await, [schema]);
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_sqlite_memory_moves_over_whole() {
    let (server, folder) = (Postgres::given_or_new().unwrap(), tempfile::tempdir().unwrap());
    let laptop = HybridMemory::open(folder.path().join("memory.db"), Fake::words()).unwrap();
    let shared = hybrid(&server.database().unwrap()).await;
    contract::entries_move_by_export_and_import(&laptop, &shared).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn each_format_opens_and_encodes_nothing_again() {
    let server = Postgres::given_or_new().unwrap();
    for dump in ["memory-1.sql", "memory-2.sql"] {
        opens(&server, dump).await;
    }
}

async fn opens(server: &Postgres, dump: &str) {
    let url = server.database().unwrap();
    server.execute(&url, &std::fs::read_to_string(fixture(dump)).unwrap()).unwrap();
    let embedder = Fake::words();
    let meaning = EmbeddingMemory::connect(&url, embedder.clone()).await.unwrap();
    assert_eq!(best(&meaning, Query::new("flight").with_scope("user-1")).await.id(), "a");
    assert!(embedder.take_passages().is_empty());

    let words = Bm25Memory::connect(&url).await.unwrap();
    assert_eq!(ids(&words, "花生").await, ["allergy"]);
    let trip = Query::new("leaving").with_scope("user-1").with_metadata("kind", "trip");
    assert_eq!(ids(&words, trip).await, ["a"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn migrating_derives_the_new_terms_and_locks_out_the_first_release() {
    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    server.execute(&url, &std::fs::read_to_string(fixture("memory-1.sql")).unwrap()).unwrap();
    let more = "
        INSERT INTO cantus_scopes (name, last_key, entries) VALUES ('old', 2500, 2500);
        INSERT INTO cantus_entries
        SELECT scope, key, 0, 0, key::text::bytea,
               convert_to('Die Häuser sind verkauft ' || key, 'UTF8'), '{}', '{}', '{}'
        FROM cantus_scopes, generate_series(1, 2500) AS key WHERE name = 'old'";
    server.execute(&url, more).unwrap();
    // How each search and each write of the first release begins.
    let released = [
        "SELECT scope, entries, length FROM cantus_scopes WHERE name = ''",
        "INSERT INTO cantus_scopes AS s (name, last_key, entries, length) VALUES ('', 0, 0, 0)
         ON CONFLICT (name) DO UPDATE SET length = s.length",
    ];
    released.iter().for_each(|sql| server.execute(&url, sql).unwrap());

    let (migrated, fresh) = (Bm25Memory::connect(&url).await.unwrap(), Bm25Memory::new());
    fresh.remember_all(all(&migrated).await).await.unwrap();
    for query in [Query::new("过敏"), Query::new("Haus 2222").with_scope("old")] {
        let hits = migrated.recall(query.clone()).await.unwrap();
        assert!(!hits.is_empty() && hits == fresh.recall(query).await.unwrap());
    }
    assert!(released.iter().all(|sql| server.execute(&url, sql).is_err()));
    assert_eq!(migrated.forget_matching("old", Filter::all()).await.unwrap(), 2500);
    let is_clean = "DO 'BEGIN ASSERT NOT EXISTS (
        SELECT FROM cantus_postings WHERE scope NOT IN (SELECT scope FROM cantus_scopes)
    ); END'";
    server.execute(&url, is_clean).unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn keywords_match_in_every_script() {
    let server = Postgres::given_or_new().unwrap();
    let memory = Bm25Memory::connect(&server.database().unwrap()).await.unwrap();
    crate::keywords::finds_each_case(&memory, 0).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn the_same_text_keeps_its_vectors() {
    let (server, embedder) = (Postgres::given_or_new().unwrap(), Fake::words());
    let memory = EmbeddingMemory::connect(&server.database().unwrap(), embedder.clone()).await;
    contract::the_same_text_keeps_its_vectors(&memory.unwrap(), &embedder).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn approximate_search_keeps_the_top_ten() {
    let server = Postgres::given_or_new().unwrap();
    let memory =
        EmbeddingMemory::connect(&server.database().unwrap(), approximate::embedder()).await;
    approximate::keeps_the_top_ten(memory.unwrap()).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_cached_plan_of_a_search_scans_no_table() {
    // A connection has reported its scans by the time that it has closed.
    const AWAIT_CLOSING: &str = "
        SET statement_timeout = '60s';
        DO $$ BEGIN
            WHILE (SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
                   AND backend_type = 'client backend') > 1
            LOOP PERFORM pg_sleep(0.05), pg_stat_clear_snapshot(); END LOOP;
        END $$";
    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    let connect = async || EmbeddingMemory::connect(&url, approximate::embedder()).await.unwrap();
    let memory = connect().await;
    memory.remember_all((0..21_000).map(|n| Entry::new(n.to_string()))).await.unwrap();
    best(&memory, "0").await;
    drop(memory);
    let cache_plans = "DO $$ BEGIN EXECUTE format(
        'ALTER DATABASE %I SET plan_cache_mode = force_generic_plan', current_database()); END $$";
    for sql in [AWAIT_CLOSING, "ANALYZE", cache_plans, "SELECT pg_stat_reset()"] {
        server.execute(&url, sql).unwrap();
    }

    assert_eq!(best(&connect().await.with_approximate_search(), "7").await.text(), "7");
    let assert_no_scan = "DO $$ BEGIN ASSERT (SELECT idx_scan > 0 AND seq_scan = 0
        FROM pg_stat_user_tables WHERE relname = 'cantus_vectors'); END $$";
    for sql in [AWAIT_CLOSING, assert_no_scan] {
        server.execute(&url, sql).unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Postgres"]
async fn a_crash_gives_errors_then_recovery_and_loses_nothing() {
    let server = Postgres::new().unwrap();
    let memory = hybrid(&server.database().unwrap()).await;
    let (writer, (sender, mut acknowledged)) =
        (memory.clone(), tokio::sync::mpsc::unbounded_channel());
    let writer = tokio::spawn(async move {
        loop {
            match writer.remember("tea").await {
                Ok(id) => sender.send(id).unwrap(),
                Err(error) => return error,
            }
        }
    });
    let mut kept = Vec::new();
    while kept.len() < 50 {
        kept.push(acknowledged.recv().await.unwrap());
    }
    server.crash().unwrap();
    assert_says(writer.await.unwrap(), MemoryErrorKind::Unavailable, "127.0.0.1");
    assert_says(memory.recall("tea").await.unwrap_err(), MemoryErrorKind::Unavailable, "127.0.0.1");

    server.start().unwrap();
    acknowledged.recv_many(&mut kept, usize::MAX).await;
    kept.push(memory.remember("tea").await.unwrap());
    let found = ids(&memory, Query::new("tea").with_limit(usize::MAX)).await;
    assert!(kept.iter().all(|id| found.contains(id)));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_wrong_set_up_is_named_without_the_password() {
    use MemoryErrorKind::{Authentication, Incompatible, Invalid, Unsupported};
    let server = Postgres::new().unwrap();
    let url = server.database().unwrap();
    let refusal = async |url: String| HybridMemory::connect(&url, Fake::words()).await.unwrap_err();
    assert_says(refusal(url.replace('@', "x@")).await, Authentication, "password authentication");
    assert_says(refusal(format!("{url}x")).await, Invalid, "does not exist");

    let without = format!("{url}&options=-cextension_control_path%3D/nowhere");
    assert_says(refusal(without.clone()).await, Unsupported, "needs pgvector");
    Bm25Memory::connect(&without).await.unwrap().remember(entry("a", "tea")).await.unwrap();

    let late = HybridMemory::connect(&url, Fake::words().named("other")).await.unwrap();
    let memory = hybrid(&url).await;
    assert_eq!(ids(&memory, "tea").await, ["a"]);
    assert!(!format!("{memory:?}").contains(PASSWORD));
    let other = HybridMemory::connect(&url, Fake::words().named("other")).await.unwrap_err();
    late.remember("coffee").await.unwrap();
    for error in [other, late.recall("tea").await.unwrap_err()] {
        assert_says(error, Incompatible, "`fake` (61 dimensions), not from `other`");
    }
    assert_eq!(all(&memory).await.len(), 2);

    server.execute(&url, "UPDATE cantus_format SET version = 3").unwrap();
    assert_says(refusal(url).await, Incompatible, "version 3");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn tls_is_checked_as_the_url_asks() {
    let server = Postgres::new().unwrap();
    let (url, roots) = (server.database().unwrap(), server.certificate().unwrap());
    let by_name = url.replace("127.0.0.1", "localhost");
    let roots = format!("sslrootcert={}", roots.display());
    for good in [
        format!("{url}&sslmode=disable&pool_size=1"),
        format!("{url}&sslmode=require"),
        format!("{by_name}&sslmode=verify-full&{roots}"),
    ] {
        Bm25Memory::connect(&good).await.unwrap().remember("tea").await.unwrap();
    }
    for bad in [format!("{by_name}&sslmode=verify-full"), format!("{url}&sslmode=require&{roots}")]
    {
        let error = Bm25Memory::connect(&bad).await.unwrap_err();
        assert_says(error, MemoryErrorKind::Unavailable, "certificate");
    }
}

#[tokio::test]
async fn a_bad_url_is_named_without_the_password() {
    let server = format!("postgres://u:{PASSWORD}@127.0.0.1");
    for (url, cause) in [
        (format!("host=127.0.0.1 password={PASSWORD}"), "postgres://"),
        (format!("postgres://u:p@{PASSWORD}@127.0.0.1"), "%40"),
        (format!("postgres://127.0.0.1/app?password=p@{PASSWORD}"), "%40"),
        (format!("{server}:port"), "port"),
        (format!("{server}?sslmode=maybe"), "sslmode"),
        (format!("{server}?pool_size=0"), "pool_size"),
        (format!("{server}?query_timeout=0"), "query_timeout"),
        (format!("{server}?sslrootcert=no%20such.pem"), "no such.pem"),
        (format!("{server}?colour=red"), "colour"),
    ] {
        assert_says(Bm25Memory::connect(&url).await.unwrap_err(), MemoryErrorKind::Invalid, cause);
    }
}
