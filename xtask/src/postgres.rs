//! A Postgres server with pgvector, for tests and benchmarks.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result};

use crate::{conda_install, run};

/// The password of the user `cantus` on a server that is started here.
pub const PASSWORD: &str = "only-on-loopback";

/// A server, and the databases that were made on it. Dropping it removes them.
pub struct Postgres {
    bin: PathBuf,
    /// Of a database that is always there.
    url: String,
    /// The server's files, if it was started here.
    folder: Option<tempfile::TempDir>,
    databases: std::sync::Mutex<Vec<String>>,
}

impl Postgres {
    /// The server at `CANTUS_POSTGRES_URL`, which must name a superuser, or else a new one.
    pub fn given_or_new() -> Result<Self> {
        let Ok(url) = env::var("CANTUS_POSTGRES_URL") else { return Self::new() };
        Ok(Self { bin: install()?, url, folder: None, databases: Default::default() })
    }

    /// Installs a server and starts it on loopback. It offers TLS for the name `localhost`.
    pub fn new() -> Result<Self> {
        let port = crate::free_port()?;
        let url = format!("postgres://cantus:{PASSWORD}@127.0.0.1:{port}/postgres");
        let folder = tempfile::tempdir()?;
        let files = folder.path().to_owned();
        hand_over(&files)?;
        let server =
            Self { bin: install()?, url, folder: Some(folder), databases: Default::default() };

        fs::write(files.join("password"), PASSWORD)?;
        let initdb = "-D data -U cantus -A scram-sha-256 --pwfile password -E UTF8 --no-sync";
        run(server.command("initdb")?.args(initdb.split(' ')))?;
        let certify = "req -x509 -quiet -noenc -keyout data/server.key -out data/server.crt \
            -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";
        run(server.command("openssl")?.args(certify.split(' ')))?;
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nssl = on\n"
        );
        fs::write(files.join("data/postgresql.auto.conf"), settings)?;
        server.start()?;
        Ok(server)
    }

    /// Makes an empty database, and gives its URL.
    pub fn database(&self) -> Result<String> {
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
        let name = format!("cantus_{}_{now}", std::process::id());
        self.execute(&self.url, &format!("CREATE DATABASE {name}"))?;
        let mark = if self.url.contains('?') { '&' } else { '?' };
        let url = format!("{}{mark}dbname={name}", self.url);
        self.databases.lock().unwrap_or_else(|poisoned| poisoned.into_inner()).push(name);
        Ok(url)
    }

    /// Runs `sql` in the database at `url`.
    pub fn execute(&self, url: &str, sql: &str) -> Result<()> {
        let mut psql = Command::new(self.bin.join("psql"));
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--command", sql, url]);
        run(psql.stdout(Stdio::null()))
    }

    /// The server's certificate, which is its own authority.
    pub fn certificate(&self) -> Result<PathBuf> {
        Ok(self.files()?.join("data/server.crt"))
    }

    /// Stops the server as a crash would.
    pub fn crash(&self) -> Result<()> {
        run(self.command("pg_ctl")?.args(["stop", "-D", "data", "--mode", "immediate"]))
    }

    /// Stops the processes that serve the open connections with SIGSTOP, until the result is
    /// dropped. New connections still work.
    #[cfg(unix)]
    pub fn freeze_connections(&self) -> Result<Frozen> {
        // A given server's processes are not ours to signal.
        self.files()?;
        let sql = "SELECT pid FROM pg_stat_activity WHERE datname LIKE 'cantus%'";
        let mut psql = Command::new(self.bin.join("psql"));
        let listed = psql.args(["--no-psqlrc", "--tuples-only", "--command", sql, &self.url]);
        let listed = String::from_utf8(listed.output()?.stdout)?;
        let frozen = Frozen(listed.split_whitespace().map(str::parse).collect::<Result<_, _>>()?);
        frozen.signal("STOP")?;
        Ok(frozen)
    }

    /// Starts the server, and waits until it answers.
    pub fn start(&self) -> Result<()> {
        let started = run(self.command("pg_ctl")?.args(["start", "-D", "data", "--log", "log"]));
        let log = self.files()?.join("log");
        started.with_context(|| fs::read_to_string(log).unwrap_or_default())
    }

    fn files(&self) -> Result<&Path> {
        Ok(self.folder.as_ref().context("this server was not started here")?.path())
    }

    fn command(&self, program: &str) -> Result<Command> {
        let mut command = Command::new(self.bin.join(program));
        command.current_dir(self.files()?).stdout(Stdio::null());
        #[cfg(unix)]
        if is_root()? {
            use std::os::unix::process::CommandExt;
            command.uid(NOBODY).gid(NOBODY);
        }
        Ok(command)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let databases = self.databases.get_mut().map(std::mem::take).unwrap_or_default();
        let remove = |name| self.execute(&self.url, &format!("DROP DATABASE {name} (FORCE)"));
        let cleaned = match self.folder {
            Some(_) => self.crash(),
            None => databases.iter().try_for_each(remove),
        };
        if let Err(error) = cleaned {
            eprintln!("cannot clean up after Postgres: {error}");
        }
    }
}

/// Server processes that are stopped. Dropping this lets them continue.
#[cfg(unix)]
pub struct Frozen(Vec<u32>);

#[cfg(unix)]
impl Frozen {
    fn signal(&self, name: &str) -> Result<()> {
        // A process that was listed may have ended since, so it is enough that one is there.
        let script = r#"for pid; do kill -s "$0" "$pid" 2>/dev/null && sent=1; done; test "$sent""#;
        run(Command::new("sh").args(["-c", script, name]).args(self.0.iter().map(u32::to_string)))
    }
}

#[cfg(unix)]
impl Drop for Frozen {
    fn drop(&mut self) {
        if let Err(error) = self.signal("CONT") {
            eprintln!("cannot let Postgres continue: {error}");
        }
    }
}

/// Postgres refuses to run as root, so under root it runs as this user.
#[cfg(unix)]
const NOBODY: u32 = 65534;

#[cfg(unix)]
fn is_root() -> Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::uid(&tempfile::tempfile()?.metadata()?) == 0)
}

/// Gives `folder` to the user that the server runs as.
fn hand_over(folder: &Path) -> Result<()> {
    #[cfg(unix)]
    if is_root()? {
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}

/// Installs the server where the user that it runs as can reach it.
fn install() -> Result<PathBuf> {
    let packages = ["postgresql", "pgvector"];
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let is_private = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & 1 == 0);
        if is_root()? && crate::tools().ancestors().any(is_private) {
            let prefix = env::temp_dir().join("cantus-postgres");
            return conda_install(&prefix.to_string_lossy(), &packages);
        }
    }
    conda_install("postgres", &packages)
}
