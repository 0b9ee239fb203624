//! What an evaluation found.

mod html;
mod junit;
mod statistics;
mod text;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    path::PathBuf,
};

use cantus_core::model::Cost;
use serde::Serialize;

use crate::{Attempt, EvalError, Result, Verdict};

/// A difference that chance would give more often than this is within chance.
const SIGNIFICANCE: f64 = 0.05;

/// What an [`Eval`](crate::Eval) found. It displays as a table, and serialises as `cantus eval --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// One for each agent, and after it one for each kind of case.
    pub scores: Vec<Score>,
    /// One for each agent that has something to be compared with.
    pub comparisons: Vec<Comparison>,
    /// By case, then by repeat, then by agent.
    pub attempts: Vec<Attempt>,
    /// How many of those come from an evaluation that had been stopped.
    pub resumed: usize,
    #[serde(skip)]
    baseline: Vec<Attempt>,
    #[serde(skip)]
    folder: PathBuf,
}

/// How one agent did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The agent's name.
    pub agent: String,
    /// The kind of the cases that it counts, or `None` for all.
    pub kind: Option<String>,
    /// Attempts that passed.
    pub passed: usize,
    /// Attempts that failed.
    pub failed: usize,
    /// Attempts that met an outage.
    pub outages: usize,
    /// The mean of the cases' shares of passes, from 0 to 1. `None` if every attempt met an outage.
    pub rate: Option<f64>,
    /// Its 95% Wilson interval. It counts cases and not attempts, since repeats of a case are alike.
    pub interval: [f64; 2],
    /// In and out.
    pub tokens: u64,
    /// `None` if any part is unknown.
    #[serde(rename = "cost_usd", serialize_with = "in_dollars")]
    pub cost: Option<Cost>,
    /// Of an attempt.
    pub median_seconds: f64,
}

fn in_dollars<S: serde::Serializer>(cost: &Option<Cost>, serializer: S) -> Result<S::Ok, S::Error> {
    cost.map(Cost::as_usd).serialize(serializer)
}

/// One agent beside another, on the cases that both have a verdict on.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The agent's name.
    pub agent: String,
    /// The agent that it is compared with, here or in the baseline.
    pub baseline: String,
    /// How many cases were compared.
    pub cases: usize,
    /// Those that it passes more often.
    pub better: Vec<String>,
    /// Those that it passes less often.
    pub worse: Vec<String>,
    /// How often two equal agents would differ as much, by an exact two-sided sign test.
    pub p_value: f64,
    /// Whether that is more than 5% of the time.
    pub is_within_chance: bool,
}

/// A case's attempts by one agent, without outages.
#[derive(Clone, Copy, Default)]
struct Tally {
    passed: usize,
    of: usize,
}

impl Tally {
    fn share(self) -> f64 {
        self.passed as f64 / self.of as f64
    }
}

fn tallies<'a>(attempts: impl IntoIterator<Item = &'a Attempt>) -> BTreeMap<&'a str, Tally> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for attempt in attempts.into_iter().filter(|attempt| attempt.verdict != Verdict::Outage) {
        let tally = tallies.entry(&*attempt.case).or_default();
        (tally.passed, tally.of) =
            (tally.passed + usize::from(attempt.verdict == Verdict::Passed), tally.of + 1);
    }
    tallies
}

fn by<'a>(attempts: &'a [Attempt], agent: &'a str) -> impl Iterator<Item = &'a Attempt> {
    attempts.iter().filter(move |attempt| attempt.agent == agent)
}

/// In the order that they first come.
fn distinct<'a>(names: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let mut seen = HashSet::new();
    names.filter(|name| seen.insert(*name)).map(String::as_str).collect()
}

impl Report {
    pub(crate) fn new(
        attempts: Vec<Attempt>,
        baseline: Vec<Attempt>,
        resumed: usize,
        folder: PathBuf,
    ) -> Self {
        let (mut scores, mut comparisons) = (Vec::new(), Vec::new());
        let agents = distinct(attempts.iter().map(|attempt| &attempt.agent));
        let kinds =
            BTreeSet::from_iter(attempts.iter().map(|it| &it.kind).filter(|kind| !kind.is_empty()));
        for agent in &agents {
            for kind in [None].into_iter().chain(kinds.iter().copied().map(Some)) {
                let own = by(&attempts, agent)
                    .filter(|attempt| kind.is_none_or(|kind| attempt.kind == *kind));
                scores.push(Score::of(agent, kind.cloned(), &Vec::from_iter(own)));
            }
            let earlier = by(&baseline, agent).next().or(baseline.first());
            let (other, theirs) =
                earlier.map_or((agents[0], &attempts), |it| (&it.agent, &baseline));
            if earlier.is_some() || other != *agent {
                comparisons.push(Comparison::of(
                    agent,
                    other,
                    &tallies(by(&attempts, agent)),
                    &tallies(by(theirs, other)),
                ));
            }
        }
        Self { scores, comparisons, attempts, resumed, baseline, folder }
    }

    /// For a test: every agent reaches `rate`, from 0 to 1, none is worse than its baseline beyond
    /// chance, and no attempt met an outage.
    ///
    /// # Errors
    /// With the report's text, if any of that does not hold.
    pub fn require(&self, rate: f64) -> Result<()> {
        let has_outage = self.attempts.iter().any(|attempt| attempt.verdict == Verdict::Outage);
        let why = self.shortfall(rate).or(has_outage.then(|| "some attempts met an outage".into()));
        why.map_or(Ok(()), |why| Err(EvalError::new(format!("{why}\n\n{self}"))))
    }

    /// What [`require`](Self::require) would object to, apart from outages.
    #[doc(hidden)]
    pub fn shortfall(&self, rate: f64) -> Option<String> {
        // A mean of thirds can fall a hair short of the rate that it equals.
        let mut low = self.totals().filter(|score| score.rate.is_some_and(|own| own < rate - 1e-9));
        let mut worse = self
            .comparisons
            .iter()
            .filter(|it| !it.is_within_chance && it.worse.len() > it.better.len());
        let low =
            low.next().map(|score| format!("{} passes under {}", score.agent, text::percent(rate)));
        low.or(worse
            .next()
            .map(|it| format!("{} is worse than {}", it.agent, self.name_of_baseline(it))))
    }

    fn totals(&self) -> impl Iterator<Item = &Score> {
        self.scores.iter().filter(|score| score.kind.is_none())
    }

    fn name_of_baseline(&self, comparison: &Comparison) -> String {
        if self.baseline.is_empty() {
            comparison.baseline.clone()
        } else {
            format!("the baseline's {}", comparison.baseline)
        }
    }

    /// Each case's attempts by `agent`.
    fn by_case<'a>(&'a self, agent: &'a str) -> HashMap<&'a str, Vec<&'a Attempt>> {
        let mut cases = HashMap::<_, Vec<_>>::new();
        by(&self.attempts, agent)
            .for_each(|attempt| cases.entry(&*attempt.case).or_default().push(attempt));
        cases
    }
}

impl Score {
    fn of(agent: &str, kind: Option<String>, attempts: &[&Attempt]) -> Self {
        let count = |verdict| attempts.iter().filter(|attempt| attempt.verdict == verdict).count();
        let tallies = tallies(attempts.iter().copied());
        let passes: f64 = tallies.values().map(|tally| tally.share()).sum();
        let mut seconds = Vec::from_iter(attempts.iter().map(|attempt| attempt.seconds));
        seconds.sort_by(f64::total_cmp);
        Self {
            agent: agent.into(),
            kind,
            passed: count(Verdict::Passed),
            failed: count(Verdict::Failed),
            outages: count(Verdict::Outage),
            rate: (!tallies.is_empty()).then(|| passes / tallies.len() as f64),
            interval: statistics::wilson_interval(passes, tallies.len()),
            tokens: attempts.iter().map(|attempt| attempt.tokens).sum(),
            cost: attempts.iter().map(|attempt| attempt.cost).sum(),
            median_seconds: seconds.get(seconds.len() / 2).copied().unwrap_or_default(),
        }
    }
}

impl Comparison {
    fn of(
        agent: &str,
        baseline: &str,
        ours: &BTreeMap<&str, Tally>,
        theirs: &BTreeMap<&str, Tally>,
    ) -> Self {
        let changes = ours
            .iter()
            .filter_map(|(case, own)| Some((*case, own.share() - theirs.get(case)?.share())));
        let changes = Vec::from_iter(changes);
        let named = |sign: f64| {
            Vec::from_iter(
                changes
                    .iter()
                    .filter(|(_, it)| it * sign > 0.0)
                    .map(|(case, _)| (*case).to_owned()),
            )
        };
        let (better, worse) = (named(1.0), named(-1.0));
        let p_value = statistics::sign_test(better.len(), worse.len());
        let (agent, baseline) = (agent.into(), baseline.into());
        Self {
            agent,
            baseline,
            cases: changes.len(),
            better,
            worse,
            p_value,
            is_within_chance: p_value > SIGNIFICANCE,
        }
    }
}
