//! `cantus eval`.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use cantus::{
    eval::{Case, Eval, Report, Verdict},
    model,
};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    EXIT_FALLS_SHORT, EXIT_OUTAGE, agent::Settings, args::EvalArgs, print_to_stderr, write_json,
};

pub(crate) async fn run(mut args: EvalArgs) -> Result<ExitCode> {
    ensure!((0.0..=1.0).contains(&args.min_rate), "--min-rate is from 0 to 1, such as 0.9");
    let is_agent =
        |path: &PathBuf| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
    let cases = args
        .files
        .pop_if(|last| !is_agent(last))
        .context("the file of cases is missing; it comes last")?;
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let folder = args.out.unwrap_or_else(|| Path::new("evals").join(name(&cases)));
    let mut eval = Eval::new(Case::read(&cases)?, &folder)
        .repeats(args.repeats.get())
        .concurrency(args.concurrency.get());
    eval = args.baseline.iter().fold(eval, Eval::baseline);

    let files =
        if args.files.is_empty() { vec![None] } else { args.files.iter().map(Some).collect() };
    for (at, file) in files.into_iter().enumerate() {
        let settings = Settings::load(file.cloned(), args.flags.clone())?.with_memory_in_ram();
        if at == 0 {
            eval = eval.judge(
                args.judge
                    .as_ref()
                    .map_or_else(|| settings.model(), |name| Ok(model::from_name(name, None)?))?,
            );
        }
        let is_unique = |file: &&PathBuf| {
            args.files.iter().filter(|other| name(other) == name(file)).count() == 1
        };
        let label = file
            .filter(is_unique)
            .map(|file| name(file))
            .or(file.map(|file| file.display().to_string()));
        eval = eval.agent(label.unwrap_or("agent".into()), settings.agent().await?);
    }

    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left{msg}")?);
    let (shown, mut failed) = (bar.clone(), 0);
    let eval = eval.progress(move |attempt, done, total| {
        failed += usize::from(attempt.verdict == Verdict::Failed);
        shown.set_length(total as u64);
        shown.set_position(done as u64);
        shown.set_message(format!(", {failed} failed"));
    });
    let report = eval.await;
    bar.finish_and_clear();
    let report = report?;

    write_files(&report, &folder)?;
    crate::ignore_closed_pipe(match args.json {
        true => write_json(&mut io::stdout(), &report),
        false => write!(io::stdout(), "{report}").map_err(Into::into),
    })?;
    print_to_stderr(&format!("\nOpen {} to see each run.", folder.join("report.html").display()));
    Ok(match (report.shortfall(args.min_rate), report.require(0.0)) {
        (Some(why), _) => {
            print_to_stderr(&format!("error: {why}"));
            ExitCode::from(EXIT_FALLS_SHORT)
        }
        (None, Err(_)) => ExitCode::from(EXIT_OUTAGE),
        (None, Ok(())) => ExitCode::SUCCESS,
    })
}

fn write_files(report: &Report, folder: &Path) -> Result<()> {
    let write = |name: &str, to: &dyn Fn(File) -> io::Result<()>| {
        File::create(folder.join(name))
            .and_then(to)
            .with_context(|| format!("cannot write {}", folder.join(name).display()))
    };
    write("report.html", &|file| report.html_to(file))?;
    write("report.json", &|mut file| file.write_all(&serde_json::to_vec(report)?))?;
    write("junit.xml", &|file| report.junit_to(file))
}
