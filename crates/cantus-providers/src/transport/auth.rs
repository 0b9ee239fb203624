use std::{fmt, sync::Arc};

use cantus_core::BoxFuture;

/// A secret that proves who is asking. `Debug` does not show it.
#[derive(Clone)]
pub struct Credential {
    pub(super) secret: String,
    pub(super) is_bearer: bool,
}

impl Credential {
    /// An API key, which goes in the header that the provider has for keys.
    pub fn key(key: impl Into<String>) -> Self {
        // Keys that were pasted or read from a file often end in a line break.
        Self { secret: key.into().trim().to_owned(), is_bearer: false }
    }

    /// A token for `Authorization: Bearer`, such as one from Microsoft Entra or Google OAuth.
    pub fn bearer(token: impl Into<String>) -> Self {
        Self { is_bearer: true, ..Self::key(token) }
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").finish_non_exhaustive()
    }
}

type Fetch = dyn Fn() -> BoxFuture<'static, Result<Credential, String>> + Send + Sync;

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
        Self::Fetched(Arc::new(move || {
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
