//! One case, run once by one agent.

use std::{sync::Arc, time::Instant};

use cantus_core::{
    Agent, Cause, Conversation, Decision, Outcome, Run, RunBuilder, RunError, Skill,
    event::EventKind,
    model::{Cost, ModelErrorKind},
};
use serde::{Deserialize, Serialize};

use crate::{
    Case,
    canned::Canned,
    case::{Turn, is_default},
    judge,
};

/// Errors that say nothing of how well an agent does.
const OUTAGES: [ModelErrorKind; 4] = [
    ModelErrorKind::Unavailable,
    ModelErrorKind::Rate,
    ModelErrorKind::Quota,
    ModelErrorKind::Authentication,
];

/// How one agent did on one case, once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The agent's name in the evaluation.
    pub agent: String,
    /// The case's id.
    pub case: String,
    /// The case's kind, or an empty string.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: String,
    /// Counts from 1.
    pub repeat: u32,
    /// Whether every check held.
    pub verdict: Verdict,
    /// Each check, in order. For an outage, the last one says what failed.
    pub findings: Vec<Finding>,
    /// The journal of each turn, from the evaluation's folder.
    pub journals: Vec<String>,
    /// How long its runs took, without the judge.
    pub seconds: f64,
    /// In and out, as far as the models told.
    pub tokens: u64,
    /// Without the judge's. `None` if it is unknown.
    pub cost: Option<Cost>,
}

/// What an [`Attempt`] came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every check held.
    Passed,
    /// One did not.
    Failed,
    /// A model, a memory or the judge could not be used. It counts in no rate, and is tried again.
    Outage,
}

/// One check on one reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What had to hold.
    pub check: String,
    /// Whether it did.
    pub holds: bool,
    /// What happened in its place, or the judge's reason either way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
}

/// The agent, the case and the repeat.
pub(crate) type Key = (String, String, u32);

impl Attempt {
    pub(crate) fn key(&self) -> Key {
        (self.agent.clone(), self.case.clone(), self.repeat)
    }

    /// The first check that failed, and why.
    pub(crate) fn fault(&self) -> String {
        let mut failed = self.findings.iter().filter(|finding| !finding.holds);
        let cause =
            if self.verdict == Verdict::Outage { failed.next_back() } else { failed.next() };
        cause.map(|finding| format!("{}: {}", finding.check, finding.reason)).unwrap_or_default()
    }
}

/// A case with its skills built.
pub(crate) struct Prepared {
    pub(crate) case: Case,
    pub(crate) skills: Arc<[Skill]>,
}

impl Prepared {
    /// Gives the runs too, for their journals.
    pub(crate) async fn attempt(
        &self,
        (name, agent): &(String, Agent),
        repeat: u32,
        judge: Option<&Agent>,
    ) -> (Attempt, Vec<Run>) {
        let case = &self.case;
        let (mut runs, mut findings, mut seconds, mut outage) = (Vec::new(), Vec::new(), 0.0, None);
        // No case may recall what another, or an earlier evaluation, said.
        let scope = format!("eval-{:032x}", fastrand::u128(..));
        for (number, turn) in (1..).zip(&case.turns) {
            let (earlier, start) =
                (runs.last().map_or_else(Conversation::new, Run::conversation), Instant::now());
            let ended = self
                .run(agent, turn, agent.run(&turn.user).conversation(earlier).scope(&*scope))
                .await;
            seconds += start.elapsed().as_secs_f64();
            let (run, error) = match ended {
                Ok(run) => (Some(run), None),
                Err(error) => (error.run().cloned(), Some(error)),
            };
            let mut found = match (&run, &error) {
                (Some(run), _) => case.findings(turn, run),
                (None, error) => vec![failed(
                    "starts",
                    error.as_ref().map(ToString::to_string).unwrap_or_default(),
                )],
            };
            outage = error.as_ref().filter(|error| is_outage(error)).map(ToString::to_string);
            if found.iter().any(|finding| !finding.holds) {
                outage = outage.or(run.as_ref().and_then(sub_agents_outage));
            }
            let gradable = run.as_ref().filter(|_| error.is_none() && outage.is_none());
            if let Some(((judge, criterion), run)) =
                judge.zip(turn.expected.judge.as_ref()).zip(gradable)
            {
                match judge::ask(judge, criterion, run).await {
                    Ok(finding) => found.push(finding),
                    // A reply that has failed another check has failed, whatever the judge would say.
                    Err(why) => outage = found.iter().all(|finding| finding.holds).then_some(why),
                }
            }
            if number < case.turns.len() {
                found
                    .iter_mut()
                    .for_each(|finding| finding.check = format!("turn {number} {}", finding.check));
            }
            findings.extend(found);
            runs.extend(run);
            if error.is_some() || outage.is_some() {
                break;
            }
        }
        let verdict = match (&outage, findings.iter().all(|finding| finding.holds)) {
            (Some(_), _) => Verdict::Outage,
            (None, true) => Verdict::Passed,
            (None, false) => Verdict::Failed,
        };
        findings.extend(outage.map(|why| failed("outage", why)));
        let attempt = Attempt {
            agent: name.clone(),
            case: case.id.clone(),
            kind: case.kind.clone(),
            repeat,
            verdict,
            findings,
            journals: Vec::new(),
            seconds,
            tokens: runs.iter().map(|run| run.usage().total()).sum(),
            cost: runs.iter().map(Run::cost).sum(),
        };
        (attempt, runs)
    }

    async fn run(&self, agent: &Agent, turn: &Turn, first: RunBuilder) -> Result<Run, RunError> {
        let Case { system, skills, approves, .. } = &self.case;
        let prepare = |mut run: RunBuilder| {
            if !system.is_empty() {
                run = run.instructions(system);
            }
            run = turn.preparations.iter().fold(run, |run, prepare| prepare(run));
            run.extra_skills(self.skills.iter().cloned()).stand_in(Canned(skills.clone()))
        };
        let mut run = prepare(first).await?;
        while *approves && *run.outcome() == Outcome::Paused {
            let waiting =
                Vec::from_iter(run.pending().into_iter().filter(|call| !call.needs_result));
            if waiting.is_empty() {
                break;
            }
            let allow = |run: RunBuilder, call: cantus_core::CheckedCall| {
                run.decide(call.id, Decision::Allow)
            };
            run = waiting.into_iter().fold(prepare(agent.resume(run)), allow).await?;
        }
        Ok(run)
    }
}

fn failed(check: &str, reason: String) -> Finding {
    Finding { check: check.into(), holds: false, reason }
}

fn is_outage(error: &RunError) -> bool {
    match error.cause() {
        Cause::Model(error) => OUTAGES.contains(&error.kind()),
        cause => matches!(cause, Cause::Memory(_)),
    }
}

/// A sub-agent's failure reaches its caller only as a result, and a journal keeps only its words.
fn sub_agents_outage(run: &Run) -> Option<String> {
    run.stream().iter().find_map(|event| match &event.kind {
        EventKind::Ended { outcome: Outcome::Failed(why), .. } => {
            OUTAGES.iter().any(|kind| why.starts_with(&format!("{kind}:"))).then(|| why.clone())
        }
        _ => None,
    })
}
