//! A summary as text and as JSON.

use std::{collections::BTreeMap, fmt, iter, sync::Arc};

use cantus_core::{
    event::Outcome,
    model::{Cost, Usage},
};
use serde::{Serialize, Serializer};

use super::{Summary, decisions::Decisions, skills::SkillStats};
use crate::{
    terminal::{
        Align::{Left, Right},
        write_table,
    },
    units::{count, duration, number, tokens},
};

/// What scripts read. Fields may be added, and none is renamed or removed.
#[derive(Serialize)]
struct Report<'a> {
    run: &'a str,
    agent: &'a str,
    handed_to: Option<&'a str>,
    model: &'a str,
    outcome: String,
    reason: Option<String>,
    events: u64,
    events_of_other_runs: u64,
    steps: u64,
    resumes: u64,
    sub_agents: u64,
    sub_agent_steps: u64,
    calls: u64,
    failures: u64,
    running_us: u64,
    waiting_us: u64,
    model_us: u64,
    usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_usd: Option<f64>,
    unreported_requests: u64,
    #[serde(flatten)]
    decisions: Decisions,
    pending: Vec<Pending<'a>>,
    skills: BTreeMap<Arc<str>, SkillStats>,
}

/// A call that waits for approval, or for its result.
#[derive(Serialize)]
struct Pending<'a> {
    id: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    needs_result: bool,
}

impl Summary {
    /// The main figures, each with its label.
    pub(crate) fn figures(&self) -> [(&'static str, String); 6] {
        let mut steps = number(self.steps);
        if self.sub_agents > 0 {
            let agents = count(self.sub_agents, "sub-agent");
            steps += &format!(", and {} in {agents}", number(self.sub_agent_steps));
        }
        let mut calls = number(self.calls());
        if self.failures() > 0 {
            calls += &format!(", {} failed", number(self.failures()));
        }
        let mut time = duration(self.state.running);
        if self.state.waiting > 0 {
            time += &format!(", and {} waiting", duration(self.state.waiting));
        }
        [
            ("outcome", self.outcome().to_string()),
            ("model", self.model.clone()),
            ("steps", steps),
            ("calls", calls),
            ("time", time),
            ("tokens", self.tokens()),
        ]
    }

    /// The figures that only some runs have.
    pub(crate) fn further_figures(&self) -> impl Iterator<Item = (&'static str, String)> {
        let handed_to = self.handed_to.clone().map(|agent| ("handed to", agent));
        let cost = self.cost().map(|cost| ("cost", cost.to_string()));
        cost.into_iter().chain(handed_to).chain(self.decisions.figures())
    }

    pub(crate) fn in_brief(&self) -> String {
        let (steps, calls) = (count(self.steps, "step"), count(self.calls(), "call"));
        format!("{steps} · {calls} · {} · tokens {}", duration(self.state.running), self.tokens())
    }

    pub(crate) fn foreign_events_note(&self) -> Option<String> {
        (self.foreign_events > 0)
            .then(|| format!("{} of other runs", count(self.foreign_events, "event")))
    }

    fn tokens(&self) -> String {
        match (self.usage, self.unreported_requests()) {
            (None, 0) => "none".to_owned(),
            (None, _) => "unknown".to_owned(),
            (Some(usage), 0) => tokens(usage),
            (Some(usage), missing) => {
                format!("{}, and {} unknown", tokens(usage), count(missing, "request"))
            }
        }
    }

    fn pending(&self) -> Vec<Pending<'_>> {
        let open = self.state.open_calls().into_iter().filter(|(_, call)| {
            (call.awaits_approval || call.awaits_result) && !call.is_within_a_skill
        });
        open.map(|(id, call)| Pending { id, name: &call.name, needs_result: call.awaits_result })
            .collect()
    }

    /// The rows with the calls that are still open counted in.
    fn rows(&self) -> BTreeMap<Arc<str>, SkillStats> {
        let mut skills = self.skills.clone();
        for (_, call) in self.state.open_calls() {
            skills.add(call, None, self.state.running);
        }
        skills.rows
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = vec![("run", self.run().to_owned()), ("agent", self.agent.clone())];
        lines.extend(self.figures());
        lines.extend(self.further_figures());
        for Pending { id, name, needs_result } in self.pending() {
            let need = if needs_result { ", for its result" } else { "" };
            lines.push(("pending", format!("{name} (call {id}){need}")));
        }
        lines.extend(self.foreign_events_note().map(|remark| ("left out", remark)));
        write_table(f, [Left, Left], lines.into_iter().map(|(label, text)| [label.into(), text]))?;

        let rows = self.rows();
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(f)?;
        let header = ["skill", "calls", "failed", "coerced", "time", ""].map(String::from);
        let rows = iter::once(header).chain(rows.iter().map(|(name, row)| cells(name, row)));
        write_table(f, [Left, Right, Right, Right, Right, Left], rows)
    }
}

fn cells(name: &str, row: &SkillStats) -> [String; 6] {
    let failures =
        row.failures_by_kind.iter().map(|(failure, times)| (failure.to_string(), *times));
    let others = [
        ("restarted".into(), row.restarted),
        ("waiting".into(), row.awaiting_result),
        ("no result".into(), row.without_result),
    ];
    let remarks = failures.chain(others).filter(|(_, times)| *times > 0);
    [
        name.to_owned(),
        number(row.calls),
        number(row.failures_by_kind.values().sum()),
        number(row.coerced),
        row.time_us.map_or_else(|| "-".to_owned(), duration),
        Vec::from_iter(remarks.map(|(what, times)| format!("{what}: {}", number(times))))
            .join(", "),
    ]
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (outcome, reason) = name_and_reason(self.outcome());
        let report = Report {
            run: self.run(),
            agent: &self.agent,
            handed_to: self.handed_to.as_deref(),
            model: &self.model,
            outcome,
            reason,
            events: self.events,
            events_of_other_runs: self.foreign_events,
            steps: self.steps,
            resumes: self.resumes,
            sub_agents: self.sub_agents,
            sub_agent_steps: self.sub_agent_steps,
            calls: self.calls(),
            failures: self.failures(),
            running_us: self.state.running,
            waiting_us: self.state.waiting,
            model_us: self.model_time,
            usage: self.usage,
            cost_usd: self.cost().map(Cost::as_usd),
            unreported_requests: self.unreported_requests(),
            decisions: self.decisions,
            pending: self.pending(),
            skills: self.rows(),
        };
        report.serialize(serializer)
    }
}

/// Takes apart the journal's `"answered"` or `{"failed": "why"}`, so that scripts see one shape.
fn name_and_reason(outcome: &Outcome) -> (String, Option<String>) {
    let tagged = serde_json::json!(outcome);
    match tagged.as_object().and_then(|object| object.iter().next()) {
        Some((name, reason)) => (name.clone(), reason.as_str().map(str::to_owned)),
        None => (tagged.as_str().unwrap_or_default().to_owned(), None),
    }
}
