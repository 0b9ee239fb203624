//! Requests to the hub, for one file.
//!
//! hf-hub's own downloads cannot be configured: they ignore the system's certificates, never time
//! out, and send the token on to the storage that the hub redirects to.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
    time::Duration,
};

use ureq::{
    Agent, Body, RequestBuilder,
    config::RedirectAuthHeaders,
    http::Response,
    tls::{RootCerts, TlsConfig},
    typestate::WithoutBody,
};

use crate::{
    Progress,
    disk::{length, write_path},
    error::ErrorCause,
    settings::HubSettings,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A mirror may fetch a whole file before it sends the first byte.
const READ_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_RENAMES: usize = 5;

pub(crate) struct HubClient<'a> {
    agent: Agent,
    settings: &'a HubSettings,
    url: String,
    job: String,
    /// Kept here, so that it stays on the screen between attempts.
    bar: Option<Progress>,
}

impl<'a> HubClient<'a> {
    pub(crate) fn new(settings: &'a HubSettings, id: &str, revision: &str, name: &str) -> Self {
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .user_agent(concat!("cantus/", env!("CARGO_PKG_VERSION")))
            // Resuming counts bytes of the file, not of a compressed stream.
            .accept_encoding("identity")
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_per_read(Some(READ_TIMEOUT));
        let revision = revision.replace('/', "%2F");
        let url = format!("{}/{id}/resolve/{revision}/{name}", settings.endpoint);
        let job = format!("Downloading {id}/{name}");
        Self { agent: config.build().new_agent(), settings, url, job, bar: None }
    }

    /// The commit that the file would come from.
    pub(crate) fn commit(&self, timeout: Option<Duration>) -> Result<String, ErrorCause> {
        let mut url = self.url.clone();
        for _ in 0..MAX_RENAMES {
            // Only the hub names the commit, not the storage that it redirects to.
            let head = self.agent.head(&url).config().max_redirects(0).timeout_global(timeout);
            let response = self.send(head.build())?;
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
    pub(crate) fn fetch(&mut self, partial: &Path) -> Result<(), ErrorCause> {
        let (body, offset, total) = self.body_from(length(partial))?;
        let mut file = write_path(partial, |path| match offset {
            0 => File::create(path),
            _ => File::options().append(true).open(path),
        })?;
        let bar = self.bar.insert(Progress::new(self.job.clone(), total));
        bar.advance(offset);
        let disk = |error| ErrorCause::Disk(partial.to_owned(), error);
        let (mut body, mut buffer) = (body.into_reader(), vec![0; 1 << 17]);
        while let read @ 1.. = body.read(&mut buffer).map_err(ureq::Error::from)? {
            file.write_all(&buffer[..read]).map_err(disk)?;
            bar.advance(read as u64);
        }
        // A server may send less of a range than it was asked for.
        if length(partial) < total {
            return Err(ureq::Error::Io(io::ErrorKind::UnexpectedEof.into()).into());
        }
        file.sync_all().map_err(disk)
    }

    /// A body, the offset at which it starts, and the file's size, or 0 if that is unknown.
    fn body_from(&self, offset: u64) -> Result<(Body, u64, u64), ErrorCause> {
        let mut request = self.agent.get(&self.url);
        if offset > 0 {
            request = request.header("range", format!("bytes={offset}-"));
        }
        let response = match self.send(request) {
            Err(ErrorCause::Status(416)) if offset > 0 => return self.body_from(0),
            response => response?,
        };
        let total = header(&response, "content-range")
            .and_then(|range| range.strip_prefix(&format!("bytes {offset}-"))?.split_once('/'))
            .and_then(|(_, total)| total.parse().ok());
        let stated = response.body().content_length().unwrap_or(0);
        match (response.status().as_u16(), total) {
            (200, _) => Ok((response.into_body(), 0, stated)),
            (206, Some(total)) => Ok((response.into_body(), offset, total)),
            (206, None) if offset > 0 => self.body_from(0),
            (status, _) => Err(ErrorCause::Status(status)),
        }
    }

    fn send(&self, mut request: RequestBuilder<WithoutBody>) -> Result<Response<Body>, ErrorCause> {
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
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub(crate) fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
