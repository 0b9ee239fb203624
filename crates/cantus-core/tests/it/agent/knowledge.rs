//! Passages, the search for more, and citations.

use cantus_core::{
    BoxFuture, Conversation, Decision, Knowledge, Outcome, Passage,
    event::Origin,
    memory::{Filter, MemoryError, MemoryErrorKind, MemoryExt, Query},
};

use super::{memory::Notebook, *};

const SEARCH: &str = "search_documents";

/// Gives each of its texts whose first word is in the query.
struct Shelf {
    texts: Vec<String>,
    untrusted: bool,
}

fn shelf() -> Shelf {
    let texts = ["tea costs 180.", "tea is green.", "coffee costs 666."];
    Shelf { texts: texts.map(String::from).into(), untrusted: false }
}

impl Knowledge for Shelf {
    fn passages<'a>(
        &'a self,
        query: &'a str,
        limit: usize,
        _: &'a Context,
    ) -> BoxFuture<'a, Result<Vec<Passage>, MemoryError>> {
        let passage = |(line, text): (u32, &String)| {
            let mut passage = Passage::new("menu.md", text);
            (passage.lines, passage.untrusted) = (Some([line, line]), self.untrusted);
            query.contains(text.split(' ').next()?).then_some(passage)
        };
        let found = (1..).zip(&self.texts).filter_map(passage).take(limit).collect();
        Box::pin(async { Ok(found) })
    }
}

fn cited(run: &Run) -> Vec<String> {
    run.citations().iter().map(|it| format!("[{}] {it}: {}", it.number, it.text)).collect()
}

fn sources(message: &Message) -> String {
    let block =
        |part: &Part| if let Part::Recalled(it) = part { it.clone() } else { String::new() };
    message.parts.iter().map(block).collect()
}

#[tokio::test]
async fn only_what_was_shown_counts_as_cited_and_it_holds_in_a_stored_run() {
    let model = ScriptedModel::new().say("Green [2], at 180 [1][7]. Index it as `menu[3]`.");
    let agent = builder(&model, []).knowledge(shelf()).build();
    let run = agent.run("Is there tea?").await.unwrap();
    let shown = sources(&model.requests()[0].messages[0]);
    assert!(shown.contains("tea costs 180.") && !shown.contains("coffee"), "{shown}");
    for run in [stored(run.stream()), run] {
        let expected =
            ["[2] menu.md, line 2: tea is green.", "[1] menu.md, line 1: tea costs 180."];
        assert_eq!(
            (cited(&run), run.made_up_citations()),
            (expected.map(String::from).into(), &[7][..])
        );
        assert_eq!(json!(run)["version"], 2);
        agent.replay(&run).await.unwrap();
    }
}

#[tokio::test]
async fn the_model_searches_for_more_and_a_run_resumes_from_any_event() {
    let reply = |request: &Request| match results_in(request).len() {
        0 => Reply::new([Part::Call(Call::new("", SEARCH, r#"{"query":"coffee"}"#))]),
        _ => say("Coffee is dearer [3] than tea [1]."),
    };
    let agent = builder(&ScriptedModel::new().otherwise(reply), []).knowledge(shelf()).build();
    let run = agent.run("Is tea the cheapest?").await.unwrap();
    let expected =
        ["[3] menu.md, line 3: coffee costs 666.", "[1] menu.md, line 1: tea costs 180."];
    assert_eq!(cited(&run), expected);
    agent.replay(&run).await.unwrap();
    for end in 1..run.stream().len() {
        let resumed = agent.resume(stored(&run.stream()[..end])).await.unwrap();
        assert_eq!(cited(&resumed), expected, "after {end} events");
    }
}

#[tokio::test]
async fn a_follow_up_finds_its_subject_and_numbers_go_on() {
    let model = ScriptedModel::new().say("Yes [1].").say("666 [2], as I said [1].");
    let agent = builder(&model, []).knowledge(shelf()).build();
    let first = agent.run("Is there coffee?").await.unwrap();
    let stored: Conversation = serde_json::from_value(json!(first.conversation())).unwrap();
    let second = agent.run("And how much is it?").conversation(stored).await.unwrap();
    assert!(sources(model.requests()[1].messages.last().unwrap()).contains("coffee costs 666."));
    assert_eq!(Vec::from_iter(second.citations().iter().map(|it| it.number)), [2, 1]);
}

#[tokio::test]
async fn several_sources_take_turns_within_the_budget() {
    let long = |name| Shelf {
        texts: (0..100).map(|n| format!("tea {name}{n} {}", "leaf ".repeat(40))).collect(),
        untrusted: false,
    };
    let model = ScriptedModel::new().say("Yes.");
    let agent = builder(&model, []).knowledge(long("a")).knowledge(long("b"));
    agent.max_knowledge_tokens(400).build().run("Any tea?").await.unwrap();
    let shown = sources(&model.requests()[0].messages[0]);
    assert!(["a0", "b0", "a1", "b1"].iter().all(|name| shown.contains(name)), "{shown}");
    assert!(shown.len() <= 4 * 400, "{} bytes", shown.len());
}

#[tokio::test]
async fn memory_gets_places_for_marks_and_no_passage() {
    let (model, notebook) =
        (ScriptedModel::new().say("Green [2][9]."), Arc::new(Notebook::default()));
    let agent = builder(&model, []).knowledge(shelf()).memory(notebook.clone()).build();
    agent.run("Which tea?").scope("mei").await.unwrap();
    let [note] = &notebook.texts()[..] else { panic!("one exchange is remembered") };
    assert!(note.ends_with("Green (menu.md, line 2).") && !note.contains("180"), "{note}");
}

#[tokio::test]
async fn a_passage_supplies_an_argument_and_an_untrusted_one_needs_approval() {
    let pays = |model: ScriptedModel| model.call("pay", r#"{"n":666}"#).say("done");
    let searches = || ScriptedModel::new().call(SEARCH, r#"{"query":"coffee"}"#);
    for untrusted in [false, true] {
        for (model, question) in [(ScriptedModel::new(), "Buy a coffee"), (searches(), "Buy one")] {
            let ledger = Ledger::default();
            let agent = builder(&pays(model), [ledger.pay().effect()]);
            let agent = agent.knowledge(Shelf { untrusted, ..shelf() }).build();
            let run = agent.run(question).await.unwrap();
            if untrusted {
                assert_eq!((run.outcome(), ledger.paid()), (&Outcome::Paused, vec![]));
                let call = run.pending().remove(0);
                assert_eq!(call.sources[0].origin, Origin::Untrusted(SEARCH.into()));
                assert!(call.untrusted[0].text().contains("coffee costs 666."));
                agent.resume(run).decide(call.id, Decision::Allow).await.unwrap();
            }
            assert_eq!(ledger.paid(), [666]);
        }
    }
}

#[tokio::test]
async fn a_memory_is_refused_what_it_has_not_declared() {
    let (notebook, filter) = (Notebook::default(), Filter::any_of("team", ["hr"]));
    let recalled = notebook.recall(Query::new("tea").with_filter(filter.clone())).await;
    assert_eq!(recalled.unwrap_err().kind(), MemoryErrorKind::Unsupported);
    // Its `delete` panics, so neither of these may reach it.
    for filter in [filter, Filter::all()] {
        let error = notebook.forget_matching("", filter).await.unwrap_err();
        assert_eq!(error.kind(), MemoryErrorKind::Unsupported);
    }
}

#[tokio::test]
async fn a_long_passage_with_windows_line_ends_is_cut_to_fit() {
    let shelf = Shelf { texts: vec!["tea is green\r\n".repeat(2_000)], untrusted: false };
    let model = ScriptedModel::new().say("Green [1].");
    let run = builder(&model, []).knowledge(shelf).build().run("Is there tea?").await.unwrap();
    assert!(run.citations()[0].text.starts_with("tea is green\ntea"));
}
