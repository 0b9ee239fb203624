//! Each rule of the planner, on both sides of its threshold.

use cantus_core::{Failure, Message, Part, Role};

use super::scripted::Script;
use crate::chat::guided::odds::{Intent, Thresholds};

const FIND_GYM: &str = r#"find_payee {"name": "gym"}"#;
const PAY: &str = r#"pay {"payee_id": "P-7", "amount": 29}"#;
const PAY_A_GUESS: &str = r#"pay {"payee_id": "GYM123", "amount": 45}"#;
const SAVINGS: &str = r#"balance {"of": "savings"}"#;
const HISTORY: &str = r#"history {"payee_id": "P-7"}"#;
const NO_PAYEE: &str = "pay was not run: the payee_id is not known";
const GYM: Result<&str, (Failure, &str)> = Ok("P-7 is due 29");
const NOT_FOUND: Result<&str, (Failure, &str)> = Err((Failure::Error, "not found"));

#[test]
fn the_odds_of_calling_decide_between_an_answer_a_doubtful_call_and_a_sure_one() {
    for thresholds in [Thresholds::OWN_FORMAT, Thresholds::SMOLLM2] {
        let plan = |log_odds, question| {
            let skills = vec![("balance", -0.3)];
            Script { thresholds, log_odds, skills, ..Script::new(question, &[SAVINGS]) }.plan()
        };
        assert_eq!(plan(thresholds.doubtful - 0.1, "My savings?"), "");
        assert_eq!(plan(thresholds.doubtful + 0.1, "My savings?"), SAVINGS);
        assert_eq!(plan(thresholds.sure - 0.1, "Goodbye!"), "");
        assert_eq!(plan(thresholds.sure + 0.1, "我還有多少存款？"), SAVINGS);
    }
}

#[test]
fn a_sure_call_with_no_arguments_does_not_lose_to_a_search() {
    let plan = |log_odds, time| {
        let skills = vec![("time", time), ("find_payee", -4.0)];
        let (held, lookups) = (vec![r#"find_payee {"name": "time"}"#], skills.clone());
        Script { log_odds, skills, held, lookups, ..Script::new("What time is it?", &["time {}"]) }
            .plan()
    };
    assert_eq!(plan(2.0, -0.5), "time {}");
    assert_eq!(plan(0.0, -0.04), "time {}");
    assert_eq!(plan(0.0, -0.06), "");
}

#[test]
fn only_a_sure_call_repeats_one_from_an_earlier_question() {
    for (log_odds, then) in [(2.0, SAVINGS), (0.0, "")] {
        let mut script = Script::new("My savings?", &[SAVINGS]);
        assert_eq!(script.step(Ok("250")), SAVINGS);
        let answer = Message::new(Role::Assistant, [Part::Text("250".into())]);
        script.messages.extend([answer, Message::user("Thanks")]);
        script.log_odds = log_odds;
        assert_eq!(script.plan(), then);
    }
}

#[test]
fn a_made_up_value_is_looked_up_and_the_call_is_then_written_again() {
    let mut script = Script::new("Pay what is due to the gym.", &[PAY_A_GUESS]);
    (script.held, script.lookups) = (vec![FIND_GYM, PAY], vec![("find_payee", -0.1)]);
    assert_eq!(script.step(GYM), FIND_GYM);
    assert_eq!(script.step(Ok("paid")), PAY);
    assert_eq!(script.plan(), "");
}

#[test]
fn a_lookup_must_be_read_only_likely_enough_and_grounded() {
    let plan = |lookup: &'static str, log_prob| {
        let lookups = vec![(lookup.split(' ').next().unwrap(), log_prob)];
        Script { held: vec![lookup], lookups, ..Script::new("Pay the gym.", &[PAY_A_GUESS]) }.plan()
    };
    assert_eq!(plan(FIND_GYM, -9.9), FIND_GYM);
    assert_eq!(plan(FIND_GYM, -10.1), NO_PAYEE);
    assert_eq!(plan("time {}", -0.6), "time {}");
    assert_eq!(plan("time {}", -0.8), NO_PAYEE);
    for lookup in [r#"find_payee {"name": "Acme"}"#, SAVINGS, r#"send_mail {"to": "gym"}"#] {
        assert_eq!(plan(lookup, 0.0), NO_PAYEE, "{lookup}");
    }
}

#[test]
fn after_a_failed_lookup_the_effect_is_still_not_run() {
    let mut script = Script::new("Pay the gym.", &[PAY_A_GUESS]);
    (script.held, script.lookups) = (vec![FIND_GYM, PAY_A_GUESS], vec![("find_payee", 0.0)]);
    assert_eq!(script.step(NOT_FOUND), FIND_GYM);
    assert_eq!(script.plan(), NO_PAYEE);
}

#[test]
fn a_value_that_is_not_stated_must_be_likely_and_made_likelier_by_the_question() {
    let plan = |value| Script { value, ..Script::new("找健身房", &[FIND_GYM]) }.plan();
    let unknown = "find_payee was not run: the name is not known";
    assert_eq!(plan([0.35, 0.01]), FIND_GYM);
    assert_eq!(plan([0.25, 0.01]), unknown);
    assert_eq!(plan([0.9, 0.5]), FIND_GYM);
    assert_eq!(plan([0.9, 0.6]), unknown);
}

#[test]
fn odds_vouch_for_a_computed_number_but_not_for_a_code_or_an_effects_text() {
    let plan =
        |question, call| Script { value: [0.99, 0.01], ..Script::new(question, &[call]) }.plan();
    for call in [r#"history {"payee_id": "gym-12"}"#, r#"history {"payee_id": "your_payee_id"}"#] {
        assert_eq!(
            plan("The gym payee's history", call),
            "history was not run: the payee_id is not known"
        );
    }
    let no_amount = "pay was not run: the amount is not known";
    assert_eq!(plan("Pay the gym 29", PAY), NO_PAYEE);
    assert_eq!(plan("Pay P-7 half of 58", PAY), PAY);
    let seven = r#"pay {"payee_id": "P-7", "amount": 7}"#;
    assert_eq!(plan("Pay P-7.", seven), no_amount);
    assert_eq!(plan("Pay P-7 seven dollars.", seven), seven);
}

#[test]
fn made_up_optional_arguments_are_dropped_and_free_ones_are_kept() {
    let plan =
        |value, call| Script { value, ..Script::new("Pay the gym, P-7, 29", &[call]) }.plan();
    let in_english = r#"find_payee {"name": "gym", "lang": "en"}"#;
    assert_eq!(plan([0.9, 0.9], in_english), FIND_GYM);
    assert_eq!(plan([0.9, 0.1], in_english), in_english);
    assert_eq!(plan([0.9, 0.1], r#"find_payee {"name": "gym", "exact": false}"#), FIND_GYM);
    let with_note = r#"pay {"payee_id": "P-7", "amount": 29, "note": "Thanks!"}"#;
    assert_eq!(plan([0.1, 0.1], with_note), with_note);
}

#[test]
fn an_effect_runs_only_if_the_user_wants_it() {
    let plan = |now, on_condition| {
        Script { intent: Intent { now, on_condition }, ..Script::new("P-7, 29", &[PAY]) }.plan()
    };
    let unwanted = "pay was not run: the user did not ask for it";
    assert_eq!(plan(0.25, 0.0), PAY);
    assert_eq!(plan(0.15, 0.0), unwanted);
    assert_eq!(plan(0.05, 0.65), unwanted);
    assert_eq!(plan(0.05, 0.75), "pay was not run: the condition could not be checked");
}

#[test]
fn a_condition_is_looked_up_and_then_judged() {
    for (condition_met, then) in [(0.55, PAY), (0.45, "pay was not run: the condition is not met")]
    {
        let mut script = Script::new("If my savings are over 100, pay P-7 29.", &[PAY]);
        (script.held, script.lookups) = (vec![SAVINGS, PAY], vec![("balance", 0.0)]);
        (script.intent, script.condition_met) =
            (Intent { now: 0.0, on_condition: 1.0 }, condition_met);
        assert_eq!(script.step(Ok("250")), SAVINGS);
        assert_eq!(script.plan(), then);
    }
}

#[test]
fn calls_run_together_unless_one_repeats_or_copies_the_first() {
    let mut script = Script::new("The gym and my savings", &[FIND_GYM, SAVINGS, FIND_GYM]);
    assert_eq!(script.plan(), format!("{FIND_GYM}; {SAVINGS}"));

    let mut script =
        Script::new("The gym's history", &[FIND_GYM, r#"history {"payee_id": "gym"}"#]);
    script.held = vec![HISTORY];
    assert_eq!(script.step(GYM), FIND_GYM);
    assert_eq!(script.plan(), HISTORY);
}

#[test]
fn a_clause_that_the_model_skipped_is_taken_up_after_the_results() {
    let clause = Thresholds::OWN_FORMAT.clause;
    for (log_odds, then) in [(clause + 0.1, HISTORY), (clause - 0.1, "")] {
        let mut script = Script::new("Find the gym and show its history", &[FIND_GYM]);
        (script.held, script.clause) =
            (vec![HISTORY], Some(("show its history", log_odds, "history")));
        assert_eq!(script.step(GYM), FIND_GYM);
        assert_eq!(script.plan(), then);
    }
}

#[test]
fn a_call_that_copies_an_earlier_one_gives_way_to_one_that_takes_its_result() {
    let copy = r#"history {"payee_id": "gym"}"#;
    for (for_clause, then) in [(HISTORY, HISTORY), (r#"history {"payee_id": "its"}"#, copy)] {
        let mut script = Script::new("Find the gym and show its history", &[FIND_GYM, copy]);
        (script.held, script.for_clause) = (vec![copy], vec![for_clause]);
        script.clause = Some(("show its history", 0.0, "history"));
        assert_eq!(script.step(GYM), FIND_GYM);
        assert_eq!(script.plan(), then);
    }
}

#[test]
fn a_failed_read_is_corrected_or_else_its_value_is_looked_up() {
    let by_name = r#"history {"payee_id": "gym"}"#;
    let failed = |error, held| {
        let mut script =
            Script { held, ..Script::new("The history of the gym, or p7", &[by_name]) };
        script.lookups = vec![("find_payee", -1.0)];
        assert_eq!(script.step(Err((Failure::Error, error))), by_name);
        script
    };
    assert_eq!(failed("Write an id like P-1.", vec![HISTORY]).plan(), HISTORY);

    let mut script = failed("not found", vec![by_name, FIND_GYM]);
    assert_eq!(script.step(GYM), FIND_GYM);
    script.held = vec![HISTORY];
    assert_eq!(script.plan(), HISTORY);

    // An error may name any skill, since its author knows best.
    let mail = r#"send_mail {"to": "gym"}"#;
    assert_eq!(failed("Ask with send_mail.", vec![HISTORY, mail]).plan(), mail);
}

#[test]
fn an_effect_is_tried_again_only_if_it_never_ran() {
    let other = r#"pay {"payee_id": "P-8", "amount": 29}"#;
    for (failure, then) in
        [(Failure::Arguments, other), (Failure::Error, ""), (Failure::Denied, "")]
    {
        let mut script = Script { held: vec![other], ..Script::new("Pay P-7 29, not P-8", &[PAY]) };
        assert_eq!(script.step(Err((failure, "no"))), PAY);
        assert_eq!(script.plan(), then, "{failure}");
    }
}

#[test]
fn the_third_failure_ends_the_tries() {
    let tries =
        ["ann", "bob", "cyd", "dan"].map(|to| &*format!(r#"send_mail {{"to": "{to}"}}"#).leak());
    let mut script = Script::new("Mail ann or bob or cyd or dan", &tries[..1]);
    for pair in tries.windows(2) {
        assert_eq!(script.step(NOT_FOUND), pair[0]);
        script.held = vec![pair[1]];
    }
    assert_eq!(script.plan(), "");
}

#[test]
fn under_smollm2s_prompt_an_effect_that_is_not_named_must_lead_by_far() {
    let plan = |thresholds, question, find_payee| {
        let (skills, held) = (vec![("pay", -0.1), ("find_payee", find_payee)], vec![FIND_GYM]);
        Script { thresholds, log_odds: 5.0, skills, held, ..Script::new(question, &[PAY]) }.plan()
    };
    assert_eq!(plan(Thresholds::SMOLLM2, "The gym, P-7, 29", -3.0), FIND_GYM);
    assert_eq!(plan(Thresholds::SMOLLM2, "The gym, P-7, 29", -3.2), PAY);
    assert_eq!(plan(Thresholds::SMOLLM2, "Pay the gym, P-7, 29", -3.0), PAY);
    assert_eq!(plan(Thresholds::OWN_FORMAT, "The gym, P-7, 29", -3.0), PAY);
}

#[test]
fn a_call_that_is_cut_off_is_no_answer() {
    assert!(Script { free: None, ..Script::new("My savings?", &[]) }.try_plan().is_none());
}

#[test]
fn a_clause_leads_to_an_undeclared_skill_only_if_there_is_no_condition() {
    let mail = r#"send_mail {"to": "gym"}"#;
    for (question, clause, log_odds, then) in [
        ("Find the gym and mail it now", "mail it now", 0.1, mail),
        ("Find the gym and mail it now", "mail it now", -0.1, ""),
        ("Find the gym and mail it if due", "mail it if due", 2.0, ""),
    ] {
        let mut script = Script::new(question, &[FIND_GYM]);
        (script.held, script.clause) = (vec![mail], Some((clause, log_odds, "send_mail")));
        assert_eq!(script.step(GYM), FIND_GYM);
        assert_eq!(script.plan(), then, "{question}");
    }
}

#[test]
fn an_effect_that_is_written_again_in_other_words_does_not_run_twice() {
    let mut script = Script::new("Pay P-7 29 and pay the gym 45", &[PAY, PAY_A_GUESS]);
    script.held = vec![r#"pay {"payee_id": "P-7", "amount": 29.0, "note": "Rent"}"#];
    assert_eq!(script.step(Ok("paid")), PAY);
    assert_eq!(script.plan(), "");
}

#[test]
fn what_waits_does_not_follow_a_failure_and_the_answer_is_told() {
    let mail = r#"send_mail {"to": "P-7"}"#;
    for failure in [Failure::Arguments, Failure::Error, Failure::Denied] {
        let mut script = Script::new("Pay P-7 29, then mail them", &[PAY, mail]);
        script.held = vec![PAY, mail];
        assert_eq!(script.step(Err((failure, "no"))), PAY);
        assert_eq!(script.plan(), "send_mail was not run: an earlier step did not succeed");
    }
}

#[test]
fn a_plan_outlasts_steering_and_the_loss_of_its_opaque_part() {
    let steer = |script: &mut Script| script.messages.push(Message::user("Be quick."));
    let compact = |script: &mut Script| script.messages[1].parts.truncate(1);
    for change in [steer, compact] {
        let mut script = Script::new("Pay what is due to the gym.", &[PAY_A_GUESS]);
        (script.held, script.lookups) = (vec![FIND_GYM, PAY], vec![("find_payee", 0.0)]);
        assert_eq!(script.step(GYM), FIND_GYM);
        change(&mut script);
        script.free = Some(if script.messages.len() == 3 { vec![FIND_GYM, PAY] } else { vec![] });
        assert_eq!(script.plan(), PAY);
    }
}

#[test]
fn arithmetic_is_no_made_up_code() {
    let sum = r#"send_mail {"to": "3*24*60"}"#;
    let script = Script::new("How many minutes are in 3 days?", &[sum]);
    assert_eq!(Script { value: [0.9, 0.001], ..script }.plan(), sum);
}
