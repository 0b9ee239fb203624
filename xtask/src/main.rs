//! The project's chores: `cargo xtask --help`.

mod compatibility;
mod cross;
mod features;
mod package;
mod public_api;

use std::{path::PathBuf, process::Command};

use anyhow::Result;
use clap::{Args, Parser};
use xtask::{conda_install, root, run};

/// The benchmarks that need no model, data set or peer, each with a limit that keeps it quick.
const QUICK_BENCHES: [(&str, Option<usize>); 4] =
    [("loop", None), ("args", None), ("memory", Some(10_000)), ("journal", None)];

const FEATURES: [&str; 19] = [
    "bm25",
    "embedding",
    "sqlite",
    "postgres",
    "documents",
    "chats",
    "web",
    "terminal",
    "eval",
    "local",
    "openai",
    "anthropic",
    "gemini",
    "bedrock",
    "vertex",
    "prices",
    "mcp",
    "protobuf",
    "temporal",
];

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs every test that needs only Rust and the smallest models.
    Test,
    /// Lints and tests one crate, on the dependencies that the other tasks build.
    Check {
        /// The crate, such as `cantus-core`.
        package: String,
        /// Passed to the tests, as a filter or `--ignored` is.
        #[arg(allow_hyphen_values = true)]
        test_args: Vec<String>,
    },
    /// Runs the tests against real servers, peers' clients and a browser, which they install.
    E2e {
        /// Adds every kill, the feature matrix and the larger models.
        #[arg(long)]
        full: bool,
    },
    /// Writes the generated files: macro expansions, schemas, compiler messages and the API list.
    Codegen {
        /// Fails if one is stale, and writes nothing.
        #[arg(long)]
        check: bool,
    },
    /// Builds the librarian and installs the command, from the packages and from the git URL.
    Package,
    /// Checks the dependencies' licences, bans and sources with cargo-deny, which it installs.
    Deny,
    /// Lints the kernels for 64-bit Arm and tests them under QEMU, with a toolchain that it installs.
    Arm,
    /// Checks the features that need no C for Windows and macOS, with a toolchain that it installs.
    Cross,
    /// Runs a benchmark, or with no name the quick ones.
    Bench(Bench),
}

#[derive(Args)]
struct Bench {
    /// A file under xtask/bench/benches, such as `loop`.
    name: Option<String>,
    /// The data set, for benchmarks that read one.
    #[arg(long)]
    data: Option<PathBuf>,
    /// Caps the number of cases, or the size of generated data.
    #[arg(long)]
    limit: Option<usize>,
    /// The local model's id on the hub, for `tasks`, `calls` and `librarian`.
    #[arg(long)]
    model: Option<String>,
    /// Installs the peers and measures them in the same run.
    #[arg(long)]
    peers: bool,
    /// Prints one JSON object a line.
    #[arg(long)]
    json: bool,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Test => run(&mut cargo_test()),
        Task::Check { package, test_args } => check(&package, &test_args),
        Task::E2e { full } => e2e(full),
        Task::Codegen { check } => codegen(check),
        Task::Package => package::check(),
        Task::Deny => deny(),
        Task::Arm => xtask::arm::check(),
        Task::Cross => cross::check(),
        Task::Bench(bench) => match &bench.name {
            Some(name) => bench.run(name, None),
            None => QUICK_BENCHES.iter().try_for_each(|(name, limit)| bench.run(name, *limit)),
        },
    }
}

fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(root()).arg(subcommand);
    // `cargo run` sets these for xtask. Build scripts watch some of them, and would run again.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Every task that tests uses this one feature set, so that nothing is built twice.
fn cargo_test() -> Command {
    let mut test = cargo("test");
    test.args(["--workspace", "--all-features", "--no-fail-fast"]);
    test
}

fn check(package: &str, test_args: &[String]) -> Result<()> {
    let selection = ["-p", package, "-p", features::PACKAGE, "--all-features", "--tests", "--"];
    run(cargo("fmt").args(["--check", "-p", package]))?;
    run(cargo("clippy").args(selection).args(["-D", "warnings"]))?;
    run(cargo("test").args(selection).args(test_args))
}

/// End-to-end tests are `#[ignore]`d, and those for `--full` only have `full_` in their names.
fn e2e(full: bool) -> Result<()> {
    let mut test = cargo_test();
    test.args(["--tests", "--", "--ignored"]);
    if !full {
        // They mostly wait for their servers, so there are more at once than a small machine's cores.
        return run(test.args(["--test-threads=4", "--skip", "full_"]));
    }
    // The large models would not fit in memory side by side.
    run(test.arg("--test-threads=1").env("CANTUS_E2E_FULL", "1"))?;
    [""].iter().chain(&FEATURES).try_for_each(|feature| {
        run(cargo("clippy").args(["-p", "cantus", "--features", feature, "--", "-D", "warnings"]))
    })
}

/// Each generated file belongs to a test with `generated` in its name, which writes or checks it.
fn codegen(check: bool) -> Result<()> {
    let mut test = cargo_test();
    if !check {
        test.env("UPDATE_EXPECT", "1").env("TRYBUILD", "overwrite");
    }
    run(test.args(["--tests", "generated"]))?;
    features::check()?;
    public_api::refresh(check)
}

fn deny() -> Result<()> {
    let mut deny = Command::new(conda_install("cargo-deny", &["cargo-deny"])?.join("cargo-deny"));
    run(deny.current_dir(root()).args(["check", "licenses", "bans", "sources"]))
}

impl Bench {
    fn run(&self, name: &str, default_limit: Option<usize>) -> Result<()> {
        let mut bench = cargo("bench");
        bench.args(["--quiet", "-p", "cantus-bench", "--bench", name]);
        match name {
            "librarian" | "local" | "calls" | "tasks" => bench.args(["--features", "local", "--"]),
            "memory" | "recall" | "documents" => bench.args(["--features", "memory", "--"]),
            "recorded" | "scale" | "service" | "web" => bench.args(["--features", name, "--"]),
            "args" if self.peers => bench.args(["--features", "jsonschema", "--"]),
            _ => bench.arg("--"),
        };
        if let Some(data) = &self.data {
            bench.arg("--data").arg(std::path::absolute(data)?);
        }
        bench.args(self.model.iter().flat_map(|model| ["--model", model]));
        if let Some(limit) = self.limit.or(default_limit) {
            bench.arg(format!("--limit={limit}"));
        }
        run(bench.args(self.peers.then_some("--peers")).args(self.json.then_some("--json")))
    }
}
