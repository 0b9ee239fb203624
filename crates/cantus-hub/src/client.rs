//! The hub's HTTP interface, for one file.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
    thread,
    time::Duration,
};

use ureq::{
    Agent, Body, RequestBuilder,
    config::RedirectAuthHeaders,
    http::{Response, StatusCode},
    tls::{RootCerts, TlsConfig},
};

use crate::{Progress, disk::write_path, error::ErrorCause, settings::HubSettings};

const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A mirror may fetch a whole file before it sends the first byte.
const READ_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_RENAMES: usize = 5;

pub(crate) struct HubClient<'a> {
    agent: Agent,
    settings: &'a HubSettings,
    id: &'a str,
    name: &'a str,
}

impl<'a> HubClient<'a> {
    pub(crate) fn new(settings: &'a HubSettings, id: &'a str, name: &'a str) -> Self {
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .user_agent(concat!("cantus/", env!("CARGO_PKG_VERSION")))
            // Resuming counts bytes of the file, not of a compressed stream.
            .accept_encoding("identity")
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(READ_TIMEOUT));
        Self { agent: config.build().new_agent(), settings, id, name }
    }

    /// The commit that a branch or tag is at.
    pub(crate) fn commit_of(&self, revision: &str) -> Result<String, ErrorCause> {
        let mut url = self.url(revision);
        for _ in 0..MAX_RENAMES {
            // Only the hub names the commit, not the storage that it redirects to.
            let head = || self.agent.head(&url).config().max_redirects(0).build();
            let response = with_retries(|| self.send(head()))?;
            let commit = header(&response, "x-repo-commit").filter(|commit| is_commit(commit));
            match (commit, header(&response, "location")) {
                (Some(commit), _) => return Ok(commit.to_owned()),
                (_, Some(path)) if path.starts_with('/') => {
                    url = format!("{}{path}", self.settings.endpoint);
                }
                _ => break,
            }
        }
        Err(ErrorCause::NoCommit)
    }

    /// Downloads into `partial`, resuming after whatever an earlier attempt left there.
    pub(crate) fn fetch(&self, commit: &str, partial: &Path) -> Result<(), ErrorCause> {
        with_retries(|| {
            let offset = fs::metadata(partial).map_or(0, |file| file.len());
            let get = || self.agent.get(self.url(commit));
            let response = match offset {
                0 => self.send(get()),
                _ => match self.send(get().header("range", format!("bytes={offset}-"))) {
                    Err(ErrorCause::Status(416)) => self.send(get()),
                    rest => rest,
                },
            }?;
            match response.status() {
                StatusCode::OK => self.save(response.into_body(), partial, 0),
                StatusCode::PARTIAL_CONTENT => self.save(response.into_body(), partial, offset),
                status => Err(ErrorCause::Status(status.as_u16())),
            }
        })
    }

    fn save(&self, body: Body, partial: &Path, offset: u64) -> Result<(), ErrorCause> {
        let mut file = write_path(partial, |path| match offset {
            0 => File::create(path),
            _ => File::options().append(true).open(path),
        })?;
        let job = format!("Downloading {}/{}", self.id, self.name);
        let progress =
            Progress::new(job, offset.saturating_add(body.content_length().unwrap_or(0)));
        progress.advance(offset);
        let disk = |error| ErrorCause::Disk(partial.to_owned(), error);
        let (mut body, mut buffer) = (body.into_reader(), vec![0; 1 << 17]);
        loop {
            // A body that ends short of its stated length is an error here.
            match body.read(&mut buffer).map_err(ureq::Error::from)? {
                0 => return file.sync_all().map_err(disk),
                read => {
                    file.write_all(&buffer[..read]).map_err(disk)?;
                    progress.advance(read as u64);
                }
            }
        }
    }

    fn send(
        &self,
        mut request: RequestBuilder<ureq::typestate::WithoutBody>,
    ) -> Result<Response<Body>, ErrorCause> {
        if let Some(token) = &self.settings.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response = request.call()?;
        match (response.status().as_u16(), header(&response, "x-error-code")) {
            (0..=399, _) => Ok(response),
            (404, Some("RepoNotFound" | "RevisionNotFound")) => Err(ErrorCause::NoRepository),
            (404, _) => Err(ErrorCause::NotFound),
            (status @ (401 | 403), _) => Err(ErrorCause::Denied(status)),
            (status, _) => Err(ErrorCause::Status(status)),
        }
    }

    fn url(&self, revision: &str) -> String {
        let revision = revision.replace('/', "%2F");
        format!("{}/{}/resolve/{revision}/{}", self.settings.endpoint, self.id, self.name)
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn with_retries<T>(attempt: impl Fn() -> Result<T, ErrorCause>) -> Result<T, ErrorCause> {
    for delay in RETRY_DELAYS {
        match attempt() {
            Err(cause) if cause.is_transient() => thread::sleep(delay),
            outcome => return outcome,
        }
    }
    attempt()
}

pub(crate) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
