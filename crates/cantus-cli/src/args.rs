//! The command line.

use std::path::PathBuf;

use clap::{Args, ColorChoice, Parser, Subcommand, ValueHint::FilePath};
use clap_complete::Shell;

const EXIT_CODES: &str = "\
Exit codes:
  0  Done, whatever the run's outcome; for diff, the runs did the same
  1  For diff, the runs differ
  2  A wrong command line, or a file that cannot be read or written";

/// Reads, follows and compares the journals of cantus runs.
#[derive(Parser)]
#[command(name = "cantus", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// When to use colour; auto respects NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 10)]
    pub(crate) color: ColorChoice,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Tell a run step by step: what the model sent, what was coerced, what came back
    Replay {
        #[command(flatten)]
        source: JournalSource,
        /// Print each event as a line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Give a run's outcome, steps, time and tokens, and its calls and failures by skill
    Summary {
        #[command(flatten)]
        source: JournalSource,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Write a run as one HTML page that works offline
    Html {
        /// The run's journal
        #[arg(value_hint = FilePath)]
        journal: PathBuf,
        /// Where to write the page [default: stdout, or from a terminal, beside the journal]
        #[arg(short, long, value_name = "FILE", value_hint = FilePath)]
        output: Option<PathBuf>,
    },
    /// Show where two runs differ, and exit with 1 if they do
    Diff {
        /// The journal of the run that is marked -
        #[arg(value_hint = FilePath)]
        left: PathBuf,
        /// The journal of the run that is marked +
        #[arg(value_hint = FilePath)]
        right: PathBuf,
        /// Print one JSON object, with each differing text whole
        #[arg(long)]
        json: bool,
    },
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Args)]
pub(crate) struct JournalSource {
    /// The run's journal
    #[arg(value_hint = FilePath)]
    pub(crate) journal: PathBuf,
    /// Keep reading until the run ends or pauses
    #[arg(short, long)]
    pub(crate) follow: bool,
}
