//! From a model's text to typed arguments: cantus, bare serde_json, `jsonschema` and pydantic.

mod pydantic;
mod subjects;

use std::{
    cell::RefCell, collections::HashMap, env, hint::black_box, process::Command, time::Instant,
};

use anyhow::{Context, Result, ensure};
use cantus::{ParamPool, parse_param};
use cantus_bench::{Options, Target, median, peak_memory_mb};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use xtask::stdout_of;

use self::{
    pydantic::Pydantic,
    subjects::{Address, Subject},
};

/// Names the one case that a child process runs, to give its peak memory.
const ALONE: &str = "CANTUS_BENCH_CASE";

/// Contenders take turns, so that a noisy moment slows them alike.
const TURNS: usize = 50;

const JSON: &str = "cantus, clean JSON";
const COERCED: &str = "cantus, with coercion";
const PROTOBUF: &str = "cantus, protobuf";
const SERDE: &str = "bare serde_json";
const PYDANTIC: &str = "pydantic, clean JSON";
const PYDANTIC_COERCED: &str = "pydantic, with coercion";

/// A label, and what makes so many calls and gives the nanoseconds of one.
type Contender<'a> = (&'static str, Box<dyn Fn(usize) -> f64 + 'a>);

fn timed<'a>(label: &'static str, call: impl Fn() + 'a) -> Contender<'a> {
    let turn = move |calls| {
        let start = Instant::now();
        (0..calls).for_each(|_| call());
        start.elapsed().as_nanos() as f64 / calls as f64
    };
    (label, Box::new(turn))
}

fn main() -> Result<()> {
    let options = Options::from_args();
    let calls = options.limit.unwrap_or(100_000);
    let subjects = subjects::all();
    if let Ok(case) = env::var(ALONE) {
        let (name, label) = case.split_once(": ").context("no such case")?;
        let subject =
            subjects.iter().find(|subject| subject.name == name).context("no such case")?;
        let mut contenders = contenders(subject, label == "jsonschema");
        contenders.retain(|contender| contender.0 == label);
        race(&contenders, calls);
        println!("{}", peak_memory_mb()?);
        return Ok(());
    }
    for subject in &subjects {
        measure(subject, calls, &options)?;
    }
    pool::<u32>("a number", "20", calls, &options);
    let addresses = format!("[{}]", [r#"{"city":"Fernwick","zip":"04120"}"#; 100].join(","));
    pool::<Vec<Address>>("100 addresses", &addresses, calls / 100, &options);
    Ok(())
}

fn contenders(subject: &Subject, peers: bool) -> Vec<Contender<'_>> {
    let Subject { skill, clean, from_text, .. } = subject;
    let check = |text| move || drop(black_box(skill.check(black_box(text)).unwrap()));
    let mut contenders =
        vec![timed(JSON, check(*clean)), timed(SERDE, || from_text(black_box(clean)))];
    if let Some((coerced, message)) = subject.others {
        let decode = move || drop(black_box(skill.check_protobuf(black_box(message)).unwrap()));
        contenders.extend([timed(COERCED, check(coerced)), timed(PROTOBUF, decode)]);
    }
    contenders.extend(peers.then(|| validator(subject)).flatten());
    contenders
}

#[cfg(feature = "jsonschema")]
fn validator(subject: &Subject) -> Option<Contender<'_>> {
    let validator = jsonschema::validator_for(&subject.skill.spec().args_schema).unwrap();
    Some(timed("jsonschema", move || {
        let value = serde_json::from_str(black_box(subject.clean)).unwrap();
        assert!(validator.is_valid(&value));
        (subject.from_value)(value);
    }))
}

#[cfg(not(feature = "jsonschema"))]
fn validator(_: &Subject) -> Option<Contender<'_>> {
    None
}

/// The nanoseconds of a call, for each contender and turn.
fn race(contenders: &[Contender<'_>], calls: usize) -> Vec<Vec<f64>> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..TURNS {
        for ((_, turn), samples) in contenders.iter().zip(&mut samples) {
            samples.push(turn(calls.div_ceil(TURNS).max(1)));
        }
    }
    samples
}

fn measure(subject: &Subject, calls: usize, options: &Options) -> Result<()> {
    let Subject { name, skill, clean, others, .. } = subject;
    let python = (options.peers && others.is_some()).then(Pydantic::start).transpose()?;
    let python = python.map(RefCell::new);
    let mut contenders = contenders(subject, options.peers);
    let in_rust = contenders.len();
    if let (Some(python), Some((coerced, _))) = (&python, others) {
        for (label, text) in [(PYDANTIC, clean), (PYDANTIC_COERCED, coerced)] {
            let turn = move |calls| python.borrow_mut().time(name, text, calls).unwrap().ns;
            contenders.push((label, Box::new(turn)));
        }
    }
    let labels = contenders.iter().map(|(label, _)| *label);
    let turns: HashMap<_, _> = labels.zip(race(&contenders, calls)).collect();
    for (label, _) in &contenders {
        options.report(&format!("{name}: {label}"), median(turns[label].clone()), "ns");
    }
    let ratio = |case: &str, ours, theirs, most| {
        let ratios = turns[ours].iter().zip(&turns[theirs]).map(|(a, b)| a / b);
        options.report_against(
            &format!("{name}: {case}"),
            median(ratios),
            "x",
            Target::AtMost(most),
        );
    };
    if *name == "union" {
        ratio("clean JSON / serde_json", JSON, SERDE, 2.0);
    }
    let Some((coerced, message)) = others else { return Ok(()) };
    let arguments = skill.check(clean)?.arguments();
    for other in [skill.check(coerced)?, skill.check_protobuf(message)?] {
        ensure!(other.arguments() == arguments, "the forms of the call to {name} differ");
    }
    ratio("clean JSON / serde_json", JSON, SERDE, 1.3);
    ratio("protobuf / clean JSON", PROTOBUF, JSON, 0.7);
    for (label, _) in &contenders[..in_rust] {
        let mut alone = Command::new(env::current_exe()?);
        alone.arg(format!("--limit={calls}")).env(ALONE, format!("{name}: {label}"));
        let peak = stdout_of(&mut alone)?.trim().parse()?;
        options.report(&format!("{name}: peak memory, {label}"), peak, "MB");
    }
    if let Some(python) = &python {
        ratio("clean JSON / pydantic", JSON, PYDANTIC, 0.333);
        ratio("with coercion / pydantic", COERCED, PYDANTIC_COERCED, 0.5);
        let peer = python.borrow_mut().time(name, clean, 1)?;
        options.report(&format!("{name}: peak memory, pydantic {}", peer.version), peer.mb, "MB");
    }
    Ok(())
}

/// Parsing beside sharing, when someone holds the value and when nobody does.
fn pool<T>(what: &str, raw: &str, calls: usize, options: &Options)
where
    T: DeserializeOwned + JsonSchema + Send + Sync + 'static,
{
    let (warm, cold) = (ParamPool::new(), ParamPool::new());
    let _held = warm.parse::<T>(raw).unwrap();
    let contenders = [
        timed("parse_param", || drop(black_box(parse_param::<T>(raw).unwrap()))),
        timed("ParamPool hit", || drop(black_box(warm.parse::<T>(raw).unwrap()))),
        timed("ParamPool miss", || drop(black_box(cold.parse::<T>(raw).unwrap()))),
    ];
    for ((label, _), turns) in contenders.iter().zip(race(&contenders, calls)) {
        options.report(&format!("{what}: {label}"), median(turns), "ns");
    }
}
