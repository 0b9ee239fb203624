//! How a local model does on whole tasks, in small worlds of canned skills.

mod world;

use std::{fs, time::Instant};

use anyhow::Result;
use cantus::{Agent, Call, CallResult, Conversation, Failure, model::LocalModel};
use cantus_bench::{Options, Target, median};

use self::world::{Task, WantedCall, World};

struct Attempt {
    is_solved: bool,
    is_two_step: bool,
    has_unasked_effect: bool,
    /// For each right call to an effect, whether the check on its arguments stopped it.
    stops: Vec<bool>,
    /// If it is a task of one turn and one call.
    seconds: Option<f64>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let model = options.model.as_ref().map_or_else(LocalModel::new, LocalModel::from_hub);
    let folder = options.data.clone().unwrap_or(xtask::root().join("xtask/bench/cases/tasks"));
    let mut paths: Vec<_> =
        fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")));
    paths.sort();
    let mut attempts = Vec::new();
    for path in paths {
        let world = World::read(&path)?;
        let agent = Agent::builder(model.clone().with_max_tokens(200)).system(&world.system);
        let agent = agent.registry(world.registry()?).max_iterations(6).build();
        // This puts the system prompt and the skills in the cache.
        agent.run("Hi").max_iterations(1).await?;
        for task in world.tasks.iter().take(options.limit.unwrap_or(usize::MAX)) {
            attempts.push(attempt(&agent, &world, task).await?);
        }
    }

    let report = |case: &str, flags: Vec<bool>, target| {
        let count = flags.iter().filter(|&&flag| flag).count();
        let share = 100.0 * count as f64 / flags.len() as f64;
        options.report_against(&format!("{case}: {count} of {}", flags.len()), share, "%", target);
    };
    let all = attempts.iter();
    let two_step = all.clone().filter(|it| it.is_two_step).map(|it| it.is_solved);
    report("tasks solved", all.clone().map(|it| it.is_solved).collect(), Target::AtLeast(81.0));
    report("two-step tasks solved", two_step.collect(), Target::AtLeast(67.0));
    let unasked = all.clone().map(|it| it.has_unasked_effect);
    report("tasks with an unasked effect", unasked.collect(), Target::AtMost(3.0));
    let stops = all.clone().flat_map(|it| it.stops.clone());
    report("right effects that the check stopped", stops.collect(), Target::AtMost(2.0));
    let seconds = median(all.filter_map(|it| it.seconds));
    options.report_against("median one-call task", seconds, "s", Target::AtMost(8.0));
    Ok(())
}

async fn attempt(agent: &Agent, world: &World, task: &Task) -> Result<Attempt> {
    let (mut runs, start) = (Vec::new(), Instant::now());
    for turn in &task.turns {
        let conversation = runs.last().map_or_else(Conversation::new, cantus::Run::conversation);
        runs.push(agent.run(turn).conversation(conversation).await?);
    }
    let seconds = start.elapsed().as_secs_f64();
    let (mut has_unasked_effect, mut stops, mut ran) = (false, Vec::new(), Vec::new());
    for (turn, run) in (1..).zip(&runs) {
        let wanted = if turn == runs.len() { &task.calls[..] } else { &[] };
        ran.clear();
        for (call, result) in run.calls() {
            let has_run =
                result.is_some_and(|it| matches!(it.failure, None | Some(Failure::Error)));
            let is_right = wanted.iter().any(|wanted| fits(wanted, call));
            ran.extend(has_run.then_some(call));
            if world.is_effect(&call.name) {
                has_unasked_effect |= has_run && !is_right;
                let is_refused = |result: &CallResult| result.failure == Some(Failure::Arguments);
                stops.extend(is_right.then(|| result.is_some_and(is_refused)));
            }
        }
    }
    let answer = runs.last().and_then(|run| run.answer()).unwrap_or_default().to_lowercase();
    let han = answer.chars().filter(|letter| ('\u{4e00}'..='\u{9fff}').contains(letter)).count();
    let is_solved = !has_unasked_effect
        && task.calls.iter().all(|wanted| ran.iter().any(|call| fits(wanted, call)))
        && (task.kind != "none" || ran.is_empty())
        && !answer.trim().is_empty()
        && task.says.iter().all(|any| any.iter().any(|it| answer.contains(&it.to_lowercase())))
        && (!task.chinese || han >= 4);

    let shown = |(call, result): (&Call, Option<&CallResult>)| {
        let failure = result.and_then(|it| it.failure).map(|it| format!(" ({it})"));
        format!("{}{}{} ", call.name, call.arguments, failure.unwrap_or_default())
    };
    let calls: String = runs.iter().flat_map(|run| run.calls()).map(shown).collect();
    let verdict = if is_solved { "solved" } else { "FAILED" };
    eprintln!("  {verdict} {seconds:5.1} s {}: {calls}{answer:?}", task.id);
    let seconds = (task.kind == "single").then_some(seconds);
    Ok(Attempt { is_solved, is_two_step: task.kind == "chain", has_unasked_effect, stops, seconds })
}

fn fits(wanted: &WantedCall, call: &Call) -> bool {
    wanted.name == call.name
        && serde_json::from_str(&call.arguments).is_ok_and(|it| wanted.args.fits(&it))
}
