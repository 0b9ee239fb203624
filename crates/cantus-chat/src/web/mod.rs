//! An agent's chats as an HTTP service, for the Vercel AI SDK and for AG-UI.

mod ag_ui;
mod ai_sdk;
mod feed;
mod history;
mod input;
mod response;
mod routes;
mod runs;
mod trace;

use std::{
    convert::Infallible,
    error::Error,
    fmt,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use cantus_core::{Agent, BoxFuture, RunBuilder};
use http::{Request, Response, request::Parts};

pub use self::response::ChatBody;
use self::runs::Runs;
use crate::Chats;

type Identify = dyn Fn(&Parts) -> Option<String> + Send + Sync;
type Prepare = dyn Fn(RunBuilder, &Parts) -> RunBuilder + Send + Sync;

/// Serves an agent's [`Chats`] at `POST /api/chat` and `POST /ag-ui`. Mount it in axum with
/// `fallback_service` or `nest_service`. Clones share the runs that are under way.
///
/// Needs the feature `web`.
///
/// ```no_run
/// # use cantus_chat::{Chats, web::ChatService};
/// # async fn example(agent: cantus_core::Agent) -> Result<(), Box<dyn std::error::Error>> {
/// // A real service takes the user's name from what its authentication put in the request.
/// let service = ChatService::new(agent, Chats::new(), |_request| Some("me".into()));
/// let app = axum::Router::new().fallback_service(service.with_page());
/// axum::serve(tokio::net::TcpListener::bind("127.0.0.1:3000").await?, app).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ChatService {
    agent: Agent,
    chats: Chats,
    identify: Arc<Identify>,
    prepare: Arc<Prepare>,
    runs: Arc<Runs>,
    max_body_bytes: usize,
    max_runs_per_user: usize,
    has_page: bool,
    has_traces: bool,
    takes_edits: bool,
}

impl ChatService {
    /// `user` says whose request this is, as your own authentication knows it. `None` gets a 401.
    pub fn new(
        agent: Agent,
        chats: Chats,
        user: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self {
            agent,
            chats,
            identify: Arc::new(user),
            prepare: Arc::new(|run, _| run),
            runs: Arc::default(),
            max_body_bytes: 32 << 20,
            max_runs_per_user: 16,
            has_page: false,
            has_traces: false,
            takes_edits: false,
        }
    }

    /// Passes each run through `prepare` as it starts or resumes, to give it values or limits.
    #[must_use]
    pub fn with_run(
        self,
        prepare: impl Fn(RunBuilder, &Parts) -> RunBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { prepare: Arc::new(prepare), ..self }
    }

    /// Serves a chat page at `/`.
    #[must_use]
    pub fn with_page(self) -> Self {
        Self { has_page: true, ..self }
    }

    /// Shows users the trace of each of their runs. It has no system prompt and no error's words,
    /// but it has sub-agents' work, the skills' specs and answers that a guard held back.
    #[must_use]
    pub fn with_traces(self) -> Self {
        Self { has_traces: true, ..self }
    }

    /// Lets users change a call's arguments as they approve it. They can then run that skill on
    /// anything that its checks allow.
    #[must_use]
    pub fn with_edits(self) -> Self {
        Self { takes_edits: true, ..self }
    }

    /// Answers a larger request with 413. The default is 32 MiB.
    #[must_use]
    pub fn with_max_body_bytes(self, max_body_bytes: usize) -> Self {
        Self { max_body_bytes, ..self }
    }

    /// Answers with 429 when a user has this many runs going in this process. The default is 16.
    #[must_use]
    pub fn with_max_runs_per_user(self, max_runs_per_user: usize) -> Self {
        Self { max_runs_per_user, ..self }
    }

    /// Starts no more runs, and gives those that are going `grace` to end. The rest are left as a
    /// crash would leave them, to be resumed when a client attaches. Every stream then ends.
    pub async fn shut_down(&self, grace: Duration) {
        self.runs.shut_down(grace).await;
    }
}

impl<B> tower_service::Service<Request<B>> for ChatService
where
    B: http_body::Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    type Response = Response<ChatBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (service, (parts, body)) = (self.clone(), request.into_parts());
        let body = input::read(&parts, body, service.max_body_bytes);
        Box::pin(async { Ok(service.route(parts, body).await.unwrap_or_else(Response::from)) })
    }
}

impl fmt::Debug for ChatService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChatService").field("agent", &self.agent).finish_non_exhaustive()
    }
}
