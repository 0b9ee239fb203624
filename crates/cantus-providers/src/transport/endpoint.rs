//! A server's address, and the secrets that go to it and nowhere else.

use std::{fmt, net::IpAddr, time::Duration};

use cantus_core::model::{ModelError, ModelErrorKind as Kind};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use reqwest::{
    Proxy, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect,
};
use tokio::sync::OnceCell;

use super::{
    Auth, Credential, Provider,
    auth::{Scheme, is_secret},
    throttle::Throttle,
    variable,
};

/// Consoles, such as Azure's, show a whole request's URL where a base URL is wanted.
const ROUTES: [&str; 4] = ["/chat/completions", "/embeddings", "/messages", "/responses"];

#[derive(Clone)]
pub(crate) struct EndpointOptions {
    /// Or else the variable that would give it.
    pub(crate) base_url: Result<String, &'static str>,
    pub(crate) auth: Auth,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) proxy: Option<String>,
    pub(crate) retries: u32,
    pub(crate) throttle: Throttle,
    pub(crate) connect_timeout: Duration,
    pub(crate) idle_timeout: Duration,
}

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) provider: &'static Provider,
    pub(super) options: EndpointOptions,
    http: OnceCell<reqwest::Client>,
}

impl Endpoint {
    pub(crate) fn new(provider: &'static Provider) -> Self {
        let base_url = variable(provider.base_url_variable.as_slice());
        let options = EndpointOptions {
            base_url: base_url
                .or(provider.base_url.map(Into::into))
                .ok_or(provider.base_url_variable.unwrap_or_default()),
            auth: Auth::DefaultVariables,
            headers: Vec::new(),
            proxy: None,
            retries: 2,
            throttle: Throttle::default(),
            connect_timeout: Duration::from_secs(5),
            idle_timeout: Duration::from_secs(600),
        };
        Self { provider, options, http: OnceCell::new() }
    }

    pub(crate) fn edit(&mut self) -> &mut EndpointOptions {
        self.http.take();
        &mut self.options
    }

    pub(crate) fn check(&self) -> Result<(), ModelError> {
        self.base()?;
        self.proxy()?;
        self.headers(self.stored_credential()?.as_ref()).map(drop)
    }

    /// Whether this is the provider's own service, and not a server that imitates it.
    fn is_official_host(&self) -> bool {
        let is_own = |host: &str| self.provider.domains.iter().any(|end| host.ends_with(end));
        self.base().is_ok_and(|url| url.host_str().is_some_and(is_own))
    }

    pub(crate) fn is_reference_server(&self) -> bool {
        self.provider.is_reference && self.is_official_host()
    }

    /// Names the server in the span of the agent's request, if that is the current span.
    pub(crate) fn record_address(&self) {
        let span = tracing::Span::current();
        if span.metadata().is_some_and(|it| (it.target(), it.name()) == ("cantus", "chat"))
            && let Ok(url) = self.base()
        {
            span.record("server.address", url.host_str());
            span.record("server.port", url.port_or_known_default().map(i64::from));
        }
    }

    /// The base URL without the parts that may be secret.
    pub(crate) fn server(&self) -> Result<String, ModelError> {
        let url = self.base()?;
        Ok(format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/')))
    }

    pub(super) fn base(&self) -> Result<Url, ModelError> {
        let text = self.options.base_url.as_deref().map(str::trim);
        let text = text.map_err(|variable| invalid(format!("no base URL: set {variable}")))?;
        let text = match self.provider.bare_host_port {
            Some(_) if !text.contains("://") && text.contains(':') => format!("http://{text}"),
            Some(port) if !text.contains("://") => format!("http://{text}:{port}"),
            _ => text.to_owned(),
        };
        if !["http://", "https://"].iter().any(|scheme| text.to_lowercase().starts_with(scheme)) {
            return Err(invalid("bad base URL: it must start with http:// or https://"));
        }
        let mut url =
            Url::parse(&text).map_err(|error| invalid(format!("bad base URL: {error}")))?;
        let path = url.path().trim_end_matches('/');
        let path =
            ROUTES.iter().find_map(|route| path.strip_suffix(route)).unwrap_or(path).to_owned();
        url.set_path(&path);
        (self.provider.complete_url)(&mut url);
        Ok(url)
    }

    /// The URL of `path`, which may end in a query.
    pub(super) fn url(&self, path: &str) -> Result<Url, ModelError> {
        let mut url = self.base()?;
        let (path, query) = path.split_once('?').map_or((path, None), |(a, b)| (a, Some(b)));
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        let query: Vec<_> = url.query().into_iter().chain(query).collect();
        url.set_query((!query.is_empty()).then(|| query.join("&")).as_deref());
        Ok(url)
    }

    pub(super) async fn credential(
        &self,
        url: &Url,
        body: &str,
    ) -> Result<Option<Credential>, ModelError> {
        let Auth::Fetched(fetch) = &self.options.auth else { return self.stored_credential() };
        fetch(url, body).await.map(Some).map_err(|error| {
            ModelError::new(Kind::Authentication, format!("cannot get a credential: {error}"))
        })
    }

    fn stored_credential(&self) -> Result<Option<Credential>, ModelError> {
        let missing = |names| ModelError::new(Kind::Authentication, format!("no key: set {names}"));
        let key = match &self.options.auth {
            Auth::Fetched(_) => None,
            Auth::Fixed(credential) => return Ok(Some(credential.clone())),
            Auth::Variable(name) => Some(variable(&[name]).ok_or_else(|| missing(name.clone()))?),
            Auth::DefaultVariables => {
                let key = variable(self.provider.key_variables);
                let has_own = self.options.headers.iter().any(|(name, _)| is_secret(name));
                if key.is_none() && !has_own && self.is_official_host() {
                    return Err(missing(self.provider.key_variables.join(" or ")));
                }
                key
            }
        };
        Ok(key.map(Credential::key))
    }

    pub(super) fn headers(&self, credential: Option<&Credential>) -> Result<HeaderMap, ModelError> {
        let mut headers = HeaderMap::new();
        let mut set = |name: &str, value: &str| {
            let name = HeaderName::try_from(name).map_err(|_| invalid("a header's name is bad"))?;
            let mut value = HeaderValue::try_from(value)
                .map_err(|_| invalid(format!("the `{name}` header holds a control character")))?;
            value.set_sensitive(is_secret(name.as_str()));
            let full = |_| invalid("there are too many headers");
            headers.try_insert(name, value).map(drop).map_err(full)
        };
        set(CONTENT_TYPE.as_str(), "application/json")?;
        self.provider.headers.iter().try_for_each(|(name, value)| set(name, value))?;
        if let Some(Credential { secret, scheme }) = credential {
            match (scheme, self.provider.key_header) {
                (Scheme::Signature(headers), _) => {
                    headers.iter().try_for_each(|(name, value)| set(name, value))?;
                }
                (Scheme::Key, Some(name)) => set(name, secret)?,
                _ => set(AUTHORIZATION.as_str(), &format!("Bearer {secret}"))?,
            }
        }
        self.options.headers.iter().try_for_each(|(name, value)| set(name, value))?;
        Ok(headers)
    }

    fn proxy(&self) -> Result<Option<Proxy>, ModelError> {
        let proxy = self.options.proxy.as_ref().map(Proxy::all).transpose();
        proxy.map_err(|_| invalid("bad proxy URL"))
    }

    pub(super) async fn http(&self) -> Result<&reqwest::Client, ModelError> {
        let build = async || {
            let base = self.base()?;
            let builder = reqwest::Client::builder()
                .user_agent(concat!("cantus/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(self.options.connect_timeout)
                // A redirect would carry the providers' own key headers to another host.
                .redirect(redirect::Policy::none());
            let builder = match self.proxy()? {
                Some(proxy) => builder.proxy(proxy),
                None if !is_loopback(&base) => builder,
                None if base.scheme() == "https" => builder.no_proxy(),
                None => builder.no_proxy().tls_certs_only([]),
            };
            // Building reads the system's certificates from disk.
            let failed = || ModelError::new(Kind::Unavailable, "cannot set up an HTTP client");
            let built = tokio::task::spawn_blocking(|| builder.build()).await;
            built.map_err(|error| failed().with_source(error))?.map_err(|e| failed().with_source(e))
        };
        self.http.get_or_try_init(build).await
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoint").field("server", &self.server().ok()).finish_non_exhaustive()
    }
}

/// A model's name, escaped so that it stays one segment of a path.
pub(crate) fn path_segment(model: &str) -> String {
    const DELIMITERS: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'?').add(b'#').add(b'%');
    utf8_percent_encode(model, DELIMITERS).to_string()
}

fn invalid(message: impl Into<String>) -> ModelError {
    ModelError::new(Kind::InvalidRequest, message)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_providers_own_server_is_not_asked_without_a_key() {
        const ON_LOOPBACK: Provider = Provider {
            name: "test",
            base_url: Some("http://127.0.0.1:1"),
            domains: &["127.0.0.1"],
            key_variables: &["CANTUS_UNSET", "CANTUS_UNSET_TOO"],
            ..Provider::BLANK
        };
        let error = Endpoint::new(&ON_LOOPBACK).check().unwrap_err();
        assert_eq!(error.message(), "no key: set CANTUS_UNSET or CANTUS_UNSET_TOO");
    }
}
