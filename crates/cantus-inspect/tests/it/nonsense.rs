//! What holds for any events at all.

use cantus_inspect::{Inspector, printable};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::script::{Script, setup, usage};

const CONTROLS: &str = "\0\x07\x08\r\x1b\x7f\u{85}\u{9b}\u{61c}\u{200f}\u{2028}\u{202e}\u{2066}";

fn text(rng: &mut Rng) -> String {
    let characters = Vec::from_iter(CONTROLS.chars().chain("\n\t\\\"</script>書🙂 a".chars()));
    (0..rng.usize(..12)).map(|_| characters[rng.usize(..characters.len())]).collect()
}

fn any_event(script: Script, rng: &mut Rng) -> Script {
    let run = rng
        .choice([
            "r", "r", "r", "r/a", "r/b", "r/a/a", "r/a/b", "r/a/a/b", "r//", "r書", "", "\x1b/a",
        ])
        .unwrap();
    let time = rng.choice([0, 1, 5_000, u64::MAX]).unwrap();
    let (script, id) =
        (script.by(run).at(|_| time), rng.choice(["a", "b", "", "a/a", "\x1b"]).unwrap());
    let (name, text) = (text(rng), text(rng));
    let script = match rng.choice(["r", "r/a", "", "\x1b"]).filter(|_| rng.bool()) {
        Some(parent) => script.within(parent),
        None => script,
    };
    let decision = rng.choice([
        json!("allow"),
        json!({"change": text}),
        json!({"deny": text}),
        json!({"stop": text}),
    ]);
    match rng.u8(..29) {
        0 => script.started(&text),
        1 => script.resumed(),
        2 => script.asked(rng.u32(..)),
        3 => script.replied(json!([{"text": text}]), usage(u64::MAX, u64::MAX)),
        4 => script.calls(1, &[(id, &name, &text), ("a", &text, &name)]),
        5 => script.checked(id, rng.bool()),
        6 => script.decided(id, json!({"change": {name: text}})),
        7 => script.call("started", id),
        8 => script.call("paused", id),
        9 => script.gives(id, &name, &text, rng.bool().then_some("panic")),
        10 => script.ended("paused"),
        11 => script.ended(json!({"failed": text})),
        12 => script
            .event(json!({"recalled": {"memories": [{"id": name, "text": text, "score": 1}]}})),
        13 => script.event(json!({"compacted": {"dropped": usize::MAX, "summary": text}})),
        14 => script.event(json!({"overflowed": {"message": text}})),
        15 => script.event(
            json!({"resumed": {"model": text, "limits": cantus_core::event::Limits::default()}}),
        ),
        16 => script.steered(&text),
        17 => script.event(
            json!({"input_checked": {"decision": decision, "is_steering": text.len() % 2 == 0}}),
        ),
        18 => script.event(json!({"answer_guarded": {"decision": decision}})),
        19 => script.event(
            json!({"turn_planned": {"settings": {"skills": [name], "model": name, "note": text}}}),
        ),
        20 => script.event(json!({"handed_off": setup(&name, &text)})),
        21 => script
            .event(json!({"call_deferred": {"id": id, "arguments": {}, "details": {name: text}}})),
        22 => script.event(json!({"call_answered": {"id": id, "parts": [{"text": text}]}})),
        23 => script.event(json!({"cut_short": {"text": text}})),
        24 => script.event(json!({"delta": {"progress": {"id": id, "message": text}}})),
        25 => script.event(
            json!({"delta": {"arguments": {"index": 0, "name": name, "offset": 0, "text": text}}}),
        ),
        26 => script.event(json!({"call_ended": {
            "result": {"id": id, "name": name, "parts": []}, "cut_from": usize::MAX, "kept": text,
        }})),
        27 => script.ended("answered"),
        _ => script.event(
            json!({"answer_checked": {"coercions": [{"path": name, "from": text, "to": text}]}}),
        ),
    }
}

fn any_script(rng: &mut Rng) -> Script {
    let start = if rng.bool() { Script::new() } else { Script::default() };
    (0..rng.usize(..40)).fold(start, |script, _| any_event(script, rng))
}

#[test]
fn no_events_panic_or_drive_the_terminal_or_the_page() {
    for seed in 0..1_000 {
        let rng = &mut Rng::with_seed(seed);
        let (script, other) = (any_script(rng), any_script(rng));
        let (inspector, summary) = (Inspector::new(&script.events), script.summary());
        let embedded = &script.page_data();
        let run: Value = serde_json::from_str(embedded).unwrap();

        for text in [
            &script.replay(),
            &summary.to_string(),
            &inspector.diff(&other.events).to_string(),
            embedded,
        ] {
            assert!(
                !text.contains(|character| CONTROLS.contains(character)),
                "seed {seed}: {text:?}"
            );
        }
        assert!(inspector.diff(&script.events).is_empty(), "seed {seed}");
        let rows = run["summary"]["skills"].as_object().unwrap().values();
        assert_eq!(
            rows.map(|row| row["calls"].as_u64().unwrap()).sum::<u64>(),
            summary.calls(),
            "seed {seed}"
        );
        let calls = run["items"].as_array().unwrap().iter().filter(|item| item["kind"] == "call");
        assert_eq!(calls.count() as u64, summary.calls(), "seed {seed}");
    }
}

#[test]
fn printable_json_keeps_its_meaning() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..1_000 {
        let value = json!({text(rng): text(rng)});
        assert_eq!(serde_json::from_str::<Value>(&printable(&value.to_string())).unwrap(), value);
    }
}
