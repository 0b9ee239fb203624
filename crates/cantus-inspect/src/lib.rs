//! Reads the events of a cantus run: replay, summary, comparison and an HTML page.
//!
//! ```
//! use cantus_core::{Agent, Registry, blocking, testing::ScriptedModel};
//! use cantus_inspect::Inspector;
//!
//! let agent = Agent::builder(ScriptedModel::new().say("Hello.")).registry(Registry::new()).build();
//! let run = blocking::wait(agent.run("Hi"))?;
//!
//! let mut replay = Vec::new();
//! Inspector::new(run.stream()).replay_to(&mut replay)?;
//! assert!(String::from_utf8(replay)?.contains("Hello."));
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

// A new variant of one of core's enums must fail the lint in every match that does not name it.
#![warn(clippy::wildcard_enum_match_arm)]

mod agent_state;
mod diff;
mod facts;
mod narrator;
mod page;
mod run_state;
mod summary;
mod terminal;
mod timeline;
mod units;

use std::io::{self, BufWriter, Write};

use cantus_core::event::Event;

#[doc(hidden)]
pub use self::terminal::{Align, one_line, write_table};
pub use self::{diff::Diff, narrator::Narrator, summary::Summary, terminal::printable};

/// Shows a run: step by step, in brief, as a page, or beside another.
///
/// It takes any events of one run, such as those of a run that failed or is still going. Text from
/// a user, model or skill is escaped, so it cannot inject terminal codes or HTML.
///
/// ```no_run
/// # use cantus_inspect::Inspector;
/// # fn example(run: cantus_core::Run) -> std::io::Result<()> {
/// let inspector = Inspector::new(run.stream());
/// inspector.replay()?;
/// inspector.html_to(std::fs::File::create("run.html")?)?;
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Inspector<'a> {
    events: &'a [Event],
}

impl<'a> Inspector<'a> {
    /// An inspector of `events`, such as a run's [`stream`](cantus_core::Run::stream).
    pub fn new(events: &'a [Event]) -> Self {
        Self { events }
    }

    /// Prints the run step by step: what the model sent, what was coerced and what came back.
    ///
    /// # Errors
    /// If stdout cannot be written.
    pub fn replay(&self) -> io::Result<()> {
        self.replay_to(io::stdout().lock())
    }

    /// Writes what [`replay`](Self::replay) prints.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn replay_to(&self, out: impl Write) -> io::Result<()> {
        let mut narrator = Narrator::new(BufWriter::new(out));
        self.events.iter().try_for_each(|event| narrator.tell(event))?;
        narrator.finish()
    }

    /// Prints the outcome, steps, time and tokens, and the calls and failures of each skill.
    ///
    /// # Errors
    /// If stdout cannot be written.
    pub fn summary(&self) -> io::Result<()> {
        self.summary_to(io::stdout().lock())
    }

    /// Writes what [`summary`](Self::summary) prints. [`Summary`] holds the figures.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn summary_to(&self, mut out: impl Write) -> io::Result<()> {
        out.write_all(Summary::from_iter(self.events).to_string().as_bytes())?;
        out.flush()
    }

    /// Writes the run as one HTML page, which needs no other file and no network.
    ///
    /// # Errors
    /// If `out` fails.
    pub fn html_to(&self, out: impl Write) -> io::Result<()> {
        page::write(self.events, out)
    }

    /// Where the run of `other` differs from this one.
    pub fn diff(&self, other: &[Event]) -> Diff {
        Diff::new(self.events, other)
    }
}
