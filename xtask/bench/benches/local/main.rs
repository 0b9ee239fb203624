//! The local model's speed and memory, against llama.cpp's on the same GGUF file.

#[path = "../../../../crates/cantus/examples/librarian/library.rs"]
mod library;
mod sides;
#[path = "../librarian/tasks.rs"]
mod tasks;

use std::{
    env,
    io::Read,
    process::{Command, Stdio},
    sync::{Arc, OnceLock},
    time::Instant,
};

use anyhow::{Context, Result};
use cantus::{
    Message,
    model::{Deltas, Model, Request},
};
use cantus_bench::{Options, Target, median, peak_memory_mb};

use self::{
    sides::{MAX_TOKENS, Peer},
    tasks::Attempt,
};

/// Set in the process that is started to time a start.
const LOAD_ONLY: &str = "CANTUS_BENCH_LOAD_ONLY";
const DECODED: usize = 17;
const ROUNDS: usize = 3;

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let model = sides::ours(options.peers)?;
    if env::var_os(LOAD_ONLY).is_some() {
        model.load().await?;
        println!();
        return Ok(());
    }
    // The first start prepares the weights.
    let starts: Vec<_> = (0..=ROUNDS).map(|_| time_start()).collect::<Result<_>>()?;
    let start = median(starts[1..].iter().copied());
    let attempts = tasks::attempt_all(model.clone(), &options).await?;
    let memory = peak_memory_mb()?;

    // The sides take turns, so that a busy spell slows both.
    let model = model.with_max_tokens(DECODED).with_draft_tokens(0);
    let peer = options.peers.then(|| Peer::start(DECODED, DECODED)).transpose()?;
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        ours.push(rates(&model, round).await?);
        if let Some(peer) = &peer {
            theirs.push(rates(peer, round).await?);
        }
    }
    let medians =
        |rates: &[[f64; 2]]| [0, 1].map(|kind| median(rates.iter().map(|pair| pair[kind])));
    let ([prefill, decode], [their_prefill, their_decode]) = (medians(&ours), medians(&theirs));
    if peer.is_none() {
        options.report("warm librarian task", mean_seconds(attempts.iter()), "s");
        options.report("prefill", prefill, "tokens/s");
        options.report("decode, with no drafting", decode, "tokens/s");
        options.report("second start", start, "s");
        options.report("peak memory", memory, "MB");
        return Ok(());
    }

    drop(peer);
    let peer = Peer::start(MAX_TOKENS, MAX_TOKENS)?;
    let their_attempts = tasks::attempt_all(peer.clone(), &options).await?;
    let figures = peer.figures.lock().expect("no panic holds the lock").clone();
    let figure = |name: &str| figures[name].as_f64().context("llama.cpp gave no figure");
    let compare = |case: &str, ours: f64, theirs: f64, unit: &str, target| {
        options.report(case, ours, unit);
        options.report(&format!("{case}: llama.cpp"), theirs, unit);
        options.report_against(&format!("{case}: ratio"), ours / theirs, "times", target);
    };
    // A failed task may be over at once or go round in circles, so its time says nothing.
    let pairs = attempts.iter().zip(&their_attempts).filter(|(a, b)| a.is_solved && b.is_solved);
    let (task, their_task) =
        (mean_seconds(pairs.clone().map(|p| p.0)), mean_seconds(pairs.clone().map(|p| p.1)));
    options.report(
        "tasks that both solve",
        pairs.count() as f64,
        &format!("of {}", attempts.len()),
    );
    compare("warm librarian task", task, their_task, "s", Target::AtMost(0.5));
    compare("prefill", prefill, their_prefill, "tokens/s", Target::AtLeast(1.5));
    compare("decode, with no drafting", decode, their_decode, "tokens/s", Target::AtLeast(1.0));
    compare("second start", start, figure("load_seconds")?, "s", Target::AtMost(1.0));
    compare("peak memory", memory, figure("peak_mb")?, "MB", Target::AtMost(1.2));
    Ok(())
}

/// The seconds from starting a process to its model being ready.
fn time_start() -> Result<f64> {
    let mut command = Command::new(env::current_exe()?);
    let start = Instant::now();
    let mut child =
        command.args(env::args().skip(1)).env(LOAD_ONLY, "1").stdout(Stdio::piped()).spawn()?;
    let ready = child.stdout.take().context("no stdout")?.read_exact(&mut [0]);
    let seconds = start.elapsed().as_secs_f64();
    child.wait()?;
    ready.map(|()| seconds).context("the model did not load")
}

/// The rates of prefill and decode, for a prompt of about 250 tokens that is in no cache.
async fn rates(model: &impl Model, round: usize) -> Result<[f64; 2]> {
    let filler = "The tide rises and falls twice a day along most coasts. ".repeat(16);
    let request =
        Request::new([Message::user(format!("{round}. {filler}Write a long story about a fox."))]);
    let (start, first) = (Instant::now(), Arc::new(OnceLock::new()));
    let seen = first.clone();
    let deltas = Deltas::new(move |_| _ = seen.get_or_init(Instant::now));
    let usage = model.reply(request, deltas).await?.usage.context("no usage")?;
    let first = *first.get().context("no text")?;
    let decode = (usage.output - 1) as f64 / first.elapsed().as_secs_f64();
    Ok([(usage.input - usage.cached) as f64 / (first - start).as_secs_f64(), decode])
}

fn mean_seconds<'a>(attempts: impl Iterator<Item = &'a Attempt> + Clone) -> f64 {
    attempts.clone().map(|attempt| attempt.seconds).sum::<f64>() / attempts.count() as f64
}
