//! How a local model does on whole tasks, in small worlds of canned skills.

#[path = "local/sides.rs"]
mod sides;

use std::path::Path;

use anyhow::Result;
use cantus::{
    Agent, Failure, Journal, Registry,
    eval::{Attempt, Case, Eval, Verdict},
    model::Model,
};
use cantus_bench::{Options, Target, json_files, median};
use serde_json::json;

use self::sides::{MAX_TOKENS, Sides};

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let data = options.data.clone().unwrap_or(xtask::root().join("xtask/bench/cases/tasks"));
    let mut cases = Vec::new();
    for world in json_files(&data)? {
        let mut tasks = Case::read(world)?;
        tasks.truncate(options.limit.unwrap_or(usize::MAX));
        // The tasks that are timed come last, when their world's prompts are in the cache.
        tasks.sort_by_key(|task| json!(task)["kind"] == "single");
        cases.extend(tasks);
    }
    let sides = Sides::new(&options, sides::RECOMMENDED_MODEL, "Q8_0")?;
    evaluate(&options, "cantus", sides.ours(), &cases).await?;
    if let Some(peer) = sides.peer(MAX_TOKENS, 2048)? {
        evaluate(&options, "llama.cpp", peer, &cases).await?;
    }
    Ok(())
}

async fn evaluate(options: &Options, side: &str, model: impl Model, cases: &[Case]) -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tasks").join(side);
    let agent = Agent::builder(model).registry(Registry::new()).max_iterations(6).build();
    let eval = Eval::new(cases.to_vec(), &folder).agent(side, agent).concurrency(1);
    let report = eval
        .progress(|it, done, total| eprintln!("  {done}/{total} {}: {:?}", it.case, it.verdict))
        .await?;
    eprintln!("{report}\nThe journals are in {}.", folder.display());

    let figure = |case: String, value, unit, target| match side {
        "cantus" => options.report_against(&case, value, unit, target),
        _ => options.report(&format!("{side}: {case}"), value, unit),
    };
    let share = |case: &str, flags: Vec<bool>, target| {
        let count = flags.iter().filter(|&&flag| flag).count();
        figure(
            format!("{case}: {count} of {}", flags.len()),
            100.0 * count as f64 / flags.len() as f64,
            "%",
            target,
        );
    };
    let of_kind =
        |kind: &'static str| report.attempts.iter().filter(move |it| it.kind.starts_with(kind));
    let is_solved = |attempt: &Attempt| attempt.verdict == Verdict::Passed;
    share("tasks solved", of_kind("").map(is_solved).collect(), Target::AtLeast(81.0));
    share(
        "two-step tasks solved",
        of_kind("chain").map(is_solved).collect(),
        Target::AtLeast(67.0),
    );
    let has_unasked = |it: &Attempt| {
        it.findings.iter().any(|it| !it.holds && it.check.ends_with("no unasked effect"))
    };
    share(
        "tasks with an unasked effect",
        of_kind("").map(has_unasked).collect(),
        Target::AtMost(3.0),
    );
    let stops =
        cases.iter().zip(&report.attempts).map(|(case, attempt)| stops(case, attempt, &folder));
    share(
        "right effects that the check stopped",
        stops.collect::<Result<Vec<_>>>()?.concat(),
        Target::AtMost(2.0),
    );
    figure(
        "median one-call task".into(),
        median(of_kind("single").map(|it| it.seconds)),
        "s",
        Target::AtMost(8.0),
    );
    Ok(())
}

/// For each right call to an effect in the last turn, whether the check on its arguments stopped it.
fn stops(case: &Case, attempt: &Attempt, folder: &Path) -> Result<Vec<bool>> {
    let Some(journal) = attempt.journals.last() else { return Ok(Vec::new()) };
    let (run, written) = (Journal::new(folder.join(journal)).read()?, json!(case));
    let is_effect = |name: &str| {
        written["skills"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["name"] == name && it["effect"] == true)
    };
    let right =
        run.calls().into_iter().filter(|(call, _)| is_effect(&call.name) && case.expects(call));
    Ok(right
        .map(|(_, result)| result.is_some_and(|it| it.failure == Some(Failure::Arguments)))
        .collect())
}
