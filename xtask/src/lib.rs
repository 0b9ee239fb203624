//! Runs programs, and installs the ones that tests and benchmarks need.

pub mod arm;
pub mod llama_cpp;
pub mod postgres;
pub mod temporal;

use std::{
    env, fs,
    hash::{BuildHasher, RandomState},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// Runs a program to its end, and fails if it does. What it prints goes to the terminal.
pub fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} failed: {status}");
    Ok(())
}

/// Runs a program to its end, and gives what it printed.
pub fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// A loopback port for a server that cannot pick its own. It lies below the range that the system
/// hands out, so no other test's connection or listener takes it first.
pub fn free_port() -> Result<u16> {
    let random = RandomState::new();
    let mut ports = (0..1_000).map(|attempt| 10_000 + (random.hash_one(attempt) % 20_000) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).context("no port is free")
}

/// Where installed programs are kept between runs: `CANTUS_TOOLS`, or `target/tools`.
pub fn tools() -> PathBuf {
    env::var_os("CANTUS_TOOLS").map_or_else(|| root().join("target/tools"), PathBuf::from)
}

/// The `bin` folder of the Python environment `name`, with `packages` from PyPI installed.
pub fn pip_install(name: &str, packages: &[&str]) -> Result<PathBuf> {
    install(name, packages, |prefix| run(new_pip(prefix)?.args(packages)))
}

/// Makes a Python environment at `prefix`, and gives the command that installs into it.
fn new_pip(prefix: &Path) -> Result<Command> {
    run(Command::new("python3").args(["-m", "venv"]).arg(prefix))?;
    let mut pip = Command::new(prefix.join("bin/pip"));
    pip.args(["install", "--quiet"]).stdout(std::io::stderr());
    Ok(pip)
}

/// The `bin` folder of the environment `name`, with `packages` from conda-forge installed.
pub fn conda_install(name: &str, packages: &[&str]) -> Result<PathBuf> {
    install(name, packages, |prefix| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]);
        run(micromamba.arg(prefix).args(packages).stdout(std::io::stderr()))
            .context("this needs micromamba on the PATH")
    })
}

/// Cargo, in the checkout, from a Rust `toolchain` of conda-forge's.
pub fn conda_cargo(name: &str, toolchain: &[&str]) -> Result<Command> {
    let bin = conda_install(name, toolchain)?;
    let mut cargo = Command::new(bin.join("cargo"));
    // Cargo prefers its own home's rustup proxies, unless that folder is on the path.
    let path = env::var_os("PATH").unwrap_or_default();
    cargo.env("PATH", env::join_paths([bin].into_iter().chain(env::split_paths(&path)))?);
    cargo.current_dir(root());
    Ok(cargo)
}

/// A command for `program`, of the npm `packages`, on a Node that is new enough for them. `node`
/// itself is a program, and can `require` them.
pub fn npm_program(name: &str, packages: &[&str], program: &str) -> Result<Command> {
    let node = conda_install("node", &["nodejs=22"])?;
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([node].into_iter().chain(env::split_paths(&inherited)))?;
    let bin = install(name, packages, |prefix| {
        fs::create_dir_all(prefix)?;
        let mut npm = Command::new("npm");
        npm.args([
            "install",
            "--global",
            "--loglevel=error",
            "--no-audit",
            "--no-fund",
            "--prefix",
        ]);
        run(npm.arg(prefix).args(packages).env("PATH", &path).stdout(std::io::stderr()))
    })?;
    let modules = bin.with_file_name("lib/node_modules");
    let path = env::join_paths([bin].into_iter().chain(env::split_paths(&path)))?;
    let mut command = Command::new(program);
    command.env("PATH", path).env("NODE_PATH", modules);
    Ok(command)
}

/// The command that runs `script`, a Python file of the checkout that imports `xtask/browser.py`.
pub fn browser_script(script: &str) -> Result<Command> {
    let mut python =
        Command::new(pip_install("playwright", &["playwright==1.66.1"])?.join("python"));
    python.env("PYTHONPATH", root().join("xtask")).arg(root().join(script));
    Ok(python)
}

fn install(name: &str, packages: &[&str], create: impl Fn(&Path) -> Result<()>) -> Result<PathBuf> {
    let prefix = tools().join(name);
    fs::create_dir_all(tools())?;
    // Tests run in parallel, and may ask for the same environment.
    let lock = fs::File::create(prefix.with_extension("lock"))?;
    lock.lock()?;
    let (stamp, wanted) = (prefix.join("installed.txt"), packages.join("\n"));
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        eprintln!("installing {}", packages.join(", "));
        create(&prefix)?;
        fs::write(stamp, wanted)?;
    }
    Ok(prefix.join("bin"))
}
