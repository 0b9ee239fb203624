//! From a model's text to typed arguments: cantus, bare serde_json, `jsonschema` and pydantic.

mod subjects;

use std::{env, hint::black_box, process::Command, time::Instant};

use anyhow::{Context, Result, ensure};
use cantus::{ParamPool, parse_param};
use cantus_bench::{Options, Target, median, peak_memory_mb, stdout_of};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};

use self::subjects::{Address, Subject};

/// Names the one case that a child process runs, to give its peak memory.
const ALONE: &str = "CANTUS_BENCH_CASE";

/// Contenders take turns, so that a noisy moment slows them alike.
const TURNS: usize = 50;

const JSON: &str = "cantus, clean JSON";
const COERCED: &str = "cantus, with coercion";
const PROTOBUF: &str = "cantus, protobuf";
const SERDE: &str = "bare serde_json";

type Contender<'a> = (&'static str, Box<dyn Fn() + 'a>);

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
    let mut contenders: Vec<Contender<'_>> =
        vec![(JSON, Box::new(check(clean))), (SERDE, Box::new(|| from_text(black_box(clean))))];
    if let Some((coerced, message)) = subject.others {
        let decode = move || drop(black_box(skill.check_protobuf(black_box(message)).unwrap()));
        contenders
            .extend([(COERCED, Box::new(check(coerced)) as _), (PROTOBUF, Box::new(decode) as _)]);
    }
    contenders.extend(peers.then(|| validator(subject)).flatten());
    contenders
}

#[cfg(feature = "jsonschema")]
fn validator(subject: &Subject) -> Option<Contender<'_>> {
    let validator = jsonschema::validator_for(&subject.skill.spec().args_schema).unwrap();
    let validate = move || {
        let value = serde_json::from_str(black_box(subject.clean)).unwrap();
        assert!(validator.is_valid(&value));
        (subject.from_value)(value);
    };
    Some(("jsonschema", Box::new(validate)))
}

#[cfg(not(feature = "jsonschema"))]
fn validator(_: &Subject) -> Option<Contender<'_>> {
    None
}

/// The nanoseconds that each contender takes for a call.
fn race(contenders: &[Contender<'_>], calls: usize) -> Vec<f64> {
    let calls = calls.div_ceil(TURNS);
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..TURNS {
        for ((_, call), samples) in contenders.iter().zip(&mut samples) {
            let start = Instant::now();
            (0..calls).for_each(|_| call());
            samples.push(start.elapsed().as_nanos() as f64 / calls as f64);
        }
    }
    samples.into_iter().map(median).collect()
}

fn measure(subject: &Subject, calls: usize, options: &Options) -> Result<()> {
    let Subject { name, skill, clean, others, .. } = subject;
    let contenders = contenders(subject, options.peers);
    let times = race(&contenders, calls);
    let time =
        |label: &str| contenders.iter().position(|c| c.0 == label).map_or(f64::NAN, |i| times[i]);
    for (label, _) in &contenders {
        options.report(&format!("{name}: {label}"), time(label), "ns");
    }
    let ratio = |case: &str, value, most| {
        options.report_against(&format!("{name}: {case}"), value, "x", Target::AtMost(most));
    };
    let Some((coerced, message)) = others else { return Ok(()) };
    let arguments = skill.check(clean)?.arguments();
    for other in [skill.check(coerced)?, skill.check_protobuf(message)?] {
        ensure!(other.arguments() == arguments, "the forms of the call to {name} differ");
    }
    ratio("clean JSON / serde_json", time(JSON) / time(SERDE), 1.3);
    ratio("protobuf / clean JSON", time(PROTOBUF) / time(JSON), 0.7);
    for (label, _) in &contenders {
        let mut alone = Command::new(env::current_exe()?);
        alone.arg(format!("--limit={calls}")).env(ALONE, format!("{name}: {label}"));
        let peak = stdout_of(&mut alone)?.trim().parse()?;
        options.report(&format!("{name}: peak memory, {label}"), peak, "MB");
    }
    if !options.peers {
        return Ok(());
    }

    let (peer, peer_coerced) = (pydantic(name, clean, calls)?, pydantic(name, coerced, calls)?);
    options.report(&format!("{name}: pydantic {}, clean JSON", peer.version), peer.ns, "ns");
    options.report(&format!("{name}: pydantic, with coercion"), peer_coerced.ns, "ns");
    ratio("clean JSON / pydantic", time(JSON) / peer.ns, 0.333);
    ratio("with coercion / pydantic", time(COERCED) / peer_coerced.ns, 1.0);
    options.report(&format!("{name}: peak memory, pydantic"), peer.mb, "MB");
    Ok(())
}

#[derive(Deserialize)]
struct Peer {
    version: String,
    ns: f64,
    mb: f64,
}

fn pydantic(name: &str, text: &str, calls: usize) -> Result<Peer> {
    let mut python =
        Command::new(xtask::pip_install("pydantic", &["pydantic>=2,<3"])?.join("python"));
    python.arg(xtask::root().join("xtask/peers/pydantic_args.py"));
    Ok(serde_json::from_str(&stdout_of(python.args([name, text, &calls.to_string()]))?)?)
}

/// Parsing beside sharing, when someone holds the value and when nobody does.
fn pool<T>(what: &str, raw: &str, calls: usize, options: &Options)
where
    T: DeserializeOwned + JsonSchema + Send + Sync + 'static,
{
    let (warm, cold) = (ParamPool::new(), ParamPool::new());
    let _held = warm.parse::<T>(raw).unwrap();
    let contenders: [Contender<'_>; 3] = [
        ("parse_param", Box::new(|| drop(black_box(parse_param::<T>(raw).unwrap())))),
        ("ParamPool hit", Box::new(|| drop(black_box(warm.parse::<T>(raw).unwrap())))),
        ("ParamPool miss", Box::new(|| drop(black_box(cold.parse::<T>(raw).unwrap())))),
    ];
    for ((label, _), time) in contenders.iter().zip(race(&contenders, calls)) {
        options.report(&format!("{what}: {label}"), time, "ns");
    }
}
