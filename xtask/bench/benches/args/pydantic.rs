//! pydantic in a child process, which takes its turns with the other contenders.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use serde::Deserialize;

pub(crate) struct Pydantic(Child);

#[derive(Deserialize)]
pub(crate) struct Figures {
    pub(crate) version: String,
    /// The time of one call.
    pub(crate) ns: f64,
    /// The peak memory so far.
    pub(crate) mb: f64,
}

impl Pydantic {
    pub(crate) fn start() -> Result<Self> {
        let mut python =
            Command::new(xtask::pip_install("pydantic", &["pydantic>=2,<3"])?.join("python"));
        python.arg(xtask::root().join("xtask/peers/pydantic_args.py"));
        Ok(Self(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }

    pub(crate) fn time(&mut self, skill: &str, text: &str, calls: usize) -> Result<Figures> {
        let request = serde_json::json!([skill, text, calls]);
        writeln!(self.0.stdin.as_mut().context("no stdin")?, "{request}")?;
        let mut lines = BufReader::new(self.0.stdout.as_mut().context("no stdout")?).lines();
        Ok(serde_json::from_str(&lines.next().context("pydantic ended early")??)?)
    }
}

impl Drop for Pydantic {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        let _ = self.0.wait();
    }
}
