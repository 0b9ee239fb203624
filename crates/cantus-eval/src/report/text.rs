//! The report for a terminal, and the words that the page shares.

use std::{collections::HashSet, fmt};

use cantus_inspect::{Align::Left, one_line, write_table};

use super::{Comparison, Report, Score, by, tallies};
use crate::Verdict;

/// How many cases one list names.
const MAX_LISTED: usize = 20;
pub(super) const COLUMNS: [&str; 8] =
    ["agent", "passed", "rate", "95% interval", "outages", "tokens", "cost", "median"];

pub(super) fn percent(share: f64) -> String {
    // Rounding must not make a miss look like all, nor a pass like none.
    let rounded = (100.0 * share).round();
    format!(
        "{}%",
        if share > 1e-9 && share < 1.0 - 1e-9 { rounded.clamp(1.0, 99.0) } else { rounded }
    )
}

impl Score {
    pub(super) fn cells(&self) -> [String; 8] {
        [
            self.kind.as_ref().map_or(self.agent.clone(), |kind| format!("  {kind}")),
            format!("{} of {}", self.passed, self.passed + self.failed),
            self.rate.map_or("-".into(), percent),
            self.interval.map(percent).join(" to "),
            self.outages.to_string(),
            self.tokens.to_string(),
            self.cost.map_or("unknown".into(), |cost| cost.to_string()),
            format!("{:.1} s", self.median_seconds),
        ]
    }
}

impl Report {
    pub(super) fn describe(&self, comparison: &Comparison) -> String {
        let Comparison { agent, cases, better, worse, p_value, .. } = comparison;
        let chance =
            if *p_value < 0.001 { "p < 0.001".into() } else { format!("p = {p_value:.3}") };
        let judgement = match (better.len() + worse.len(), comparison.is_within_chance) {
            (0, _) => String::new(),
            (_, true) => format!(" That is within chance ({chance})."),
            (_, false) => format!(" That is beyond chance ({chance})."),
        };
        let (baseline, better, worse) =
            (self.name_of_baseline(comparison), better.len(), worse.len());
        format!(
            "{agent} against {baseline}: of {cases} cases, {better} better and {worse} worse.{judgement}"
        )
    }

    fn write_changes(&self, f: &mut fmt::Formatter<'_>, comparison: &Comparison) -> fmt::Result {
        writeln!(f, "\n{}", one_line(&self.describe(comparison)))?;
        let earlier = if self.baseline.is_empty() { &self.attempts } else { &self.baseline };
        let [before, now] =
            [by(earlier, &comparison.baseline), by(&self.attempts, &comparison.agent)].map(tallies);
        for (word, cases) in [("worse", &comparison.worse), ("better", &comparison.better)] {
            let row = |case: &String| {
                let [before, now] = [&before, &now].map(|tallies| tallies[case.as_str()]);
                [
                    format!("  {word}"),
                    case.clone(),
                    format!("{}/{} → {}/{}", before.passed, before.of, now.passed, now.of),
                ]
            };
            write_list(f, cases.iter().map(row).collect())?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scores = self.scores.iter().map(Score::cells);
        write_table(f, [Left; 8], [COLUMNS.map(String::from)].into_iter().chain(scores))?;
        self.comparisons.iter().try_for_each(|comparison| self.write_changes(f, comparison))?;
        for Score { agent, .. } in self.totals() {
            for (verdict, heading) in [
                (Verdict::Failed, "failed"),
                (Verdict::Outage, "met an outage, which another run tries again"),
            ] {
                let mut seen = HashSet::new();
                let attempts = by(&self.attempts, agent)
                    .filter(|it| it.verdict == verdict && seen.insert(&it.case));
                let rows =
                    Vec::from_iter(attempts.map(|it| [format!("  {}", it.case), it.fault()]));
                if !rows.is_empty() {
                    writeln!(f, "\n{} {heading}:", one_line(agent))?;
                    write_list(f, rows)?;
                }
            }
        }
        match self.resumed {
            0 => Ok(()),
            count => writeln!(
                f,
                "\nKept from the evaluation that was stopped: {count} of {} attempts.",
                self.attempts.len()
            ),
        }
    }
}

fn write_list<const N: usize>(f: &mut fmt::Formatter<'_>, rows: Vec<[String; N]>) -> fmt::Result {
    let unlisted = rows.len().saturating_sub(MAX_LISTED);
    write_table(f, [Left; N], rows.into_iter().take(MAX_LISTED))?;
    match unlisted {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more"),
    }
}
