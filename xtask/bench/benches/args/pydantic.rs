//! pydantic in a child process, which takes its turns with the other contenders.

use std::process::Command;

use anyhow::Result;
use cantus_bench::Dialogue;
use serde::Deserialize;

pub(crate) struct Pydantic(Dialogue);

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
        Dialogue::start(&mut python).map(Self)
    }

    pub(crate) fn time(&mut self, skill: &str, text: &str, calls: usize) -> Result<Figures> {
        self.0.ask(&serde_json::json!([skill, text, calls]))
    }
}
