//! What every kind of memory does, on every store.

use std::{
    sync::Arc,
    time::{Duration, UNIX_EPOCH},
};

use cantus_core::memory::{
    Entry, Filter, Forget, Memory, MemoryErrorKind, MemoryExt, Query, Scope,
};
use cantus_memory::{Bm25Memory, EmbeddingMemory, HybridMemory, ShortTermMemory};
use serde_json::json;

use crate::support::{Fake, all, best, entry, id_set, ids};

/// `fresh` makes an empty memory.
pub(crate) async fn holds_for<M: Memory>(fresh: impl AsyncFn() -> M) {
    an_entry_comes_back_whole(&fresh().await).await;
    recall_never_crosses_scopes(&fresh().await).await;
    an_id_again_replaces_the_entry(&fresh().await).await;
    forget_removes_an_entry_or_a_scope(&fresh().await).await;
    filters_come_before_the_limit(&fresh().await).await;
    conditions_select_what_is_recalled_and_forgotten(&fresh().await).await;
    an_entry_is_read_by_its_id(&fresh().await).await;
    repeats_do_not_crowd_out_the_rest(&fresh().await).await;
    no_text_is_syntax(&fresh().await).await;
    what_is_too_large_is_refused(&fresh().await).await;
    tasks_can_share_it(Arc::new(fresh().await)).await;
    entries_move_by_export_and_import(&fresh().await, &fresh().await).await;
    every_scope_is_listed(&fresh().await).await;
    it_agrees_with_a_plain_list(&fresh().await).await;
}

pub(crate) fn awkward_entry() -> Entry {
    entry("i\0'd", "tea \0 with \"quotes\",\r\n茶 and 🍵")
        .with_scope("s\0%")
        .with_time(UNIX_EPOCH - Duration::from_micros(1_234_567))
        .with_metadata("k\0", json!({"b": [1, 0.1, null], "a": "\0"}))
}

async fn an_entry_comes_back_whole(memory: &dyn Memory) {
    assert!(ids(memory, "tea").await.is_empty());
    memory.remember(awkward_entry()).await.unwrap();
    let query = Query::new("tea\0").with_scope("s\0%");
    let query = query.with_metadata("k\0", json!({"a": "\0", "b": [1, 0.1, null]}));
    assert_eq!(best(memory, query).await.into_entry(), awkward_entry());

    let twins = [memory.remember("tea").await.unwrap(), memory.remember("tea").await.unwrap()];
    assert_eq!(ids(memory, "tea").await, [&*twins[1], &*twins[0]], "the newer wins a tie");
}

async fn recall_never_crosses_scopes(memory: &dyn Memory) {
    let scopes = ["", "a", "A", "a ", "a\0b", "a%", "甲"];
    for scope in scopes {
        memory.remember(entry("same", &format!("tea {scope}")).with_scope(scope)).await.unwrap();
    }
    for scope in scopes {
        let hits = memory.recall(Query::new("tea").with_scope(scope)).await.unwrap();
        assert_eq!(hits.iter().map(|hit| hit.text()).collect::<Vec<_>>(), [format!("tea {scope}")]);
    }
    assert!(ids(memory, Query::new("tea").with_scope("b")).await.is_empty());
}

async fn an_id_again_replaces_the_entry(memory: &dyn Memory) {
    memory.remember(entry("a", "green tea").with_metadata("old", true)).await.unwrap();
    assert_eq!(best(memory, "tea").await.text(), "green tea");
    memory.remember_all([entry("a", "white tea"), entry("a", "black tea")]).await.unwrap();
    let hits = memory.recall("green white tea").await.unwrap();
    assert_eq!(hits.iter().map(|hit| hit.text()).collect::<Vec<_>>(), ["black tea"]);
    assert!(ids(memory, Query::new("tea").with_metadata("old", true)).await.is_empty());
}

async fn forget_removes_an_entry_or_a_scope(memory: &dyn Memory) {
    for scope in ["", "u"] {
        let entries = ["a", "b", "c"].map(|id| entry(id, "tea").with_scope(scope));
        memory.remember_all(entries).await.unwrap();
    }
    let theirs = Query::new("tea").with_scope("u");
    assert_eq!(memory.forget(&best(memory, "tea").await).await.unwrap(), 1);
    assert_eq!(memory.forget(Forget::entry("c")).await.unwrap(), 0);
    assert_eq!(memory.forget(Forget::entry("a").with_scope("nobody")).await.unwrap(), 0);
    assert_eq!(id_set(memory, "tea").await, ["a", "b"]);
    assert_eq!(id_set(memory, theirs.clone()).await, ["a", "b", "c"]);

    assert_eq!(memory.forget(Scope::new("u")).await.unwrap(), 3);
    assert!(ids(memory, theirs.clone()).await.is_empty());
    assert_eq!(all(memory).await.len(), 2);
    memory.remember(entry("d", "tea").with_scope("u")).await.unwrap();
    assert_eq!(ids(memory, theirs).await, ["d"]);
}

async fn filters_come_before_the_limit(memory: &dyn Memory) {
    let second = |n| UNIX_EPOCH + Duration::from_secs(n);
    let entries = (0..200).map(|n| {
        let text = if n < 6 { "tea among many other words" } else { "tea" };
        let entry = entry(&n.to_string(), text).with_time(second(n));
        entry.with_metadata("early", n < 6).with_metadata("odd", n % 2)
    });
    memory.remember_all(entries).await.unwrap();
    let tea = || Query::new("tea").with_limit(3);
    let odd_and_early = tea().with_metadata("odd", 1).with_metadata("early", true);
    assert_eq!(id_set(memory, odd_and_early).await, ["1", "3", "5"]);
    assert_eq!(id_set(memory, tea().with_since(second(2)).with_until(second(4))).await, ["2", "3"]);
    assert!(ids(memory, tea().with_metadata("odd", "1")).await.is_empty());
    assert!(ids(memory, tea().with_since(second(4)).with_until(second(2))).await.is_empty());

    for (limit, found) in [(0, 0), (1, 1), (7, 7), (usize::MAX, 200)] {
        let hits = memory.recall(tea().with_limit(limit)).await.unwrap();
        assert_eq!(hits.len(), found);
        assert!(hits.is_sorted_by(|a, b| a.score() >= b.score()));
    }
}

async fn conditions_select_what_is_recalled_and_forgotten(memory: &dyn Memory) {
    let entries = (0..300).map(|n| {
        let text = if n < 6 { "tea among many other words" } else { "tea" };
        let readers = if n % 2 == 0 { json!(["all", n]) } else { json!(n) };
        entry(&n.to_string(), text).with_metadata("n", n).with_metadata("readers", readers)
    });
    memory.remember_all(entries.chain([entry("0", "tea").with_scope("other")])).await.unwrap();
    for (filter, expected) in [
        (Filter::any_of("n", [1, 4, 999]), &["1", "4"][..]),
        (Filter::any_of("n", ["1"]), &[]),
        (Filter::any_of("missing", [json!(null)]), &[]),
        (Filter::contains_any("readers", [2, 3]), &["2", "3"]),
        (Filter::range("n", 1.5..=4.0), &["2", "3", "4"]),
        (Filter::range("n", ..5).and(Filter::contains_any("readers", ["all"])), &["0", "2", "4"]),
    ] {
        let query = Query::new("tea").with_limit(3).with_filter(filter);
        assert_eq!(id_set(memory, query).await, expected);
    }
    assert_eq!(memory.forget_matching("", Filter::any_of("n", [999])).await.unwrap(), 0);
    assert_eq!(memory.forget_matching("", Filter::range("n", 2..)).await.unwrap(), 298);
    assert_eq!(id_set(memory, "tea").await, ["0", "1"]);
    assert_eq!(all(memory).await.len(), 3);
}

async fn an_entry_is_read_by_its_id(memory: &dyn Memory) {
    let entry = awkward_entry();
    memory.remember(entry.clone()).await.unwrap();
    assert_eq!(memory.recall_by_id("", entry.id()).await.unwrap(), None);
    assert_eq!(memory.recall_by_id(entry.scope(), "other").await.unwrap(), None);
    assert_eq!(memory.recall_by_id(entry.scope(), entry.id()).await.unwrap(), Some(entry));
}

async fn repeats_do_not_crowd_out_the_rest(memory: &dyn Memory) {
    memory.remember_all(["I take tea with oat milk", "Tea keeps me up at night"]).await.unwrap();
    memory.remember_all(["I like tea", "i  like tea."].repeat(150)).await.unwrap();
    let hits = memory.recall(Query::new("like tea").with_limit(3).distinct()).await.unwrap();
    let mut lengths = Vec::from_iter(hits.iter().map(|hit| hit.text().len()));
    lengths.sort_unstable();
    assert_eq!(lengths, [12, 24, 24], "the newest repeat, and the two others");
}

pub(crate) async fn the_same_text_keeps_its_vectors(memory: &dyn Memory, embedder: &Fake) {
    memory.remember_all([entry("a", "green tea"), entry("b", "black coffee")]).await.unwrap();
    assert_eq!(best(memory, "tea").await.id(), "a");
    embedder.take_passages();
    for round in 0..5 {
        let moved = entry("a", "green tea").with_metadata("round", round);
        let edited = entry("b", &format!("coffee {round}"));
        memory.remember_all([edited.clone(), moved.clone()]).await.unwrap();
        assert_eq!(best(memory, "green tea").await.entry(), &moved);
        assert_eq!(embedder.take_passages(), [edited.text()]);
    }
}

#[tokio::test]
async fn the_same_text_keeps_its_vectors_in_ram_and_in_sqlite() {
    let (folder, embedder) = (tempfile::tempdir().unwrap(), Fake::words());
    let open = || HybridMemory::open(folder.path().join("memory.db"), embedder.clone()).unwrap();
    the_same_text_keeps_its_vectors(&HybridMemory::new(embedder.clone()), &embedder).await;
    the_same_text_keeps_its_vectors(&open(), &embedder).await;
    assert_eq!(best(&open(), "green tea").await.id(), "a");
    assert!(embedder.take_passages().is_empty());
}

async fn no_text_is_syntax(memory: &dyn Memory) {
    let texts =
        ["", " ", "?!", "-tea", "a:tea", "\"tea", "(tea] AND", "tea'); --", "tea\\", "tea*"];
    memory.remember_all(texts).await.unwrap();
    for text in texts {
        let hits = memory.recall(text).await.unwrap();
        assert!(hits.iter().all(|hit| hit.score().is_finite()), "{text}: {hits:?}");
        assert!(!text.contains("tea") || hits.iter().any(|hit| hit.text() == text), "{text}");
    }
}

async fn what_is_too_large_is_refused(memory: &dyn Memory) {
    let mut random = fastrand::Rng::with_seed(1);
    let longest: String = (0..1024).map(|_| random.alphanumeric()).collect();
    let text = format!("tea {}", longest.repeat(9));
    memory.remember(entry(&longest, &text).with_scope(&longest)).await.unwrap();
    assert_eq!(best(memory, Query::new("tea").with_scope(&longest)).await.id(), longest);

    let deep = (0..65).fold(json!(0), |inner, _| json!([inner]));
    for (entry, part) in [
        (entry(&format!("{longest}x"), "tea"), "id"),
        (Entry::new("tea").with_scope(format!("{longest}x")), "scope"),
        (Entry::new("t".repeat((16 << 20) + 1)), "text"),
        (Entry::new("tea").with_metadata("k", deep), "metadata"),
    ] {
        let error = memory.remember(entry).await.unwrap_err();
        assert_eq!(error.kind(), MemoryErrorKind::Invalid);
        assert!(error.message().contains(part), "{error}");
    }
    assert_eq!(all(memory).await.len(), 1);
}

async fn tasks_can_share_it(memory: Arc<dyn Memory>) {
    let tasks = (0..6).map(|task| tokio::spawn(write_and_read(memory.clone(), task.to_string())));
    futures_util::future::try_join_all(tasks).await.unwrap();
    assert_eq!(all(&memory).await.len(), 6 * 10 + 1);
}

/// Writes ten entries of its own and one that others write too, and sees each at once.
pub(crate) async fn write_and_read(memory: Arc<dyn Memory>, writer: String) {
    for n in 0..10 {
        let own = entry(&format!("{writer}-{n}"), "tea").with_metadata("writer", &*writer);
        memory.remember(own).await.unwrap();
        memory.remember(entry("shared", "tea")).await.unwrap();
        let own = Query::new("tea").with_metadata("writer", &*writer);
        assert_eq!(ids(&memory, own).await.len(), n + 1);
    }
}

pub(crate) async fn entries_move_by_export_and_import(from: &dyn Memory, to: &dyn Memory) {
    let mut entries: Vec<Entry> = (0..1100).map(|n| Entry::new(format!("tea {n}"))).collect();
    entries.push(awkward_entry());
    from.remember_all(entries.clone()).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("memory.jsonl");
    assert_eq!(from.export(&path).await.unwrap(), 1101);
    for _ in 0..2 {
        assert_eq!(to.import(&path).await.unwrap(), 1101);
        assert_eq!(all(to).await, entries);
    }
    assert_eq!(best(to, Query::new("tea").with_scope("s\0%")).await.entry(), &awkward_entry());
}

async fn every_scope_is_listed(memory: &dyn Memory) {
    let scopes = (0..1001).map(|n| format!("{:04}{}", n.min(999), "\0".repeat(n / 1000)));
    let entries: Vec<Entry> = scopes.map(|scope| Entry::new("").with_scope(scope)).collect();
    memory.remember_all(entries.clone()).await.unwrap();
    assert!(all(memory).await == entries);
}

async fn it_agrees_with_a_plain_list(memory: &dyn Memory) {
    let mut random = fastrand::Rng::with_seed(2);
    let mut list: Vec<Entry> = Vec::new();
    for step in 0..250 {
        let scope = Scope::new(random.u8(..2).to_string());
        let new = entry(&random.u8(..8).to_string(), &format!("tea {step}")).with_scope(&scope);
        let (action, before) = (random.u8(..30), list.len());
        list.retain(|old| *old.scope() != scope || action > 0 && old.id() != new.id());
        let gone = (before - list.len()) as u64;
        match action {
            0 => assert_eq!(memory.forget(scope.clone()).await.unwrap(), gone),
            1..10 => assert_eq!(memory.forget(&new).await.unwrap(), gone),
            _ => {
                memory.remember(new.clone()).await.unwrap();
                list.push(new);
            }
        }
        if random.bool() {
            let hits = memory.recall(Query::new("tea").with_scope(&scope)).await.unwrap();
            assert_eq!(hits.len(), list.iter().filter(|entry| *entry.scope() == scope).count());
            assert!(hits.iter().all(|hit| list.contains(hit.entry())));
        }
    }
    list.sort_by(|a, b| a.scope().cmp(b.scope()));
    assert_eq!(all(memory).await, list);
}

#[tokio::test(flavor = "multi_thread")]
async fn holds_in_ram() {
    holds_for(async || ShortTermMemory::new(2000)).await;
    holds_for(async || Bm25Memory::new()).await;
    holds_for(async || EmbeddingMemory::new(Fake::words())).await;
    holds_for(async || HybridMemory::new(Fake::words())).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn holds_in_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let path = || folder.path().join(fastrand::u64(..).to_string());
    holds_for(async || Bm25Memory::open(path()).unwrap()).await;
    holds_for(async || EmbeddingMemory::open(path(), Fake::words()).unwrap()).await;
    holds_for(async || HybridMemory::open(path(), Fake::words()).unwrap()).await;
}
