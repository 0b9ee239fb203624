//! The command as a user runs it, on the journals of real runs.

mod agent_file;
mod commands;
mod decisions;
mod desk;
mod evaluate;
mod follow;
mod library;
mod live;
mod mock;
mod page;
mod trust;

use std::{
    path::Path,
    process::{Command, Output},
};

/// The command, to be run in `folder` with no colour setting from outside.
fn command(folder: &impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cantus"));
    command.current_dir(folder).args(arguments.split_whitespace());
    command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE").env_remove("CANTUS_TOKEN");
    command
        .env("OPENAI_API_KEY", "test")
        .env("XDG_DATA_HOME", folder.as_ref())
        .env("HOME", folder.as_ref());
    command
}

struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

fn cantus(folder: &impl AsRef<Path>, arguments: &str) -> Ran {
    command(folder, arguments).output().unwrap().into()
}
