//! The cantus command: chats with an agent, serves it, and reads its journals.

// A new variant of one of core's enums must fail the lint in every match that does not name it.
#![warn(clippy::wildcard_enum_match_arm)]

mod agent;
mod args;
mod ask;
mod evaluate;
mod folders;
mod guard;
mod live;
mod source;

use std::{
    fmt::Display,
    fs::{self, File},
    io::{self, BufWriter, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anstream::AutoStream;
use anyhow::{Context, Result, ensure};
use cantus::{
    Inspector, Journal,
    eval::Case,
    inspect::{Narrator, Summary, printable},
};
use clap::{ColorChoice, CommandFactory, Parser};
use serde::Serialize;

use self::{
    args::{Cli, Command, JournalSource, Report},
    source::load,
};

const EXIT_RUNS_DIFFER: u8 = 1;
const EXIT_NO_ANSWER: u8 = 1;
const EXIT_FALLS_SHORT: u8 = 1;
const EXIT_ERROR: u8 = 2;
const EXIT_OUTAGE: u8 = 3;

fn main() -> ExitCode {
    let message = match Cli::try_parse() {
        Err(help) if !help.use_stderr() => help.exit(),
        // clap quotes the arguments, which may hold control characters, so its error is escaped
        // too.
        Err(usage) => usage.to_string(),
        Ok(Cli { command, color }) => {
            let mut code = ExitCode::SUCCESS;
            let done = match command {
                Command::Agent(command) => live::run(*command, color).map(|given| code = given),
                Command::Report(command) => report(command, color, &mut code),
            };
            match done {
                Err(error) if !is_closed_pipe(&error) => format!("error: {}", explain(&error)),
                _ => return code,
            }
        }
    };
    print_to_stderr(message.trim_end());
    ExitCode::from(EXIT_ERROR)
}

/// Sets `code` before it prints, so that `cantus diff a b | head` keeps its verdict.
fn report(command: Report, color: ColorChoice, code: &mut ExitCode) -> Result<()> {
    let color = match color {
        ColorChoice::Auto => AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never,
        ColorChoice::Always => true,
        ColorChoice::Never => false,
    };
    let is_live =
        matches!(command, Report::Replay { source: JournalSource { follow: true, .. }, .. });
    let buffer = if is_live { 0 } else { 1 << 16 };
    let mut out = BufWriter::with_capacity(buffer, AutoStream::always(io::stdout().lock()));
    match command {
        Report::Replay { source, json: true } => {
            source.read(|event| write_json(&mut out, &event))?
        }
        Report::Replay { source, json: false } => {
            let mut narrator = Narrator::new(&mut out).with_color(color);
            source.read(|event| Ok(narrator.tell(&event)?))?;
            narrator.finish()?;
        }
        Report::Summary { source, json } if source.journal.is_dir() => {
            folders::summarize(&mut out, &source.journal, json, code)?
        }
        Report::Summary { source, json } => {
            let mut summary = Summary::new();
            source.read(|event| {
                summary.add(&event);
                Ok(())
            })?;
            write_report(&mut out, &summary, json)?;
        }
        Report::Html { journal, output } => write_page(&mut out, &journal, output)?,
        Report::Case { journal } => {
            let id = journal.file_stem().unwrap_or_default().to_string_lossy();
            write_json(&mut out, &Case::from_run(id, &Journal::new(&journal).read()?))?;
        }
        Report::Diff { left, right, json } if left.is_dir() || right.is_dir() => {
            folders::compare(&mut out, [&left, &right], json, color, code)?
        }
        Report::Diff { left, right, json } => {
            let diff = Inspector::new(&load(&left)?).diff(&load(&right)?).with_color(color);
            if !diff.is_empty() {
                *code = ExitCode::from(EXIT_RUNS_DIFFER);
            }
            write_report(&mut out, &diff, json)?;
        }
        Report::Completions { shell } => {
            // The generator panics if a write fails.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "cantus", &mut script);
            out.write_all(&script)?;
        }
    }
    Ok(out.flush()?)
}

fn write_report(
    out: &mut impl Write,
    report: &(impl Display + Serialize),
    json: bool,
) -> Result<()> {
    if json { write_json(out, report) } else { Ok(write!(out, "{report}")?) }
}

fn write_json(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    Ok(writeln!(out, "{}", printable(&serde_json::to_string(value)?))?)
}

fn write_page(out: &mut impl Write, journal: &Path, output: Option<PathBuf>) -> Result<()> {
    let events = load(journal)?;
    let inspector = Inspector::new(&events);
    let beside = || io::stdout().is_terminal().then(|| journal.with_extension("html"));
    let Some(path) = output.or_else(beside) else { return Ok(inspector.html_to(out)?) };
    let is_journal =
        fs::canonicalize(&path).is_ok_and(|path| fs::canonicalize(journal).ok() == Some(path));
    ensure!(!is_journal, "the page would overwrite the journal {}", journal.display());
    let written = File::create(&path).and_then(|file| inspector.html_to(file));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    print_to_stderr(&format!("wrote {}", path.display()));
    Ok(())
}

/// An error with its causes. Many errors already quote theirs.
fn explain(error: &anyhow::Error) -> String {
    let add = |text: String, cause: String| {
        if text.contains(&cause) { text } else { format!("{text}: {cause}") }
    };
    error.chain().map(ToString::to_string).reduce(add).unwrap_or_default()
}

/// Escapes `message` and writes it to stderr, ignoring a failure.
fn print_to_stderr(message: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(message));
}

/// A reader that has left, as `head` does, must not change the exit code.
fn ignore_closed_pipe(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| if is_closed_pipe(&error) { Ok(()) } else { Err(error) })
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
