//! How often the local model makes the right call, or rightly none, on the Berkeley Function
//! Calling Leaderboard's cases.

#[path = "../local/sides.rs"]
mod sides;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Instant};

use anyhow::{Context, Result};
use cantus::{
    Call, Message, Skill, Spec,
    model::{Deltas, Model, Request},
};
use cantus_bench::{Options, Target};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::Notify;

#[derive(Deserialize)]
struct Case {
    id: String,
    category: String,
    query: String,
    skills: Vec<Spec>,
    accept: Option<Accept>,
}

#[derive(Deserialize)]
struct Accept {
    name: String,
    args: Map<String, Value>,
}

#[derive(Default)]
struct Score {
    /// The percentage right in each category.
    categories: BTreeMap<String, f64>,
    overall: f64,
    refused: usize,
    seconds: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::from_args();
    let data = options.data.as_deref().context("pass the cases as --data calls.jsonl")?;
    let mut categories = BTreeMap::<_, Vec<Case>>::new();
    for case in sides::read_cases::<Case>(data)? {
        categories.entry(case.category.clone()).or_default().push(case);
    }
    // The overall figure weighs each category by its size in the whole set, whatever the sample.
    let total = categories.values().map(Vec::len).sum::<usize>() as f64;
    let each = options.limit.map_or(usize::MAX, |limit| limit.div_ceil(categories.len().max(1)));
    let sample = |cases: Vec<Case>| (cases.len() as f64 / total, sides::spread(cases, each));
    let categories: Vec<_> =
        categories.into_values().map(sample).filter(|c| !c.1.is_empty()).collect();

    let model = sides::ours(options.peers)?.with_saved_prompts(false);
    model.load().await?;
    let ours = score(model, &categories).await?;
    let theirs = match options.peers {
        true => Some(score(sides::Peer::start(sides::MAX_TOKENS, 1)?, &categories).await?),
        false => None,
    };
    for (_, cases) in &categories {
        let category = &cases[0].category;
        options.report(
            &format!("{category}, {} cases", cases.len()),
            ours.categories[category],
            "%",
        );
        if let Some(theirs) = &theirs {
            options.report(&format!("{category}: llama.cpp"), theirs.categories[category], "%");
            let lead = ours.categories[category] - theirs.categories[category];
            options.report_against(
                &format!("{category}: lead"),
                lead,
                "points",
                Target::AtLeast(0.1),
            );
        }
    }
    options.report_against("overall", ours.overall, "%", Target::AtLeast(70.0));
    options.report_against(
        "calls that fail the check",
        ours.refused as f64,
        "",
        Target::AtMost(0.0),
    );
    options.report("time", ours.seconds, "s");
    if let Some(theirs) = theirs {
        options.report("overall: llama.cpp", theirs.overall, "%");
        options.report("calls that fail the check: llama.cpp", theirs.refused as f64, "");
        options.report("time: llama.cpp", theirs.seconds, "s");
    }
    Ok(())
}

async fn score(model: impl Model, categories: &[(f64, Vec<Case>)]) -> Result<Score> {
    eprintln!("{}", model.name());
    let (mut score, start) = (Score::default(), Instant::now());
    for (weight, cases) in categories {
        let mut right = 0;
        for case in cases {
            // The model sees each skill as an agent would show it.
            let idle = |_, _| std::future::ready(Ok::<_, Infallible>(Value::Null));
            let skills = case.skills.iter().map(|spec| Skill::from_schema(spec.clone(), idle));
            let skills: Vec<_> = skills.collect::<Result<_, _>>().context(case.id.clone())?;
            let mut request = Request::new([Message::user(&case.query)]);
            request.skills = skills.iter().map(Skill::spec).map(Arc::clone).collect();
            // The first word of a text settles that there is no call, so neither side writes more.
            let spoke = Arc::new(Notify::new());
            let heard = spoke.clone();
            let calls: Vec<Call> = tokio::select! {
                biased;
                reply = model.reply(request, Deltas::new(move |_| heard.notify_one())) => {
                    reply.context(case.id.clone())?.calls().cloned().collect()
                }
                () = spoke.notified() => Vec::new(),
            };
            let passes = |call: &&Call| {
                skills.iter().any(|s| s.name() == call.name && s.check(&call.arguments).is_ok())
            };
            score.refused += calls.len() - calls.iter().filter(passes).count();
            if case.accepts(&calls) {
                right += 1;
            } else {
                let calls: String =
                    calls.iter().map(|c| format!("{}{} ", c.name, c.arguments)).collect();
                eprintln!("  wrong {}: {calls}", case.id);
            }
        }
        let percentage = 100.0 * f64::from(right) / cases.len() as f64;
        score.categories.insert(cases[0].category.clone(), percentage);
        score.overall += weight * percentage;
    }
    Ok(Score { seconds: start.elapsed().as_secs_f64(), ..score })
}

impl Case {
    fn accepts(&self, calls: &[Call]) -> bool {
        match (&self.accept, calls) {
            (None, calls) => calls.is_empty(),
            (Some(accept), [call]) => {
                let sent = serde_json::from_str(&call.arguments);
                call.name == accept.name && sent.is_ok_and(|sent| fields_fit(&sent, &accept.args))
            }
            _ => false,
        }
    }
}

/// `listed` has each field's right values, among which `""` lets it be left out.
fn fields_fit(sent: &Map<String, Value>, listed: &Map<String, Value>) -> bool {
    sent.keys().all(|key| listed.contains_key(key))
        && listed.iter().all(|(key, values)| {
            let values = values.as_array().map_or(std::slice::from_ref(values), Vec::as_slice);
            values.iter().any(|right| sent.get(key).map_or(right == "", |sent| fits(sent, right)))
        })
}

fn fits(sent: &Value, right: &Value) -> bool {
    let plain = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    match (sent, right) {
        (Value::String(sent), Value::String(right)) => plain(sent) == plain(right),
        (Value::Number(sent), Value::Number(right)) => sent.as_f64() == right.as_f64(),
        (Value::Array(sent), Value::Array(right)) => {
            sent.len() == right.len() && sent.iter().zip(right).all(|(a, b)| fits(a, b))
        }
        (Value::Object(sent), Value::Object(listed)) => fields_fit(sent, listed),
        _ => sent == right,
    }
}
