use cantus_core::{Access, Call, CallResult, Failure, Message, Part, Role, Spec};
use serde_json::json;

use super::{
    Exchange, clauses,
    evidence::{Evidence, is_chinese},
    exchange::copies_argument,
    safe_guess::is_safe_guess,
};

#[test]
fn a_request_splits_into_the_clauses_that_stand_alone() {
    let split = |request| clauses::split(request, &["War and Peace"]);
    assert_eq!(
        split("Find War and Peace, then order it."),
        ["Find War and Peace", "then order it."]
    );
    assert_eq!(split("查天氣，然後訂票"), ["查天氣", "訂票"]);
    assert_eq!(split("Draft a reply and don't send it"), ["Draft a reply"]);
    assert!(split("Check the price and buy it if it is low").is_empty());
    assert!(split("Find War and Peace").is_empty());
}

#[test]
fn a_value_is_found_however_the_text_spells_it() {
    let evidence = Evidence::new("Lend two friends $1,500 at 5% in English, 去台北三天");
    let shown = json!([2, 3, 1500, 0.05, "en", "Friend", "台北", ["x", "lend"], {"sum": 1500}]);
    for value in shown.as_array().unwrap() {
        assert!(evidence.mentions_any(value), "{value}");
    }
    for value in json!([7, 150, "de", "the", "高雄", "", true, null, []]).as_array().unwrap() {
        assert!(!evidence.mentions_any(value), "{value}");
    }
}

#[test]
fn a_number_may_be_said_in_words() {
    for (text, number) in
        [("next month", 1.0), ("a dozen eggs", 12.0), ("半小時", 0.5), ("Forty", 40.0)]
    {
        let evidence = Evidence::new(text);
        assert!(
            evidence.mentions_any(&json!(number)) && !evidence.mentions_any(&json!(8)),
            "{text}"
        );
    }
}

#[test]
fn a_value_is_spelled_out_only_if_all_of_it_is_there() {
    let evidence = Evidence::new("Anything on sailing, 2 or 3 titles?");
    assert!(evidence.mentions_all(&json!({"topic": "Sailing", "counts": [2, 3], "new": true})));
    for value in [json!("Sailing for Beginners"), json!([2, 4]), json!("")] {
        assert!(!evidence.mentions_all(&value), "{value}");
    }
}

#[test]
fn a_skill_that_may_act_is_a_safe_guess_only_if_the_request_names_it() {
    let is_safe = |name: &str, access, request| {
        let mut spec = Spec::new(name, "", json!({}));
        spec.access = access;
        is_safe_guess(&spec, &Evidence::new(request))
    };
    assert!(is_safe("weather", Access::ReadOnly, "Rain?"));
    assert!(!is_safe("checkout_cart", Access::Undeclared, "What is in my cart?"));
    assert!(is_safe("cancel_flight", Access::Effect, "Please cancel BR12"));
    assert!(!is_safe("cancel_flight", Access::Effect, "When does BR12 leave?"));
    assert!(!is_safe("cancel_flight", Access::Effect, "When does my flight leave?"));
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
    assert_eq!(exchange.question_with_results(), "price() failed: Use find_id.\n\n");
    exchange.calls.push((&second, &found));
    assert_eq!(exchange.question_with_results(), "find_id() gave 7\n\n");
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
    assert_eq!(second.question_with_results(), "look_up(id=7) failed: gone\n\nFind 7\n\nWhy?");
}
