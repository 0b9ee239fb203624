//! `summary` and `diff` on folders of journals.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{ErrorKind, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use cantus::{
    Inspector,
    inspect::{Diff, Summary},
    model::Cost,
};
use cantus_inspect::{Align::Left, one_line, write_table};
use serde_json::json;
use walkdir::WalkDir;

use crate::{
    EXIT_ERROR, EXIT_RUNS_DIFFER, args::JournalSource, explain, print_to_stderr, source::load,
    write_json,
};

/// A journal names its format within so many bytes.
const HEADER_BYTES: u64 = 4096;

/// The journals at any depth, by their paths from `folder`. Other files are passed over.
fn journals(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    ensure!(
        folder.is_dir(),
        "{} is no folder, and a folder is compared only with another",
        folder.display()
    );
    let mut found = BTreeMap::new();
    for entry in WalkDir::new(folder).follow_links(true) {
        if entry.as_ref().is_err_and(leads_nowhere) {
            continue;
        }
        let (path, mut start) = (entry?.into_path(), Vec::new());
        if path.is_file() && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("jsonl")) {
            let read =
                File::open(&path).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut start));
            read.with_context(|| format!("cannot read {}", path.display()))?;
        }
        if String::from_utf8_lossy(&start).contains("\"cantus-journal\"") {
            found.insert(path.strip_prefix(folder)?.display().to_string(), path);
        }
    }
    ensure!(!found.is_empty(), "{} holds no journal", folder.display());
    Ok(found)
}

/// A link to nothing, or to a folder above it.
fn leads_nowhere(error: &walkdir::Error) -> bool {
    error.io_error().is_none_or(|error| error.kind() == ErrorKind::NotFound)
}

/// One damaged journal does not hide the others.
fn report_damage(error: &anyhow::Error, code: &mut ExitCode) {
    print_to_stderr(&format!("error: {}", explain(error)));
    *code = ExitCode::from(EXIT_ERROR);
}

pub(crate) fn summarize(
    out: &mut impl Write,
    folder: &Path,
    as_json: bool,
    code: &mut ExitCode,
) -> Result<()> {
    let mut runs = BTreeMap::new();
    for (name, journal) in journals(folder)? {
        let mut summary = Summary::new();
        let read = JournalSource { journal, follow: false }.read(|event| {
            summary.add(&event);
            Ok(())
        });
        match read {
            Ok(()) => drop(runs.insert(name, summary)),
            Err(error) => report_damage(&error, code),
        }
    }
    if as_json {
        return write_json(out, &json!({ "runs": runs }));
    }
    let row = |name: &str, outcome: String, runs: &[&Summary]| {
        let sum = |of: fn(&Summary) -> u64| runs.iter().map(|run| of(run)).sum::<u64>().to_string();
        let seconds: f64 = runs.iter().map(|run| run.running_time().as_secs_f64()).sum();
        let unknown = if runs.iter().any(|run| run.unreported_requests() > 0) { "+?" } else { "" };
        let tokens = sum(|run| run.usage().unwrap_or_default().total()) + unknown;
        let cost = runs.iter().map(|run| run.cost()).sum::<Option<Cost>>();
        let cost = cost.map_or("?".into(), |cost| cost.to_string());
        [
            name.into(),
            sum(Summary::steps),
            sum(Summary::calls),
            sum(Summary::failures),
            format!("{seconds:.1} s"),
            tokens,
            cost,
            outcome,
        ]
    };
    let mut rows = vec![
        ["journal", "steps", "calls", "failed", "time", "tokens", "cost", "outcome"]
            .map(String::from),
    ];
    rows.extend(
        runs.iter()
            .map(|(name, run)| row(name, format!("{:.60}", run.outcome().to_string()), &[run])),
    );
    let answered = runs.values().filter(|run| *run.outcome() == cantus::Outcome::Answered).count();
    rows.push(row(
        "all",
        format!("{answered} of {} answered", runs.len()),
        &Vec::from_iter(runs.values()),
    ));

    let mut table = String::new();
    write_table(&mut table, [Left; 8], rows)?;
    Ok(out.write_all(table.as_bytes())?)
}

/// A change of prompt or model is in every pair, so it is told once, apart from what the runs did.
pub(crate) fn compare(
    out: &mut impl Write,
    folders: [&Path; 2],
    as_json: bool,
    color: bool,
    code: &mut ExitCode,
) -> Result<()> {
    let (left, right) = (journals(folders[0])?, journals(folders[1])?);
    let only = |own: &BTreeMap<String, _>, other: &BTreeMap<String, _>| {
        Vec::from_iter(own.keys().filter(|name| !other.contains_key(*name)).cloned())
    };
    let (only_left, only_right) = (only(&left, &right), only(&right, &left));
    let (mut setups, mut differing, mut same) =
        (BTreeMap::<String, (Diff, BTreeSet<_>)>::new(), BTreeMap::new(), Vec::new());
    for (name, (one, other)) in
        left.iter().filter_map(|(name, path)| Some((name, (path, right.get(name)?))))
    {
        let mut diff = match load(one).and_then(|one| Ok(Inspector::new(&one).diff(&load(other)?)))
        {
            Ok(diff) => diff.with_color(color),
            Err(error) => {
                report_damage(&error, code);
                continue;
            }
        };
        let setup = diff.take_setup();
        if !setup.is_empty() {
            setups
                .entry(json!(setup)["differences"].to_string())
                .or_insert((setup, BTreeSet::new()))
                .1
                .insert(name);
        }
        if diff.is_empty() { same.push(name) } else { drop(differing.insert(name, diff)) }
    }
    let is_alike =
        setups.is_empty() && differing.is_empty() && only_left.is_empty() && only_right.is_empty();
    if !is_alike && *code == ExitCode::SUCCESS {
        *code = ExitCode::from(EXIT_RUNS_DIFFER);
    }
    if as_json {
        let setups = setups
            .values()
            .map(|(diff, runs)| json!({"differences": json!(diff)["differences"], "runs": runs}));
        let setups = Vec::from_iter(setups);
        let report = json!({"setups": setups, "differing": differing, "same": same, "only_left": only_left, "only_right": only_right});
        return write_json(out, &report);
    }
    let pairs = differing.len() + same.len();
    for (diff, runs) in setups.values() {
        writeln!(out, "== the setup of {} of {pairs} runs\n{diff:#}", runs.len())?;
    }
    for (name, diff) in &differing {
        writeln!(out, "== {}\n{diff:#}", one_line(name))?;
    }
    for (folder, names) in folders.iter().zip([only_left, only_right]) {
        names.iter().try_for_each(|name| {
            writeln!(out, "{}", one_line(&format!("only in {}: {name}", folder.display())))
        })?;
    }
    Ok(writeln!(out, "{} of {pairs} runs did something else", differing.len())?)
}
