//! From a URL to a pool of connections.

use std::{future::pending, pin::pin, time::Duration};

use cantus_core::memory::{MemoryError, MemoryErrorKind};
use deadpool_postgres::{Manager, Pool, Runtime};
use futures_util::future::{Either, select};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    PostgresError, Session,
    tls::{self, Trust},
};
use crate::{Result, tasks};

/// How long a call waits for a free connection.
const POOL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a connection waits for TCP to hear from the server.
const TCP_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT_SECONDS: u64 = 30;
const POOL_SIZE: usize = 10;

/// The way to a server.
pub struct Connections {
    pool: Pool,
    tls: MakeRustlsConnect,
    pub(super) query_timeout: Duration,
    /// Names the server in errors, without the password.
    pub(super) address: String,
}

impl Connections {
    /// Does `work` on a connection. The future must be polled to its end.
    pub async fn with<T>(
        &self,
        work: impl AsyncFnOnce(&Session) -> Result<T, PostgresError>,
    ) -> Result<T> {
        self.with_unless(pending(), work).await
    }

    /// Does `work` on a connection, unless the caller is `gone` before one is free. After a failure
    /// the connection is closed, since it may be frozen or in a transaction.
    pub(super) async fn with_unless<T>(
        &self,
        gone: impl Future<Output = ()>,
        work: impl AsyncFnOnce(&Session) -> Result<T, PostgresError>,
    ) -> Result<T> {
        let Self { pool, tls, query_timeout, address } = self;
        let client = match select(pin!(gone), pin!(pool.get())).await {
            Either::Left(_) => return Err(tasks::stopped()),
            Either::Right((client, _)) => client,
        };
        let client = client.map_err(|error| PostgresError::from(error).at(address))?;
        let session = Session::new(client, *query_timeout);
        work(&session).await.map_err(|error| {
            session.discard(tls.clone());
            error.at(address)
        })
    }

    /// Makes no connection yet.
    pub fn open(url: &str) -> Result<Self> {
        let mut url = Url::parse(url)?;
        let (mode, roots, size) =
            (url.take("sslmode"), url.take("sslrootcert"), url.take("pool_size"));
        let size = size.map_or(Some(POOL_SIZE), |size| size.parse().ok());
        let size = size.filter(|size| (1..=10_000).contains(size));
        let size = size.ok_or_else(|| invalid("its pool_size must be from 1 to 10000"))?;
        let seconds =
            url.take("query_timeout").map_or(Some(QUERY_TIMEOUT_SECONDS), |it| it.parse().ok());
        let seconds = seconds.filter(|seconds| (1..=86_400).contains(seconds));
        let seconds =
            seconds.ok_or_else(|| invalid("its query_timeout must be from 1 to 86400"))?;
        let (mode, verifies) = match mode.as_deref() {
            Some("disable") => (SslMode::Disable, false),
            None | Some("allow" | "prefer") if roots.is_none() => (SslMode::Prefer, false),
            None | Some("allow" | "prefer" | "require") => (SslMode::Require, roots.is_some()),
            Some("verify-ca" | "verify-full") => (SslMode::Require, true),
            Some(_) => return Err(invalid("its sslmode is not one that libpq has")),
        };
        let trust = match roots {
            _ if !verifies => Trust::Unverified,
            Some(path) if path != "system" => Trust::Roots(path),
            _ => Trust::System,
        };

        let mut config = url.into_config()?;
        let connect_timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let tcp_timeout = config.get_tcp_user_timeout().copied().unwrap_or(TCP_TIMEOUT);
        config.ssl_mode(mode).connect_timeout(connect_timeout).tcp_user_timeout(tcp_timeout);
        config.keepalives_idle(config.get_keepalives_idle().min(TCP_TIMEOUT));
        let (address, tls) = (address(&config), tls::connector(trust)?);
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(POOL_TIMEOUT))
            .create_timeout(Some(
                connect_timeout.saturating_mul(config.get_hosts().len().max(1) as u32),
            ))
            .build();
        let pool = pool.map_err(|error| invalid(&error.to_string()))?;
        Ok(Self { pool, tls, query_timeout: Duration::from_secs(seconds), address })
    }
}

/// A URL split into its server and its options, since the client refuses unknown options.
struct Url<'a> {
    server: &'a str,
    options: Vec<&'a str>,
}

impl<'a> Url<'a> {
    fn parse(url: &'a str) -> Result<Self> {
        let url = url.trim();
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid("it must start with postgres://"));
        }
        // Otherwise part of the password could be taken for the host, and shown in errors.
        let host = url.find('@').unwrap_or(0);
        let is_in_option =
            url[..host].split_once('?').is_some_and(|(_, query)| query.contains('='));
        if is_in_option || url.matches('@').count() > 1 {
            return Err(invalid("write an @ in the user, the password or an option as %40"));
        }
        let (server, options) =
            url.split_at(url[host..].find('?').map_or(url.len(), |at| host + at));
        let options = options.trim_start_matches('?').split('&');
        Ok(Self { server, options: options.filter(|option| !option.is_empty()).collect() })
    }

    fn take(&mut self, name: &str) -> Option<String> {
        let value = |option: &'a str| option.strip_prefix(name)?.strip_prefix('=');
        let last = self.options.extract_if(.., |option| value(option).is_some()).last()?;
        Some(percent_encoding::percent_decode_str(value(last)?).decode_utf8_lossy().into_owned())
    }

    fn into_config(self) -> Result<Config> {
        let url = format!("{}?{}", self.server, self.options.join("&"));
        url.parse().map_err(|error: tokio_postgres::Error| {
            invalid(&std::error::Error::source(&error).unwrap_or(&error).to_string())
        })
    }
}

fn address(config: &Config) -> String {
    let host = config.get_hosts().first().map_or_else(String::new, |host| match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.display().to_string(),
    });
    let port = config.get_ports().first().unwrap_or(&5432);
    format!("postgres://{host}:{port}/{}", config.get_dbname().unwrap_or_default())
}

pub(super) fn invalid(why: &str) -> MemoryError {
    MemoryError::new(MemoryErrorKind::Invalid, format!("the Postgres URL is wrong: {why}"))
}
