use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A peer in a child process, which reads and writes one JSON value a line.
#[derive(Debug)]
pub struct Dialogue {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Dialogue {
    /// Starts the peer, which must end when its input does.
    pub fn start(command: &mut Command) -> Result<Self> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = started.with_context(|| format!("cannot start {command:?}"))?;
        let lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        Ok(Self { child, lines })
    }

    /// Sends `request`, and waits for the answer.
    pub fn ask<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T> {
        writeln!(self.child.stdin.as_ref().context("no stdin")?, "{request}")?;
        self.listen()
    }

    /// Waits for the peer's next line.
    pub fn listen<T: DeserializeOwned>(&mut self) -> Result<T> {
        match self.lines.next() {
            Some(line) => Ok(serde_json::from_str(&line?)?),
            None => bail!("the peer ended early, with {}", self.child.wait()?),
        }
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.child.wait();
    }
}
