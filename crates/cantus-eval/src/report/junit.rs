use std::io::{self, BufWriter, Write};

use cantus_inspect::printable;

use super::{Report, Score, by};
use crate::Verdict;

/// Text for XML or HTML, in an element or a quoted attribute.
pub(super) fn escape(text: &str) -> String {
    let replacements = [
        ("&", "&amp;"),
        ("<", "&lt;"),
        (">", "&gt;"),
        ("\"", "&quot;"),
        ("\u{fffe}", "\u{fffd}"),
        ("\u{ffff}", "\u{fffd}"),
    ];
    replacements
        .iter()
        .fold(printable(text).into_owned(), |text, (sign, entity)| text.replace(sign, entity))
}

impl Report {
    /// Writes JUnit's XML, with a suite for each agent. An outage is an error, and not a failure.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn junit_to(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>")?;
        for Score { agent, passed, failed, outages, .. } in self.totals() {
            let (suite, tests) = (escape(agent), passed + failed + outages);
            writeln!(
                out,
                r#"  <testsuite name="{suite}" tests="{tests}" failures="{failed}" errors="{outages}">"#
            )?;
            for attempt in by(&self.attempts, agent) {
                let repeat = if attempt.repeat > 1 {
                    format!(" #{}", attempt.repeat)
                } else {
                    String::new()
                };
                let (name, seconds) = (escape(&attempt.case) + &repeat, attempt.seconds);
                write!(
                    out,
                    r#"    <testcase classname="{suite}" name="{name}" time="{seconds:.3}">"#
                )?;
                if attempt.verdict != Verdict::Passed {
                    let tag = if attempt.verdict == Verdict::Outage { "error" } else { "failure" };
                    let faults = attempt.findings.iter().filter(|finding| !finding.holds);
                    let faults = String::from_iter(
                        faults.map(|it| format!("{}: {}\n", it.check, it.reason)),
                    );
                    let (message, body) = (
                        escape(&attempt.fault()),
                        escape(&(faults + &attempt.journals.join("\n"))),
                    );
                    write!(out, r#"<{tag} message="{message}">{body}</{tag}>"#)?;
                }
                writeln!(out, "</testcase>")?;
            }
            writeln!(out, "  </testsuite>")?;
        }
        writeln!(out, "</testsuites>")?;
        out.flush()
    }
}
