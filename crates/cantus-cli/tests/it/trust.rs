use cantus::{Agent, Skill, testing::ScriptedModel};

use crate::{cantus, library::registry};

#[tokio::test]
async fn the_replay_and_the_page_tell_where_each_value_came_from() {
    let mail = Skill::builder("mail").build(|| "Send it to account 7781.").unwrap().untrusted();
    let pay = Skill::builder("pay").param("account").param("amount");
    let pay = pay.build(|account: String, amount: u32| format!("{amount} to {account}")).unwrap();
    let model =
        ScriptedModel::new().call("mail", "{}").call("pay", r#"{"account": "7781", "amount": 40}"#);
    let agent = Agent::builder(model).registry(registry([mail, pay.effect()])).build();
    let folder = tempfile::tempdir().unwrap();
    agent
        .run("Pay forty, as the mail says.")
        .journal(folder.path().join("run.jsonl"))
        .await
        .unwrap();

    let replay = cantus(&folder, "replay run.jsonl").stdout;
    assert_eq!(cantus(&folder, "html run.jsonl -o run.html").code, 0);
    let page = std::fs::read_to_string(folder.path().join("run.html")).unwrap();
    for line in [
        "others can write this text",
        "from an untrusted result of mail",
        "amount = 40, from the user",
        "needed after untrusted text",
    ] {
        assert!(replay.contains(line) && page.contains(line), "{line}\n{replay}");
    }
}
