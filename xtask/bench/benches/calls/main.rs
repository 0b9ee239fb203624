//! How often the local model makes the right calls, or rightly none, on public sets of cases.

mod cases;
#[path = "../local/sides.rs"]
mod sides;

use std::{convert::Infallible, path::Path, sync::Arc};

use anyhow::{Context, Result};
use cantus::{
    Agent, BoxFuture, Message, Part, Registry, Role, Skill, SkillError, eval,
    model::{Delta, Deltas, Model, ModelError, Reply, Request},
};
use cantus_bench::{Options, Target, spread};
use serde_json::Value;
use tokio::sync::Notify;

use self::{cases::Case, sides::Sides};

/// llama.cpp may write so much text before a call. Our first word settles that there is none.
const MAX_PREFACE_TOKENS: usize = 32;

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let data = options.data.as_deref().context("pass the cases as --data FILE or --data FOLDER")?;
    let categories = cases::read(data)?;
    let each = options.limit.map_or(usize::MAX, |limit| limit.div_ceil(categories.len().max(1)));
    let mut cases = Vec::new();
    for (category, own) in categories {
        // A few have a schema that no agent would take, such as a default that breaks it.
        let usable =
            own.into_iter().filter_map(|case| Some((skills_of(&case).ok()?, case))).collect();
        cases.extend(
            spread(usable, each)
                .into_iter()
                .map(|(skills, case)| to_eval(case, skills).kind(&category)),
        );
    }
    let sides = Sides::new(&options, sides::RECOMMENDED_MODEL, "Q8_0")?;
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("calls");
    let mut eval = eval::Eval::new(cases, &folder).concurrency(1);
    if let Some(peer) = sides.peer(MAX_PREFACE_TOKENS, 8192)? {
        eval = eval.agent("llama.cpp", Agent::new(FirstMove(peer)));
    }
    let eval = eval.agent("cantus", Agent::new(FirstMove(sides.ours().with_saved_prompts(false))));
    let report = eval
        .progress(|it, done, total| {
            eprintln!("  {done}/{total} {} {}: {:?}", it.agent, it.case, it.verdict)
        })
        .await?;
    eprintln!("{report}\nThe journals are in {}.", folder.display());

    let score = |agent: &str, kind: &str| {
        report.scores.iter().find(|it| it.agent == agent && it.kind.as_deref() == Some(kind))
    };
    for (ours, kind) in report
        .scores
        .iter()
        .filter(|it| it.agent == "cantus")
        .filter_map(|it| Some((it, it.kind.as_deref()?)))
    {
        let unit = format!("of {}", ours.passed + ours.failed);
        options.report(kind, ours.passed as f64, &unit);
        if let Some(theirs) = score("llama.cpp", kind) {
            options.report(&format!("{kind}: llama.cpp"), theirs.passed as f64, &unit);
            let lead = ours.passed as f64 - theirs.passed as f64;
            options.report_against(&format!("{kind}: lead"), lead, "cases", Target::AtLeast(0.0));
        }
    }
    Ok(())
}

fn skills_of(case: &Case) -> Result<Registry, SkillError> {
    let (registry, idle) =
        (Registry::new(), |_, _| std::future::ready(Ok::<_, Infallible>(Value::Null)));
    for spec in &case.skills {
        // A name that comes twice keeps its first meaning.
        registry.register(Skill::from_schema(spec.clone(), idle)?).ok();
    }
    Ok(registry)
}

fn to_eval(mut case: Case, skills: Registry) -> eval::Case {
    let question = case.messages.pop().as_ref().map(Message::text).unwrap_or_default();
    let (system, earlier) = (case.system.clone(), case.messages.clone());
    let prepared = eval::Case::new(&case.id, question).with_run(move |run| {
        run.registry(skills.clone())
            .instructions(&system)
            .conversation(earlier.iter().cloned().collect())
    });
    prepared.check("makes the right calls", move |run| {
        let calls = Vec::from_iter(run.calls().into_iter().map(|(call, _)| call.clone()));
        let shown = || calls.iter().map(|it| format!("{}{} ", it.name, it.arguments)).collect();
        case.accepts(&calls).then_some(()).ok_or_else(shown)
    })
}

/// Only a model's first calls are scored, so it need write no answer.
struct FirstMove<M>(M);

impl<M: Model> Model for FirstMove<M> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn reply(&self, request: Request, _: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        let spoke = Arc::new(Notify::new());
        let heard = spoke.clone();
        if request.messages.last().is_some_and(|last| last.role == Role::Skill) {
            spoke.notify_one();
        }
        let deltas = Deltas::new(move |delta| {
            if matches!(delta, Delta::Text(_)) {
                heard.notify_one();
            }
        });
        Box::pin(async move {
            let reply = tokio::select! {
                biased;
                () = spoke.notified() => None,
                reply = async { self.0.reply(request, deltas).await } => Some(reply?),
            };
            let with_calls = reply.filter(|reply| reply.calls().next().is_some());
            Ok(with_calls.unwrap_or_else(|| Reply::new([Part::Text("…".into())])))
        })
    }
}
