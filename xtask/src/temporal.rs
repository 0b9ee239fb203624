//! A Temporal server for tests and benchmarks.

use std::{
    env,
    ffi::OsStr,
    io::{Read, Seek},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

/// By default a shard looks for new tasks 20 times a second, and a development server has one.
pub const UNTHROTTLED: &str = "history.transferProcessorMaxPollRPS=100000";

/// The server picks ports for its inner services and binds them later, and it dies or hangs if
/// another process has taken one by then. Each start picks anew.
const STARTS: usize = 4;
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// The server at `CANTUS_TEMPORAL`, or else a development server on loopback, which stops when
/// this is dropped.
pub struct Temporal {
    address: String,
    /// What starts the server, if it is not a given one.
    command: Option<Command>,
    process: Option<Child>,
}

impl Temporal {
    /// The given server, or else a new one with `settings`.
    pub fn given_or_new(settings: &[&str]) -> Result<Self> {
        match env::var("CANTUS_TEMPORAL") {
            Ok(address) => Ok(Self::at(address)),
            Err(_) => Self::with_settings(settings),
        }
    }

    /// The server that is running at `address`.
    pub fn at(address: impl Into<String>) -> Self {
        Self { address: address.into(), command: None, process: None }
    }

    /// A new server that keeps its data in memory, with settings such as `limit.maxIDLength=255`.
    pub fn with_settings(settings: &[&str]) -> Result<Self> {
        Self::new(settings.iter().flat_map(|setting| ["--dynamic-config-value", setting]))
    }

    /// A new server whose data outlasts a [crash](Self::crash).
    pub fn with_file(database: &Path) -> Result<Self> {
        Self::new([OsStr::new("--db-filename"), database.as_os_str()])
    }

    fn new(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Self> {
        let mut command = Command::new(program()?);
        let port = crate::free_port()?.to_string();
        command.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", &port]);
        command.args(arguments).stdout(Stdio::null());
        let address = format!("127.0.0.1:{port}");
        let mut server = Self { address, command: Some(command), process: None };
        server.start()?;
        Ok(server)
    }

    /// Starts the server, and waits until the namespace `default` answers.
    pub fn start(&mut self) -> Result<()> {
        let mut log = tempfile::tempfile()?;
        for _ in 0..STARTS {
            let command = self.command.as_mut().context("this server is not ours")?;
            self.process = Some(command.stderr(log.try_clone()?).spawn()?);
            if self.comes_up()? {
                return Ok(());
            }
            self.crash();
        }
        let mut said = String::new();
        log.rewind().and_then(|()| log.read_to_string(&mut said))?;
        bail!("Temporal did not start in {STARTS} attempts: {:?}\n{said}", self.command)
    }

    fn comes_up(&mut self) -> Result<bool> {
        let deadline = Instant::now() + START_TIMEOUT;
        while Instant::now() < deadline {
            thread::sleep(Duration::from_millis(200));
            if self.process.as_mut().context("it was not started")?.try_wait()?.is_some() {
                break;
            }
            if self.cli(&["workflow", "count", "--command-timeout", "10s"]).is_ok() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Kills the server, if it was started here.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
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
        self.crash();
    }
}

fn program() -> Result<PathBuf> {
    Ok(crate::conda_install("temporal", &["temporalio-cli"])?.join("temporal"))
}
