//! A Temporal server for tests and benchmarks.

use std::{
    env,
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

/// The server at `CANTUS_TEMPORAL`, or else a development server on loopback, which keeps its
/// data in memory and stops when this is dropped.
pub struct Temporal {
    address: String,
    process: Option<Child>,
}

impl Temporal {
    /// Returns once the namespace `default` answers.
    pub fn start() -> Result<Self> {
        match env::var("CANTUS_TEMPORAL") {
            Ok(address) => Ok(Self { address, process: None }),
            Err(_) => Self::with_settings(&[]),
        }
    }

    /// Always a development server, with dynamic settings such as `limit.maxIDLength=255`.
    pub fn with_settings(settings: &[&str]) -> Result<Self> {
        let mut start = Command::new(program()?);
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port().to_string();
        start.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &port]);
        start.args(settings.iter().flat_map(|setting| ["--dynamic-config-value", setting]));
        let process = start.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let server = Self { address: format!("127.0.0.1:{port}"), process: Some(process) };
        for _ in 0..300 {
            thread::sleep(Duration::from_millis(200));
            if server.cli(&["workflow", "count"]).is_ok() {
                return Ok(server);
            }
        }
        bail!("Temporal did not start: {start:?}")
    }

    /// The server's host and port.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Runs the `temporal` command against this server, and gives what it printed.
    pub fn cli(&self, arguments: &[&str]) -> Result<String> {
        let mut cli = Command::new(program()?);
        let output = cli.args(arguments).args(["--address", &self.address]).output();
        let output = output.with_context(|| format!("cannot start {cli:?}"))?;
        ensure!(output.status.success(), "{cli:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}

impl Drop for Temporal {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}

fn program() -> Result<PathBuf> {
    Ok(crate::conda_install("temporal", &["temporalio-cli"])?.join("temporal"))
}
