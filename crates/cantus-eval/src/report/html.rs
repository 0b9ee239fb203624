//! The report as one page. It holds the trace viewer once, and each run's data for it.

use std::io::{self, BufWriter, Write};

use cantus_core::{Journal, event::Event};
use cantus_inspect::Inspector;
use serde_json::json;

use super::{Report, distinct, junit::escape, text::COLUMNS};
use crate::{Attempt, Verdict, folder::is_inside};

const HEAD: &str = include_str!("head.html.part");
const STYLE: &str = include_str!("page/page.css");
const SCRIPT: &str = include_str!("page/page.js");
/// Where a trace's page has its run, as JSON with no `<` in it.
const RUN_ELEMENT: &str = r#"<script id="run" type="application/json">"#;

/// The page of `events`: what comes before their data, the data, and what comes after.
fn trace(events: &[Event]) -> io::Result<[String; 3]> {
    let mut page = Vec::new();
    Inspector::new(events).html_to(&mut page)?;
    let page = String::from_utf8(page).map_err(io::Error::other)?;
    let start = page.find(RUN_ELEMENT).ok_or_else(|| io::Error::other("a trace has no run"))?
        + RUN_ELEMENT.len();
    let end = start + page[start..].find('<').unwrap_or_default();
    Ok([&page[..start], &page[start..end], &page[end..]].map(str::to_owned))
}

impl Report {
    /// Writes one HTML page, which opens the trace of each run and needs no other file. It reads the
    /// journals in the evaluation's folder, so it blocks.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn html_to(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        writeln!(out, "{HEAD}<style>{STYLE}</style></head><body><main><h1>Evaluation</h1>")?;
        let cells = |tag: &str, texts: &[String]| {
            String::from_iter(texts.iter().map(|it| format!("<{tag}>{}</{tag}>", escape(it))))
        };
        writeln!(
            out,
            r#"<div class="wide"><table id="scores"><tr>{}</tr>"#,
            cells("th", &COLUMNS.map(String::from))
        )?;
        for score in &self.scores {
            writeln!(
                out,
                r#"<tr class="{}">{}</tr>"#,
                if score.kind.is_some() { "kind" } else { "total" },
                cells("td", &score.cells())
            )?;
        }
        writeln!(out, "</table></div>")?;
        self.comparisons
            .iter()
            .try_for_each(|it| writeln!(out, "<p>{}</p>", escape(&self.describe(it))))?;

        let agents = Vec::from_iter(self.totals().map(|score| score.agent.clone()));
        writeln!(
            out,
            r#"<h2>Cases</h2><label><input id="only" type="checkbox"> Only those that failed or changed</label>"#
        )?;
        writeln!(
            out,
            r#"<div class="wide"><table id="cases"><tr><th>case</th>{}</tr>"#,
            cells("th", &agents)
        )?;
        self.write_cases(&mut out, &agents)?;
        let [before, _, after] = trace(&[])?;
        let viewer = json!([before, after]).to_string().replace('<', "\\u003c");
        writeln!(
            out,
            r#"</table></div></main><script id="viewer" type="application/json">{viewer}</script>"#
        )?;
        writeln!(
            out,
            r#"<dialog><form method="dialog"><strong></strong><button>Close</button></form><iframe title="Trace"></iframe></dialog>"#
        )?;
        writeln!(out, r#"<script type="module">{SCRIPT}</script></body></html>"#)?;
        out.flush()
    }

    fn write_cases(&self, out: &mut impl Write, agents: &[String]) -> io::Result<()> {
        let columns = Vec::from_iter(agents.iter().map(|agent| {
            (self.by_case(agent), self.comparisons.iter().find(|it| it.agent == *agent))
        }));
        for case in distinct(self.attempts.iter().map(|attempt| &attempt.case)) {
            write!(out, r#"<tr class="case"><th scope="row">{}</th>"#, escape(case))?;
            for (cases, comparison) in &columns {
                write!(out, "<td>")?;
                let changes =
                    comparison.iter().flat_map(|it| [("better", &it.better), ("worse", &it.worse)]);
                for (word, _) in changes
                    .filter(|(_, cases)| cases.binary_search_by(|it| it.as_str().cmp(case)).is_ok())
                {
                    write!(out, r#"<span class="change {word}">{word}</span>"#)?;
                }
                cases
                    .get(case)
                    .into_iter()
                    .flatten()
                    .try_for_each(|attempt| self.write_attempt(out, attempt))?;
                write!(out, "</td>")?;
            }
            writeln!(out, "</tr>")?;
        }
        Ok(())
    }

    fn write_attempt(&self, out: &mut impl Write, attempt: &Attempt) -> io::Result<()> {
        let verdict = match attempt.verdict {
            Verdict::Passed => "passed",
            Verdict::Failed => "failed",
            Verdict::Outage => "outage",
        };
        write!(
            out,
            r#"<details class="{verdict}"><summary><b>{verdict}</b> {}</summary><ul>"#,
            escape(&attempt.fault())
        )?;
        for finding in &attempt.findings {
            let (class, sign) = if finding.holds { ("holds", '✓') } else { ("fails", '✗') };
            write!(
                out,
                r#"<li class="{class}">{sign} {} <span>{}</span></li>"#,
                escape(&finding.check),
                escape(&finding.reason)
            )?;
        }
        write!(out, "</ul>")?;
        for (number, name) in (1..).zip(&attempt.journals).filter(|(_, name)| is_inside(name)) {
            let label = if attempt.journals.len() > 1 {
                format!("Open turn {number}")
            } else {
                "Open the run".into()
            };
            match Journal::new(self.folder.join(name)).read() {
                Ok(run) => {
                    let [_, data, _] = trace(run.stream())?;
                    write!(
                        out,
                        r#"<button type="button" value="{}">{label}</button>"#,
                        escape(name)
                    )?;
                    write!(out, r#"<script type="application/json">{data}</script>"#)?;
                }
                Err(_) => write!(out, "<p>{} cannot be read.</p>", escape(name))?,
            }
        }
        write!(out, "</details>")
    }
}
