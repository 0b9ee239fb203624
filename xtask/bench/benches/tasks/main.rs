//! How a local model does on whole tasks, in small worlds of canned skills.

#[path = "../local/sides.rs"]
mod sides;
mod world;

use std::time::Instant;

use anyhow::Result;
use cantus::{Agent, Call, CallResult, Conversation, Failure, model::Model};
use cantus_bench::{Options, Target, json_files, median};

use self::{
    sides::{MAX_TOKENS, Sides},
    world::{Task, WantedCall, World},
};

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
    let data = options.data.clone().unwrap_or(xtask::root().join("xtask/bench/cases/tasks"));
    let worlds: Vec<_> =
        json_files(&data)?.iter().map(|it| World::read(it)).collect::<Result<_>>()?;
    let sides = Sides::new(&options, sides::RECOMMENDED_MODEL, "Q8_0")?;
    report(&options, "", &attempt_all(sides.ours(), &worlds, &options).await?);
    if let Some(peer) = sides.peer(MAX_TOKENS, 2048)? {
        report(&options, "llama.cpp: ", &attempt_all(peer, &worlds, &options).await?);
    }
    Ok(())
}

async fn attempt_all(
    model: impl Model + Clone,
    worlds: &[World],
    options: &Options,
) -> Result<Vec<Attempt>> {
    eprintln!("{}", model.name());
    let mut attempts = Vec::new();
    for world in worlds {
        let agent = Agent::builder(model.clone()).system(&world.system);
        let agent = agent.registry(world.registry()?).max_iterations(6).build();
        // This puts the system prompt and the skills in the cache.
        agent.run("Hi").max_iterations(1).await?;
        let mut tasks =
            Vec::from_iter(world.tasks.iter().take(options.limit.unwrap_or(usize::MAX)));
        // The tasks that are timed come last, when the other prompts are there too.
        tasks.sort_by_key(|task| task.kind == "single");
        for task in tasks {
            attempts.push(attempt(&agent, world, task).await?);
        }
    }
    Ok(attempts)
}

fn report(options: &Options, side: &str, attempts: &[Attempt]) {
    let figure = |case: String, value, unit, target| match side {
        "" => options.report_against(&case, value, unit, target),
        _ => options.report(&format!("{side}{case}"), value, unit),
    };
    let share = |case: &str, flags: Vec<bool>, target| {
        let count = flags.iter().filter(|&&flag| flag).count();
        let share = 100.0 * count as f64 / flags.len() as f64;
        figure(format!("{case}: {count} of {}", flags.len()), share, "%", target);
    };
    let all = attempts.iter();
    let two_step = all.clone().filter(|it| it.is_two_step).map(|it| it.is_solved);
    share("tasks solved", all.clone().map(|it| it.is_solved).collect(), Target::AtLeast(81.0));
    share("two-step tasks solved", two_step.collect(), Target::AtLeast(67.0));
    let unasked = all.clone().map(|it| it.has_unasked_effect);
    share("tasks with an unasked effect", unasked.collect(), Target::AtMost(3.0));
    let stops = all.clone().flat_map(|it| it.stops.clone());
    share("right effects that the check stopped", stops.collect(), Target::AtMost(2.0));
    let seconds = median(all.filter_map(|it| it.seconds));
    figure("median one-call task".into(), seconds, "s", Target::AtMost(8.0));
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
