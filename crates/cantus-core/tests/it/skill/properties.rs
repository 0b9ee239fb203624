//! Rules that hold for all input, on seeded random values and on mutations of them.

use cantus_core::Skill;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{echo, from_schema, outcome, types::*};

const ROUNDS: usize = 1500;

fn text(rng: &mut Rng) -> String {
    let pieces = [
        "",
        "null",
        "007",
        "[1]",
        "{'a':1}",
        "\"",
        "\\",
        "\n",
        "\0",
        "科幻",
        "😀",
        "```",
        "long enough",
    ];
    (0..rng.usize(..4)).map(|_| rng.choice(pieces).unwrap()).collect()
}

fn tree(rng: &mut Rng, depth: usize) -> Tree {
    Tree {
        value: rng.i32(..),
        children: (0..rng.usize(..=depth)).map(|_| tree(rng, depth - 1)).collect(),
    }
}

fn plain(rng: &mut Rng) -> Plain {
    Plain {
        text: text(rng),
        count: rng.i64(..) >> rng.u32(..64),
        ratio: Some(f32::from_bits(rng.u32(..))).filter(|ratio| ratio.is_finite()).unwrap_or(0.5),
        flag: rng.bool().then(|| rng.bool()),
        speed: rng.choice([Speed::Standard, Speed::Express, Speed::None]).unwrap(),
        pair: (rng.u64(..), Meters(rng.f64() * 9000.0)),
        scores: (0..rng.usize(..3)).map(|_| (text(rng), rng.u8(..))).collect(),
        tree: tree(rng, 2),
    }
}

fn everything(rng: &mut Rng) -> Everything {
    let size = Size { width: rng.u8(..), height: rng.u8(..) };
    let figures = [Figure::Point, Figure::Circle { radius: rng.f64() }, Figure::Rect(size.clone())];
    let commands = [Command::Halt, Command::Move { by: rng.i8(..) }, Command::Say(text(rng))];
    let targets = [
        Target::Id(rng.u32(..)),
        Target::Named { name: text(rng) },
        Target::Placed { row: 1, column: 2 },
    ];
    let step = if rng.bool() { Step::Stop } else { Step::Wait(rng.u8(..)) };
    Everything {
        plain: plain(rng),
        figures: figures[rng.usize(..=3)..].to_vec(),
        command: rng.choice(commands).filter(|_| rng.bool()),
        target: rng.choice(targets).unwrap(),
        window: Window { title: "門a".into(), size, step },
        by_id: (0..rng.usize(..3)).map(|_| (rng.i32(..), [rng.u8(..), 7].into())).collect(),
    }
}

type MakeArguments = fn(&mut Rng) -> Value;

/// Each typed skill, with a maker of valid arguments for it.
fn subjects() -> [(Skill, MakeArguments); 2] {
    [
        (echo::<Plain>(), |rng| json!({ "x": plain(rng) })),
        (echo::<Everything>(), |rng| json!({ "x": everything(rng) })),
    ]
}

/// Changes one value somewhere in `value`, as a careless model might.
fn spoil(value: &mut Value, rng: &mut Rng) {
    let descend = rng.usize(..8) > 0;
    match value {
        Value::Object(members) if !members.is_empty() && descend => {
            let key = members.keys().nth(rng.usize(..members.len())).unwrap().clone();
            match rng.usize(..20) {
                0 => drop(members.remove(&key)),
                1 => drop(members.insert(text(rng), json!(1))),
                _ => spoil(&mut members[&key], rng),
            }
        }
        Value::Array(items) if !items.is_empty() && descend => {
            let index = rng.usize(..items.len());
            spoil(&mut items[index], rng);
        }
        _ => {
            let others = [
                json!(null),
                json!(-1),
                json!(256),
                json!(2.5),
                json!(1e19),
                json!(true),
                json!(text(rng)),
            ];
            *value = match rng.usize(..5) {
                0 | 1 => value.to_string().into(),
                2 => value.get(0).cloned().unwrap_or_else(|| json!([value])),
                _ => rng.choice(others).unwrap(),
            };
        }
    }
}

/// Changes the text itself.
fn garble(raw: &str, rng: &mut Rng) -> String {
    let at = raw.floor_char_boundary(rng.usize(..raw.len()));
    let end = raw.ceil_char_boundary(at + rng.usize(..3));
    let pieces = [
        "", " ", ",", "\"", "'", "\\", "\\u", "[", "]", "{", "}", ":", "-", ".", "e", "0", "\n",
        "科",
    ];
    [&raw[..at], rng.choice(pieces).unwrap(), &raw[end..]].concat()
}

fn careless(valid: fn(&mut Rng) -> Value, rng: &mut Rng) -> String {
    let mut value = valid(rng);
    if rng.usize(..3) == 0 {
        return garble(&value.to_string(), rng);
    }
    spoil(&mut value, rng);
    value.to_string()
}

#[test]
fn any_valid_value_comes_through_unchanged() {
    let mut rng = Rng::with_seed(1);
    for (typed, valid) in subjects() {
        let loose = from_schema(typed.spec().args_schema.clone()).unwrap();
        for _ in 0..ROUNDS / 5 {
            let value = valid(&mut rng);
            let raw = if rng.bool() { format!("{value}") } else { format!("{value:#}") };
            for skill in [typed.clone(), typed.clone().strict(), loose.clone()] {
                assert_eq!(skill.check(&raw).unwrap().coercions(), []);
                assert_eq!(outcome(skill.check(&raw)).as_ref(), Ok(&value));
            }
        }
    }
}

/// `outcome` fails the test on any error but a refusal, so this also shows that no text panics.
#[test]
fn what_a_skill_receives_satisfies_its_schema() {
    let mut rng = Rng::with_seed(2);
    for (typed, valid) in subjects() {
        let judge = jsonschema::draft202012::new(&typed.spec().args_schema).unwrap();
        let loose = from_schema(typed.spec().args_schema.clone()).unwrap();
        let mut coerced = 0;
        for _ in 0..ROUNDS {
            let raw = careless(valid, &mut rng);
            for skill in [&typed, &loose] {
                let Ok(received) = outcome(skill.check(&raw)) else { continue };
                let checked = skill.check(&raw).unwrap();
                assert!(judge.is_valid(&received), "{raw}\n{received}");
                assert!(judge.is_valid(&checked.arguments()), "{raw}");
                coerced += usize::from(!checked.coercions().is_empty());
            }
        }
        assert!(coerced > ROUNDS / 5, "only {coerced} calls were coerced");
    }
}

/// The quick path gives up at a code fence, so a fenced copy shows what the walk makes of a text.
#[test]
fn the_quick_path_and_the_walk_agree() {
    let mut rng = Rng::with_seed(3);
    let (skill, valid) = &subjects()[0];
    for _ in 0..ROUNDS * 2 {
        let raw = careless(*valid, &mut rng);
        let fenced = format!("```json\n{raw}\n```");
        assert_eq!(outcome(skill.check(&raw)), outcome(skill.check(&fenced)), "{raw}");
    }
}
