mod planner;
mod scripted;

use cantus_core::{Call, CallResult, Failure, Message, Opaque, Part, Role};
use serde_json::json;

use super::{Exchange, answer::is_chinese, clauses, exchange::copies_argument, waiting_part};

#[test]
fn a_request_splits_into_the_clauses_that_stand_alone() {
    let split = |request| clauses::split(request, &["War and Peace"]);
    assert_eq!(
        split("Find War and Peace, then order it."),
        ["Find War and Peace", "then order it."]
    );
    assert_eq!(split("查天氣，然後訂票"), ["查天氣", "訂票"]);
    assert_eq!(split("Draft a reply and don't send it"), ["Draft a reply"]);
    assert!(clauses::has_condition("Buy it if it is low") && !clauses::has_condition("Buy a gift"));
    assert!(split("Find War and Peace").is_empty());
}

#[test]
fn a_copied_argument_is_the_same_text_under_another_name() {
    let first = Call::new("1", "find_home", r#"{"name": "Mina", "n": 1}"#);
    let is_copy = |arguments| copies_argument(&Call::new("2", "other", arguments), &first);
    assert!(is_copy(r#"{"city": "Mina"}"#));
    assert!(!is_copy(r#"{"name": "Mina", "city": "Oslo", "days": 1}"#));
}

#[test]
fn the_answer_prompt_omits_an_error_whose_advice_was_taken() {
    let (first, second) = (Call::new("1", "price", "{}"), Call::new("2", "find_id", "{}"));
    let failed = CallResult::failed(&first, Failure::Error, "Use find_id.");
    let found = CallResult::ok(&second, [Part::Text("7".into())]);
    let mut exchange = Exchange { calls: vec![(&first, &failed)], ..Exchange::default() };
    assert_eq!(exchange.question_with_results(""), "price() failed: Use find_id.\n\n");
    exchange.calls.push((&second, &found));
    assert_eq!(exchange.question_with_results(""), "find_id() gave 7\n\n");
}

#[test]
fn a_chinese_name_does_not_make_a_request_chinese() {
    assert!(is_chinese("找 3 本 Python 的書"));
    assert!(!is_chinese("Where do I find 三體?"));
    assert!(!is_chinese("東京の天気は？"));
}

#[test]
fn an_unanswered_question_is_merged_into_the_next() {
    let call = Call::new("1", "look_up", r#"{"id": 7}"#);
    let messages = [
        Message::user("Hi"),
        Message::new(Role::Assistant, [Part::Text("Hello".into())]),
        Message::user("Find 7"),
        Message::new(Role::Assistant, [Part::Call(call.clone())]),
        Message::new(
            Role::Skill,
            [Part::Result(CallResult::failed(&call, Failure::Error, "gone"))],
        ),
        Message::user("Why?"),
    ];
    let [first, second] = &Exchange::split(&messages)[..] else { panic!("not two exchanges") };
    assert_eq!(first.transcript(), "User: Hi\nAssistant: Hello\n");
    assert_eq!(second.question_with_results(""), "look_up(id=7) failed: gone\n\nFind 7\n\nWhy?");
}

#[test]
fn waiting_skills_are_read_from_a_stored_part_of_this_version_only() {
    let waiting = |part: Part| {
        let call = Part::Call(Call::new("1", "find", "{}"));
        let messages = [Message::user("Pay"), Message::new(Role::Assistant, [call, part])];
        Exchange::split(&messages)[0].waiting.as_ref().map(|it| it.join(" "))
    };
    let stored = |origin| Part::Opaque(Opaque::new(origin, json!({"waiting": ["pay", "mail"]})));
    assert_eq!(waiting_part(&["pay", "mail"]), stored("local.1"));
    assert_eq!(waiting(stored("local.1")).unwrap(), "pay mail");
    assert_eq!(waiting(stored("local.2")), None);
}

#[test]
fn only_an_answer_that_is_copied_from_a_passage_is_given_its_number() {
    let asked = r#"<sources>
Passages.
[3] {"document":"hotel.md"}
Yes. Breakfast ends at ten.
[4] {"document":"parking.md"}
\[9] 會員可免費停車兩小時。
</sources>

Is the pool on the roof?"#;
    for (answer, number) in [
        ("Breakfast ends at ten.\n", Some(3)),
        ("會員可免費停車兩小時。", Some(4)),
        ("Breakfast ends at ten. [3]", None),
        ("Breakfast ends at eleven.", None),
        ("Is the pool on the roof?", None),
        ("Yes.", None),
    ] {
        assert_eq!(super::answer::copied_source(asked, answer), number, "{answer}");
    }
}
