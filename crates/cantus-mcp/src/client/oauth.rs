//! Signing in to a server.

use std::{
    error::Error,
    fmt,
    sync::{Arc, PoisonError},
};

use cantus_core::BoxFuture;
use reqwest::Url;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationRequest, AuthorizationSession, WWWAuthenticateParams,
};
use tokio::sync::Mutex;

type Failure = Box<dyn Error + Send + Sync>;
type Authorize = dyn Fn(String) -> BoxFuture<'static, Result<String, Failure>> + Send + Sync;

/// How a user signs in to an HTTP server: OAuth 2.1's authorization code flow, with PKCE.
#[derive(Clone)]
pub struct OAuth {
    request: AuthorizationRequest,
    authorize: Arc<Authorize>,
    grant: Arc<Grant>,
}

#[derive(Default)]
struct Grant {
    manager: Mutex<Option<AuthorizationManager>>,
    /// The `WWW-Authenticate` header of a refusal that no sign-in has answered yet.
    challenge: std::sync::Mutex<Option<String>>,
}

impl OAuth {
    /// `authorize` gets the URL for the user to open. It gives the whole URL that their browser
    /// then goes to, which starts with `redirect_uri`.
    pub fn new<F, E>(
        redirect_uri: impl Into<String>,
        authorize: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String, E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        Self {
            request: AuthorizationRequest::new(redirect_uri).with_client_name("cantus"),
            authorize: Arc::new(move |url| {
                let authorizing = authorize(url);
                Box::pin(async { authorizing.await.map_err(Into::into) })
            }),
            grant: Arc::default(),
        }
    }

    /// Signs in as a client that is registered already. By default one is registered on the spot.
    #[must_use]
    pub fn with_client(mut self, id: impl Into<String>, secret: Option<String>) -> Self {
        (self.request.client_id, self.request.client_secret) = (Some(id.into()), secret);
        self
    }

    /// Names the client by the URL of its metadata, to servers that take that.
    #[must_use]
    pub fn with_client_metadata_url(mut self, url: impl Into<String>) -> Self {
        self.request.client_metadata_url = Some(url.into());
        self
    }

    /// Asks for these scopes. By default it asks for those that the server names.
    #[must_use]
    pub fn with_scopes(mut self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.request.scopes = scopes.into_iter().map(Into::into).collect();
        self
    }

    /// A token is for one server, so each client starts with none.
    pub(super) fn signed_out(self) -> Self {
        Self { grant: Arc::default(), ..self }
    }

    /// The access token, refreshed if it has expired.
    pub(super) async fn token(&self) -> Option<String> {
        self.grant.manager.lock().await.as_ref()?.get_access_token().await.ok()
    }

    pub(super) fn challenge(&self, header: &str) {
        *self.open_challenge() = Some(header.to_owned());
    }

    fn open_challenge(&self) -> std::sync::MutexGuard<'_, Option<String>> {
        self.grant.challenge.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers the server's challenge, unless another request has done so.
    pub(super) async fn sign_in(&self, server: &str, may_refresh: bool) -> Result<(), Failure> {
        let mut kept = self.grant.manager.lock().await;
        let Some(challenge) = self.open_challenge().clone() else { return Ok(()) };
        let (server, mut request) = (Url::parse(server)?, self.request.clone());
        let asked = WWWAuthenticateParams::parse(&challenge, &server);
        let is_refreshed = match &*kept {
            Some(manager) if asked.is_insufficient_scope() => {
                request.scopes.extend(manager.get_current_scopes().await);
                let more = asked.scope.as_deref().unwrap_or_default().split_whitespace();
                request.scopes.extend(more.map(String::from));
                request.scopes.sort();
                request.scopes.dedup();
                false
            }
            Some(manager) => may_refresh && manager.refresh_token().await.is_ok(),
            None => false,
        };
        if !is_refreshed {
            let mut manager = AuthorizationManager::new(server).await?;
            let challenge = Some(challenge.as_str()).filter(|it| !it.is_empty());
            manager
                .set_metadata(manager.resolve_metadata_from_challenge(challenge).await?.metadata);
            let session =
                AuthorizationSession::new(manager, request).await.map_err(|(_, error)| error)?;
            let redirected = (self.authorize)(session.get_authorization_url().to_owned()).await?;
            session.handle_callback_url(redirected.trim()).await?;
            *kept = Some(session.auth_manager);
        }
        *self.open_challenge() = None;
        Ok(())
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").finish_non_exhaustive()
    }
}
