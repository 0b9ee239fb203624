//! What holds on every store.

use cantus_chat::{Chat, ChatErrorKind as Kind, Chats};
use cantus_core::{
    Agent, Conversation, Decision, Failure, Outcome, Run, RunStream, event::EventKind,
};
use futures_util::{StreamExt, future::join_all};
use serde_json::json;
use xtask::postgres::Postgres;

use crate::desk::{Desk, soon};

#[tokio::test(flavor = "multi_thread")]
async fn in_ram() {
    let chats = Chats::new();
    check(&chats, &chats).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_sqlite() {
    let folder = tempfile::tempdir().unwrap();
    let chats = Chats::open(folder.path().join("chats.db")).unwrap();
    check(&chats, &chats).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "installs Postgres"]
async fn on_postgres_beside_a_memory() {
    use cantus_core::memory::MemoryExt;

    let server = Postgres::given_or_new().unwrap();
    let url = server.database().unwrap();
    let (one, other, memory) = tokio::join!(
        Chats::connect(&url),
        Chats::connect(&url),
        cantus_memory::Bm25Memory::connect(&url)
    );
    let memory = memory.unwrap();
    memory.remember("tea").await.unwrap();
    check(&one.unwrap(), &other.unwrap()).await;
    assert_eq!(memory.recall("tea").await.unwrap().len(), 1);
}

/// Where a store can be shared, `one` and `other` share nothing else.
async fn check(one: &Chats, other: &Chats) {
    let both = |id: &str| [one.chat("mei", id), other.chat("mei", id)];
    soon(users_and_chats_are_apart(one, other)).await;
    soon(one_message_takes_the_turn(both("race"))).await;
    soon(one_approval_runs_the_call(both("approval"))).await;
    soon(a_waiting_call_blocks_no_later_message(both("dropped call"))).await;
    soon(a_dropped_run_resumes(one.chat("mei", "dropped run"))).await;
    soon(a_run_is_stopped_and_deleted_from_anywhere(both("stop"))).await;
    soon(any_branching_gives_the_conversation_of_runs_in_ram(both("branches"))).await;
    soon(chats_are_listed_renamed_and_deleted(one, other)).await;
}

pub(crate) async fn say(chat: &Chat, agent: &Agent, text: &str) -> Run {
    chat.take_turn().await.unwrap().run(agent, text).await.unwrap()
}

/// A run that has written the first half of its reply.
async fn halfway(chat: &Chat, agent: &Agent) -> RunStream {
    let mut events = chat.take_turn().await.unwrap().run(agent, "slow").events();
    while events.next().await.unwrap().text_delta().is_none() {}
    events
}

async fn users_and_chats_are_apart(one: &Chats, other: &Chats) {
    let agent = Desk::new().agent();
    say(&one.chat("a", "b/c"), &agent, "一\0").await;
    for (user, id, heard) in [("a/b", "c", "二"), ("a", "B/C", "二"), ("a", "b/c", "一\0, 二")]
    {
        let run = say(&other.chat(user, id), &agent, "二").await;
        assert_eq!(run.answer().unwrap(), format!("Heard {heard}"));
        assert!(matches!(&run.stream()[0].kind, EventKind::Started(setup) if setup.scope == user));
    }
    for (user, id) in [("", "a"), ("a", ""), ("a", "\0"), ("a", &"x".repeat(257))] {
        assert_eq!(one.chat(user, id).take_turn().await.unwrap_err().kind(), Kind::Invalid);
    }
}

async fn one_message_takes_the_turn(chats: [Chat; 2]) {
    let turns = join_all(chats.iter().cycle().take(8).map(Chat::take_turn)).await;
    let refusals = turns.iter().filter_map(|turn| turn.as_ref().err().map(|error| error.kind()));
    assert_eq!(Vec::from_iter(refusals), [Kind::Busy; 7]);
    let turn = turns.into_iter().flatten().next().unwrap();
    turn.run(&Desk::new().agent(), "first").await.unwrap();
    assert_eq!(chats[1].history().await.unwrap().len(), 1);
}

async fn one_approval_runs_the_call(chats: [Chat; 2]) {
    let desk = Desk::new();
    let agent = desk.agent();
    let id = say(&chats[0], &agent, r#"call pay {"n":"5"}"#).await.pending().remove(0).id;
    let approve = async |chat: &Chat| {
        let Ok(turn) = chat.take_turn().await else { return false };
        turn.resume(&agent).unwrap().decide(&id, Decision::Allow).await.is_ok()
    };
    let approved = join_all(chats.iter().cycle().take(8).map(approve)).await;
    assert_eq!(approved.iter().filter(|it| **it).count(), 1);
    assert!(!approve(&chats[1]).await);
    assert_eq!(desk.paid(), [json!({"n": 5})]);
    agent.replay(&chats[1].run(1).await.unwrap()).await.unwrap();
}

async fn a_waiting_call_blocks_no_later_message([one, other]: [Chat; 2]) {
    let desk = Desk::new();
    say(&one, &desk.agent(), "call pay").await;
    let run = say(&other, &desk.agent(), "say Fine.").await;
    let conversation = run.conversation();
    assert_eq!(conversation.messages()[2].results().next().unwrap().failure, Some(Failure::NotRun));
    assert!(run.answer().is_some() && desk.paid().is_empty());
}

async fn a_dropped_run_resumes(chat: Chat) {
    let desk = Desk::new();
    drop(halfway(&chat, &desk.agent()).await);
    let turn = chat.take_turn().await.unwrap();
    assert_eq!(turn.last_run().unwrap().outcome(), &Outcome::Unfinished);
    desk.release();
    assert_eq!(turn.resume(&desk.agent()).unwrap().await.unwrap().answer(), Some("One, two."));
}

async fn a_run_is_stopped_and_deleted_from_anywhere([one, other]: [Chat; 2]) {
    let agent = Desk::new().agent();
    let running = tokio::spawn(halfway(&one, &agent).await.finish());
    other.stop().await.unwrap();
    assert_eq!(running.await.unwrap().unwrap().outcome(), &Outcome::Cancelled);
    assert_eq!(other.last_run().await.unwrap().unwrap().cut_short(), Some("One, "));

    let running = tokio::spawn(halfway(&one, &agent).await.finish());
    other.delete().await.unwrap();
    running.await.unwrap().unwrap();
    assert_eq!(one.history().await.unwrap(), []);
    assert_eq!(say(&one, &agent, "anew").await.answer(), Some("Heard anew"));
}

/// The context is so small that the history is often compacted.
async fn any_branching_gives_the_conversation_of_runs_in_ram(chats: [Chat; 2]) {
    let agent = Desk::new().builder().max_context_tokens(700).build();
    let mut random = fastrand::Rng::with_seed(20);
    // Each run, and the runs that lead to it.
    let mut runs: Vec<(Run, Vec<u32>)> = Vec::new();
    for number in 1..=60 {
        let (mut turn, chosen) =
            (chats[random.usize(..2)].take_turn().await.unwrap(), random.u32(1..number.max(2)));
        let mut branch = runs.last().map(|(_, branch)| branch.clone()).unwrap_or_default();
        if number > 1 && random.u8(..5) == 0 {
            branch = runs[chosen as usize - 1].1.clone();
            turn = match random.bool() {
                true => turn.after(chosen).await.unwrap(),
                false => turn.instead_of(branch.pop().unwrap()).await.unwrap(),
            };
        }
        let earlier = branch
            .last()
            .map_or_else(Conversation::new, |it| runs[*it as usize - 1].0.conversation());
        let run = turn
            .run(&agent, format!("say {number} {}", "潮".repeat(random.usize(..30))))
            .await
            .unwrap();
        let EventKind::Started(setup) = &run.stream()[0].kind else { panic!() };
        assert_eq!(setup.history[..], *earlier.messages());
        branch.push(number);
        let history = chats[0].history().await.unwrap();
        assert_eq!(Vec::from_iter(history.iter().map(|run| run.number)), branch);
        runs.push((run, branch));
    }
    let mut events = runs.iter().flat_map(|(run, _)| run.stream());
    assert!(events.any(|event| matches!(event.kind, EventKind::Compacted { .. })));
    for (number, (run, _)) in (1..).zip(&runs) {
        assert_eq!(chats[1].run(number).await.unwrap().stream(), run.stream());
    }
    assert_eq!(chats[0].run(61).await.unwrap_err().kind(), Kind::NotFound);
}

async fn chats_are_listed_renamed_and_deleted(one: &Chats, other: &Chats) {
    let agent = Desk::new().agent();
    let titles =
        async |user| Vec::from_iter(other.list(user).await.unwrap().into_iter().map(|it| it.title));
    for (id, text) in [("1", " 訂\n 位 "), ("2", &"長".repeat(99)), ("3", "c"), ("1", "later")] {
        say(&one.chat("lin", id), &agent, text).await;
    }
    one.chat("lin", "3").rename("'; --").await.unwrap();
    assert_eq!(titles("lin").await, ["訂 位", "'; --", &"長".repeat(60)]);
    assert_eq!(one.chat("mei", "3").rename("Mine").await.unwrap_err().kind(), Kind::NotFound);

    one.chat("lin", "1").delete().await.unwrap();
    assert_eq!(titles("lin").await.len(), 2);
    one.delete_all("lin").await.unwrap();
    assert!(titles("lin").await.is_empty() && !titles("mei").await.is_empty());
    assert!(other.chat("lin", "2").last_run().await.unwrap().is_none());
}
