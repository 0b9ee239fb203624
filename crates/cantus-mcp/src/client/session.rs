//! A connection that outlasts its server: it is made again, and signs in, as requests need.

use std::{sync::Arc, time::Duration};

use rmcp::{Peer, RoleClient, ServiceError};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Client, http,
    link::Link,
    listener::Listener,
    target::{Address, Target},
};
use crate::{McpError, McpErrorKind as Kind};

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// For one request, which may need a token and then more scopes.
const MAX_SIGN_INS: usize = 2;

pub(super) struct Session {
    pub(super) target: Target,
    pub(super) listener: Arc<Listener>,
    pub(super) closed: CancellationToken,
    /// For a request that is no call.
    timeout: Duration,
    connect_timeout: Duration,
    current: Mutex<Current>,
}

struct Current {
    link: Option<Arc<Link>>,
    /// The least time between the last start and the next.
    backoff: Duration,
    last_start: Instant,
}

impl Session {
    pub(super) fn new(client: &Client) -> Self {
        Self {
            target: client.target.clone(),
            listener: Arc::new(Listener::new(client.takes_questions)),
            closed: CancellationToken::new(),
            timeout: client.timeout,
            connect_timeout: client.connect_timeout,
            current: Mutex::new(Current {
                link: None,
                backoff: Duration::ZERO,
                last_start: Instant::now(),
            }),
        }
    }

    /// The link to the server, which is started or reached again if it has gone away.
    pub(super) async fn link(&self) -> Result<Arc<Link>, McpError> {
        let linked = self.closed.run_until_cancelled(async {
            let mut current = self.current.lock().await;
            if let Some(link) = current.link.take_if(|link| !link.is_usable()) {
                tracing::warn!(server = self.target.name(), "connecting to an MCP server again");
                drop(link);
            }
            if let Some(link) = &current.link {
                return Ok(link.clone());
            }
            sleep_until(current.last_start + current.backoff).await;
            // A server that lasted is started again at once.
            let lasted = current.last_start.elapsed() > 2 * MAX_BACKOFF;
            let doubled = (2 * current.backoff).clamp(FIRST_BACKOFF, MAX_BACKOFF);
            current.backoff = if lasted { FIRST_BACKOFF } else { doubled };
            current.last_start = Instant::now();
            let open = || {
                self.within(self.connect_timeout, Link::open(&self.target, self.listener.clone()))
            };
            let link = Arc::new(self.signed_in(open).await?);
            // It may have come back with other tools.
            self.listener.tools_changed.send_replace(());
            Ok(current.link.insert(link).clone())
        });
        let closed = || Err(self.target.error(Kind::Unavailable, "the connection is closed"));
        Box::pin(linked).await.unwrap_or_else(closed)
    }

    /// Makes a request that is no call.
    pub(super) async fn request<T, F>(
        &self,
        send: impl Fn(Peer<RoleClient>) -> F,
    ) -> Result<T, McpError>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        self.request_within(self.timeout, send).await
    }

    pub(super) async fn request_within<T, F>(
        &self,
        limit: Duration,
        send: impl Fn(Peer<RoleClient>) -> F,
    ) -> Result<T, McpError>
    where
        F: Future<Output = Result<T, ServiceError>>,
    {
        let (link, send) = (&self.link().await?, &send);
        let attempt =
            || async move { send(link.peer.clone()).await.map_err(|it| self.error(link, &it)) };
        self.signed_in(|| self.within(limit, attempt())).await
    }

    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, McpError>>,
    ) -> Result<T, McpError> {
        let timed_out =
            |_| Err(self.target.error(Kind::Timeout, &format!("no answer in {limit:?}")));
        timeout(limit, work).await.unwrap_or_else(timed_out)
    }

    /// Makes `attempt` again after signing in, if the server refused it for want of that. Such a
    /// request has had no effect.
    pub(super) async fn signed_in<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, McpError>
    where
        F: Future<Output = Result<T, McpError>>,
    {
        if let (Some(oauth), Address::Url(url)) = (&self.target.oauth, &self.target.address) {
            for sign_ins in 0..MAX_SIGN_INS {
                match attempt().await {
                    Err(error) if error.kind() == Kind::Authentication => {}
                    result => return result,
                }
                let signed_in = Box::pin(oauth.sign_in(url, sign_ins == 0)).await;
                signed_in.map_err(|error| self.target.error_from(Kind::Authentication, &*error))?;
            }
        }
        attempt().await
    }

    pub(super) async fn close(&self) {
        self.closed.cancel();
        let link = self.current.lock().await.link.take();
        if let Some(link) = link {
            link.close().await;
        }
    }

    /// Retires `link` too, if the error shows that it is of no more use.
    #[expect(clippy::wildcard_enum_match_arm, reason = "any other is a protocol error")]
    pub(super) fn error(&self, link: &Link, error: &ServiceError) -> McpError {
        let error = match error {
            ServiceError::McpError(error) => self
                .target
                .error(Kind::Protocol, &format!("{} (code {})", error.message, error.code.0)),
            ServiceError::TransportClosed => {
                self.target.error(Kind::Unavailable, "the connection is closed")
            }
            ServiceError::TransportSend(cause) => http::send_error(&self.target, &*cause.error),
            other => self.target.error_from(Kind::Protocol, other),
        };
        if error.kind() == Kind::Unavailable {
            link.retire();
        }
        error
    }
}
