use std::{fmt, sync::Arc};

use cantus_core::BoxFuture;
use reqwest::Url;

/// A secret that proves who is asking. `Debug` does not show it.
#[derive(Clone)]
pub struct Credential {
    pub(super) secret: String,
    pub(super) scheme: Scheme,
}

#[derive(Clone)]
pub(super) enum Scheme {
    Key,
    Bearer,
    /// The headers that sign one request.
    Signature(Vec<(String, String)>),
}

impl Credential {
    /// An API key, which goes in the header that the provider has for keys.
    pub fn key(key: impl Into<String>) -> Self {
        // Keys that were pasted or read from a file often end in a line break.
        Self { secret: key.into().trim().to_owned(), scheme: Scheme::Key }
    }

    /// A token for `Authorization: Bearer`, such as one from Microsoft Entra or Google OAuth.
    pub fn bearer(token: impl Into<String>) -> Self {
        Self { scheme: Scheme::Bearer, ..Self::key(token) }
    }

    /// A request's signature, whose `headers` may hold a `secret` to keep out of errors.
    pub(crate) fn signature(headers: Vec<(String, String)>, secret: &str) -> Self {
        Self { scheme: Scheme::Signature(headers), ..Self::key(secret) }
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").finish_non_exhaustive()
    }
}

/// Gives the credential for a request to this URL with this body.
type Fetch =
    dyn for<'a> Fn(&'a Url, &'a str) -> BoxFuture<'a, Result<Credential, String>> + Send + Sync;

/// Where an endpoint's credential comes from.
#[derive(Clone)]
pub(crate) enum Auth {
    /// The provider's usual environment variables.
    DefaultVariables,
    Variable(String),
    Fixed(Credential),
    Fetched(Arc<Fetch>),
}

impl Auth {
    pub(crate) fn fetched<F, E>(fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Credential, E>> + Send + 'static,
        E: fmt::Display,
    {
        Self::Fetched(Arc::new(move |_, _| {
            let fetching = fetch();
            Box::pin(async move { fetching.await.map_err(|error| error.to_string()) })
        }))
    }
}

/// A header or a query parameter with one of these in its name holds a secret.
const SECRET_NAMES: [&str; 8] = ["auth", "code", "cookie", "key", "pass", "secret", "sig", "token"];

pub(super) fn is_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|word| name.contains(word))
}
