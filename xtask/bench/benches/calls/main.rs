//! How often the local model makes the right calls, or rightly none, on public sets of cases.

mod cases;
#[path = "../local/sides.rs"]
mod sides;

use std::{convert::Infallible, sync::Arc};

use anyhow::{Context, Result};
use cantus::{
    Call, Skill, SkillError,
    model::{Delta, Deltas, Model, Request},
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
    let sides = Sides::new(&options, sides::RECOMMENDED_MODEL, "Q8_0")?;
    let (model, peer) =
        (sides.ours().with_saved_prompts(false), sides.peer(MAX_PREFACE_TOKENS, 8192)?);
    for (category, mut cases) in categories {
        // A few have a schema that no agent would take, such as a default that breaks it.
        cases.retain(|case| skills_of(case).is_ok());
        let cases = spread(cases, each);
        let unit = format!("of {}", cases.len());
        let ours = count_right(&model, &cases).await?;
        options.report(&category, ours, &unit);
        if let Some(peer) = &peer {
            let theirs = count_right(peer, &cases).await?;
            options.report(&format!("{category}: llama.cpp"), theirs, &unit);
            let lead = format!("{category}: lead");
            options.report_against(&lead, ours - theirs, "cases", Target::AtLeast(0.0));
        }
    }
    Ok(())
}

async fn count_right(model: &impl Model, cases: &[Case]) -> Result<f64> {
    let mut right = 0.0;
    for case in cases {
        let calls = calls_for(model, case).await.context(case.id.clone())?;
        if case.accepts(&calls) {
            right += 1.0;
        } else {
            let calls: String =
                calls.iter().map(|it| format!("{}{} ", it.name, it.arguments)).collect();
            eprintln!("  {} is wrong on {}: {calls}", model.name(), case.id);
        }
    }
    Ok(right)
}

/// The model sees each skill as an agent would show it.
fn skills_of(case: &Case) -> Result<Vec<Skill>, SkillError> {
    let idle = |_, _| std::future::ready(Ok::<_, Infallible>(Value::Null));
    case.skills.iter().map(|spec| Skill::from_schema(spec.clone(), idle)).collect()
}

async fn calls_for(model: &impl Model, case: &Case) -> Result<Vec<Call>> {
    let skills = skills_of(case)?;
    let mut request = Request::new(case.messages.clone());
    request.system = case.system.as_str().into();
    request.skills = skills.iter().map(Skill::spec).map(Arc::clone).collect();
    let spoke = Arc::new(Notify::new());
    let heard = spoke.clone();
    let deltas = Deltas::new(move |delta| {
        if matches!(delta, Delta::Text(_)) {
            heard.notify_one();
        }
    });
    tokio::select! {
        biased;
        reply = model.reply(request, deltas) => Ok(reply?.calls().cloned().collect()),
        () = spoke.notified() => Ok(Vec::new()),
    }
}
