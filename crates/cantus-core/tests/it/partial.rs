//! JSON that is read as it grows.

use cantus_core::PartialJson;
use fastrand::Rng;
use serde_json::{Value, json};

fn read(text: &str) -> Value {
    let mut partial = PartialJson::new();
    partial.push(text);
    partial.value().clone()
}

/// A document as text, so that it has the escapes and spacing that serde_json never writes.
fn document(rng: &mut Rng, depth: usize) -> String {
    let string = |rng: &mut Rng| -> String {
        let pieces =
            ["a", "科", "😀", r#"\""#, r"\\", r"\n", r"\/", r"\u00e9", r"\uD83e\udd80", "`}]", " "];
        (0..rng.usize(..5)).map(|_| rng.choice(pieces).unwrap()).collect()
    };
    let scalars = ["true", "false", "null", "0", "-12", "3.25", "1E+3", "18446744073709551615"];
    let (count, space) = (rng.usize(..4), rng.choice(["", " ", "\r\n\t"]).unwrap());
    let value = match rng.usize(..if depth == 0 { 2 } else { 5 }) {
        0 => rng.choice(scalars).unwrap().to_owned(),
        1 => format!("\"{}\"", string(rng)),
        2 => {
            let items = Vec::from_iter((0..count).map(|_| document(rng, depth - 1)));
            format!("[{}{space}]", items.join(","))
        }
        _ => {
            let field = |n| format!("\"{}{n}\"{space}:{}", string(rng), document(rng, depth - 1));
            format!("{{{space}{}}}", Vec::from_iter((0..count).map(field)).join(","))
        }
    };
    format!("{space}{value}{space}")
}

fn is_prefix(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::String(part), Value::String(whole)) => whole.starts_with(part),
        (Value::Array(part), Value::Array(whole)) => {
            part.split_last().is_none_or(|(last, rest)| {
                whole.starts_with(rest)
                    && whole.get(rest.len()).is_some_and(|it| is_prefix(last, it))
            })
        }
        (Value::Object(part), Value::Object(whole)) => {
            part.iter().all(|(key, value)| whole.get(key).is_some_and(|it| is_prefix(value, it)))
        }
        _ => part == whole,
    }
}

#[test]
fn any_split_of_any_document_grows_into_its_value() {
    let mut rng = Rng::with_seed(15);
    for _ in 0..2000 {
        let text = document(&mut rng, 4) + "\n";
        let whole: Value = serde_json::from_str(&text).unwrap();
        let (mut partial, mut before) = (PartialJson::new(), Value::Null);
        let (characters, most) = (Vec::from_iter(text.chars()), rng.usize(1..9));
        for piece in characters.chunks(most) {
            partial.push(&String::from_iter(piece));
            let now = partial.value();
            assert!(before.is_null() || is_prefix(&before, now), "{before} became {now}");
            assert!(now.is_null() || is_prefix(now, &whole), "{now} from {text}");
            before = now.clone();
        }
        assert_eq!(before, whole, "{text}");
    }
}

#[test]
fn damaged_text_gives_one_value_however_it_is_split() {
    let mut rng = Rng::with_seed(16);
    for _ in 0..2000 {
        let mut characters = Vec::from_iter(document(&mut rng, 3).chars());
        let at = rng.usize(..characters.len());
        characters[at] = rng.choice(Vec::from_iter("\"\\{}[],:u`-e0\0科".chars())).unwrap();
        let mut partial = PartialJson::new();
        characters.iter().for_each(|it| partial.push(&it.to_string()));
        assert_eq!(*partial.value(), read(&String::from_iter(characters)));
    }
}

#[test]
fn each_text_shows_what_is_known_of_it() {
    for (text, known) in [
        ("", json!(null)),
        ("12", json!(null)),
        ("[1, 2", json!([1])),
        ("[true, fal", json!([true])),
        (r#"{"a": 1, "b"#, json!({ "a": 1 })),
        (r#"{"a": {"b": "#, json!({ "a": {} })),
        (r#"["a\u00"#, json!(["a"])),
        (r#"["a\ud83e\udd8"#, json!(["a"])),
        (r#"{"a": 1, "a": "b"#, json!({ "a": "b" })),
        (" \n```json\n[1]\n```", json!([1])),
        ("```json {\"a\": []", json!({ "a": [] })),
        ("```\ntrue", json!(true)),
        ("[1] [2]", json!([1])),
        ("Here it is: [1]", json!(null)),
        ("[1, 2x, 3]", json!([1])),
        ("[1, 02, 3]", json!([1])),
        ("[[1}, 2]", json!([[1]])),
        (r#"["a\udd80b", 2]"#, json!(["a"])),
        ("[\"a\nb\", 2]", json!(["a"])),
    ] {
        assert_eq!(read(text), known, "{text}");
    }
}

#[test]
fn nesting_stops_at_a_hundred_levels() {
    let deepest = "[".repeat(100) + &"]".repeat(100);
    assert_eq!(read(&"[".repeat(100_000)).to_string(), deepest);
}
