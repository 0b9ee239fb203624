use cantus_core::memory::Filter;
use serde_json::json;

use super::*;

struct Team(&'static str);

async fn seen_by(documents: &Documents, context: Context) -> Vec<String> {
    let passages = documents.passages("tea", 10, &context).await.unwrap();
    let mut names = Vec::from_iter(passages.into_iter().map(|passage| passage.document));
    names.sort();
    names
}

#[tokio::test]
async fn a_user_sees_what_the_filter_for_their_context_admits() {
    let folder = Folder::new();
    let documents = in_ram().visible_to(|context| {
        Some(Filter::contains_any("readers", ["all", context.get::<Team>().ok()?.0]))
    });
    ["hr/pay.md", "menu.md"].into_iter().for_each(|name| folder.write(name, "tea"));
    let readers =
        |name: &str| json!({"readers": [if name.contains("/hr/") { "hr" } else { "all" }]});
    documents.sync_folder(folder.path()).metadata(readers).await.unwrap();
    documents.add("rota", "tea").metadata(json!({"readers": "ops"})).await.unwrap();
    documents.add("unlabelled", "tea").await.unwrap();

    let team = |name| Context::new().with(Team(name));
    assert_eq!(seen_by(&documents, team("hr")).await, ["docs/hr/pay.md", "docs/menu.md"]);
    assert_eq!(seen_by(&documents, team("ops")).await, ["docs/menu.md", "rota"]);
    assert!(seen_by(&documents, Context::new()).await.is_empty());

    let sync = documents.sync_folder(folder.path()).metadata(|_| json!({"readers": "hr"}));
    assert_eq!(sync.await.unwrap().changed.len(), 2);
    assert_eq!(seen_by(&documents, team("ops")).await, ["rota"]);
    for bad in [json!(["hr"]), json!({"cantus.gone": true})] {
        let error = documents.add("bad", "tea").metadata(bad).await.unwrap_err();
        assert!(error.message().contains("metadata"), "{error}");
    }
}

#[tokio::test]
async fn named_sets_share_a_memory_and_nothing_else() {
    let memory = Bm25Memory::new();
    let own = Documents::new(memory.clone());
    let web = Documents::new(memory).with_name("web").untrusted();
    own.add("a", "green tea").await.unwrap();
    web.add("a", "black tea").await.unwrap();
    for (documents, expected) in [(own, ("green tea", false)), (web, ("black tea", true))] {
        let found = find(&documents, "tea").await;
        assert_eq!(Vec::from_iter(found.iter().map(|it| (&*it.text, it.untrusted))), [expected]);
    }
}
