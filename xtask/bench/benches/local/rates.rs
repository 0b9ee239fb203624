//! Tokens a second: of prefill, of decode, and of several requests at once.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use cantus::{
    Message,
    model::{Deltas, LocalModel, Model, Request},
};
use cantus_bench::{Dialogue, Options, Target, median};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::{compare, sides::threads};

/// The tokens that are timed, after the one that ends the prefill.
const DECODED: usize = 128;
const AT_ONCE: usize = 4;
/// It has 12 tokens.
const SENTENCE: &str = "The tide rises and falls twice a day along most coasts. ";
/// Each is a prompt's rough length in tokens, and how many such prompts are timed.
const CONTEXTS: [(usize, usize); 2] = [(250, AT_ONCE), (4000, 1)];

/// Reports the rates of `model`. With `gguf`, its file, they are compared with llama.cpp's.
pub(crate) async fn report(
    options: &Options,
    name: &str,
    model: LocalModel,
    gguf: Option<&Path>,
) -> Result<()> {
    let model = model.with_threads(threads()).with_saved_prompts(false).with_draft_tokens(0);
    model.load().await?;
    for (context, rounds) in CONTEXTS {
        let mut peer = gguf.map(|gguf| start_peer(gguf, rounds, context)).transpose()?;
        let filler = SENTENCE.repeat(context / 12 - 4);
        let text = |round| format!("{context}.{round} {filler}Write a long story about a fox.");
        let texts = Vec::from_iter((0..rounds).map(text));
        // The sides take turns, so that a busy spell slows both.
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for text in &texts {
            ours.push(rates(&model, text).await?);
            if let Some(peer) = &mut peer {
                theirs.push(peer.ask(&json!({"text": text, "tokens": DECODED}))?);
            }
        }
        let middle = |rates: &[[f64; 2]], kind: usize| median(rates.iter().map(|it| it[kind]));
        for (kind, what, target) in [(0, "prefill", 2.0), (1, "decode", 1.3)] {
            let rates = (middle(&ours, kind), peer.is_some().then(|| middle(&theirs, kind)));
            let case = format!("{name}, {what} at {context}");
            compare(options, &case, rates, "tokens/s", Target::AtLeast(target));
        }
        if rounds < AT_ONCE {
            continue;
        }

        let alone = middle(&ours, 1);
        if let Some(gguf) = gguf {
            // These models share their embedding with their head, so a token reads the whole file.
            let share = alone * gguf.metadata()?.len() as f64 / crate::machine::bandwidth();
            options.report(&format!("{name}, decode's share of bandwidth"), 100.0 * share, "%");
        }
        // The prompts are in the cache by now.
        let start = Instant::now();
        try_join_all(texts.iter().map(|text| rates(&model, text))).await?;
        let together = (AT_ONCE * (DECODED + 1)) as f64 / start.elapsed().as_secs_f64();
        let theirs = peer.as_mut().map(|peer| peer.ask::<[f64; 1]>(&json!({"tokens": DECODED})));
        let (case, theirs) = (format!("{name}, four at once"), theirs.transpose()?.map(|[it]| it));
        compare(options, &case, (together, theirs), "tokens/s", Target::AtLeast(1.0));
        let case = format!("{case} / one alone");
        options.report_against(&case, together / alone, "times", Target::AtLeast(2.5));
    }
    Ok(())
}

fn start_peer(gguf: &Path, sequences: usize, context: usize) -> Result<Dialogue> {
    let sizes = [threads(), sequences, context + 500];
    let mut script = xtask::llama_cpp::script("llama_rates.py")?;
    Dialogue::start(script.arg(gguf).args(sizes.map(|size| size.to_string())))
}

/// The rates of prefill and decode.
async fn rates(model: &LocalModel, text: &str) -> Result<[f64; 2]> {
    let mut request = Request::new([Message::user(text)]);
    request.sampling.max_tokens = Some(DECODED + 1);
    let (start, first) = (Instant::now(), Arc::new(OnceLock::new()));
    let seen = first.clone();
    let deltas = Deltas::new(move |_| _ = seen.get_or_init(Instant::now));
    let usage = model.reply(request, deltas).await?.usage.context("no usage")?;
    ensure!(usage.output > DECODED as u64, "the reply ended after {} tokens", usage.output);
    let first = *first.get().context("no text")?;
    let decode = DECODED as f64 / first.elapsed().as_secs_f64();
    Ok([(usage.input - usage.cached) as f64 / (first - start).as_secs_f64(), decode])
}
