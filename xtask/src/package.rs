//! Checks what a user installs: the packages, and the repository by its git URL.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use xtask::{root, run, tools};

use crate::cargo;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The smallest model, which shows that the program runs and not that it answers well.
const MODEL: &str = "local:HuggingFaceTB/SmolLM2-135M-Instruct";

pub(crate) fn check() -> Result<()> {
    let outside = tempfile::tempdir()?;
    let packages = unpack(&outside.path().join("packages"))?;
    let patches = packages.iter().map(|(name, folder)| format!("{name}.path = {folder:?}\n"));
    let patches = format!("[patch.crates-io]\n{}", String::from_iter(patches));
    fs::create_dir_all(outside.path().join("packages/.cargo"))?;
    fs::write(outside.path().join("packages/.cargo/config.toml"), patches)?;

    let folder_of = |name: &str| outside.path().join(format!("packages/{name}-{VERSION}"));
    let user = outside.path().join("packages/user");
    use_library(&user, &format!("version = {VERSION:?}"), &folder_of("cantus"))?;
    use_command(&user, &["--path", &folder_of("cantus-cli").to_string_lossy()])?;

    let (user, url) = (outside.path().join("user"), format!("file://{}", root().display()));
    use_library(&user, &format!("git = {url:?}"), &root().join("crates/cantus"))?;
    use_command(&user, &["--git", &url, "cantus-cli"])
}

/// Packages every published crate, and gives each one's name and unpacked folder. Building from
/// them then does what cargo's own verification would, with the features that users turn on.
fn unpack(into: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(root().join("crates"))? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    let mut package = cargo("package");
    package.args(["--no-verify", "--quiet", "--target-dir"]).arg(into);
    run(package.args(names.iter().flat_map(|name| ["--package", name])))?;
    let unpack = |name: String| {
        let folder = format!("{name}-{VERSION}");
        run(Command::new("tar")
            .current_dir(into)
            .args(["-xzf", &format!("package/{folder}.crate")]))?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(into.join(&folder).join(file).exists(), "the package of {name} has no {file}");
        }
        Ok((name, into.join(folder)))
    };
    names.into_iter().map(unpack).collect()
}

/// Builds and runs the librarian and the tour in a new crate, whose `cantus` comes from `source`.
fn use_library(user: &Path, source: &str, facade: &Path) -> Result<()> {
    let librarian = facade.join("examples/librarian/main.rs");
    let tour = root().join("tests/src/bin/tour.rs");
    let manifest = format!(
        r#"
        package = {{ name = "user", version = "0.0.0", edition = "2024" }}
        bin = [{{ name = "librarian", path = {librarian:?} }}, {{ name = "tour", path = {tour:?} }}]
        profile.dev = {{ debug = false, package.cantus-local.opt-level = 3 }}

        [dependencies]
        cantus = {{ {source}, features = ["local"] }}
        anyhow = "1"
        clap = {{ version = "4", features = ["derive"] }}
        futures-util = "0.3"
        serde = {{ version = "1", features = ["derive"] }}
        serde_json = "1"
        tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}
        "#
    );
    fs::create_dir_all(user)?;
    fs::write(user.join("Cargo.toml"), manifest)?;
    let program = |name| {
        let mut program = cargo_in(user, "run");
        program.args(["--bin", name, "--"]);
        program
    };
    expect(&mut program("tour"), "search_book")?;
    let request = ["--model", MODEL, "--journal", "run.jsonl", "Find 3 science fiction novels"];
    run(program("librarian").args(request))
}

/// Installs the `cantus` command, and has it read the librarian's journal.
fn use_command(user: &Path, source: &[&str]) -> Result<()> {
    run(cargo_in(user, "install").args(["--debug", "--root", "."]).args(source))?;
    expect(
        Command::new(user.join("bin/cantus")).current_dir(user).args(["summary", "run.jsonl"]),
        "answered",
    )
}

fn cargo_in(folder: &Path, subcommand: &str) -> Command {
    let mut cargo = cargo(subcommand);
    cargo.current_dir(folder).arg("--quiet").env("CARGO_TARGET_DIR", tools().join("outside"));
    cargo
}

fn expect(command: &mut Command, text: &str) -> Result<()> {
    let output = command.stderr(Stdio::inherit()).output()?;
    let printed = String::from_utf8(output.stdout)?;
    ensure!(
        output.status.success() && printed.contains(text),
        "{command:?} printed no {text:?}:\n{printed}"
    );
    Ok(())
}
