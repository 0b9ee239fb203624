use std::{fmt, time::Duration};

use temporalio_client::{
    ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions, Url,
    errors::ClientConnectError,
};

use super::Client;
use crate::TemporalError;

const DEFAULT_PORT: u16 = 7233;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Sets up a [`Client`].
///
/// The connection uses TLS if its address starts with `https://`, or has no scheme and a key or
/// a certificate is set.
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    address: String,
    namespace: String,
    identity: Option<String>,
    api_key: Option<String>,
    tls: Option<TlsOptions>,
}

impl ClientBuilder {
    pub(super) fn new(address: String) -> Self {
        Self { address, namespace: "default".into(), identity: None, api_key: None, tls: None }
    }

    /// Uses this namespace, and not `default`.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Names this process in Temporal's histories. A worker's default is its pid and its host.
    pub fn identity(self, identity: impl Into<String>) -> Self {
        Self { identity: Some(identity.into()), ..self }
    }

    /// Sends this key with each request, as Temporal Cloud asks.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into().trim().to_owned()), ..self }
    }

    /// Trusts this authority, in PEM, in place of the system's.
    pub fn root_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.get_or_insert_default().server_root_ca_cert = Some(pem.into());
        self
    }

    /// Proves who the client is with this certificate and private key, both in PEM.
    pub fn client_certificate(
        mut self,
        certificate: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        let identity = ClientTlsOptions::builder()
            .client_cert(certificate.into())
            .client_private_key(key.into());
        self.tls.get_or_insert_default().client_tls_options = Some(identity.build());
        self
    }

    /// Expects this name in the server's certificate, in place of the address's host.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.tls.get_or_insert_default().domain = Some(name.into());
        self
    }

    /// Connects.
    ///
    /// # Errors
    /// If a setting is wrong, or the server cannot be reached or refuses the key.
    pub async fn connect(self) -> Result<Client, TemporalError> {
        // The SDK would leave out a key that is no valid header, and say nothing.
        if self
            .api_key
            .as_ref()
            .is_some_and(|key| key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()))
        {
            return Err(TemporalError::invalid(
                "the API key is empty, or holds a character that no key has",
            ));
        }
        let url = self.url()?;
        let what = format!("connect to Temporal at {}", url.origin().ascii_serialization());
        let tls = (url.scheme() == "https").then(|| self.tls.unwrap_or_default());
        let options = ConnectionOptions::new(url)
            .maybe_identity(self.identity)
            .maybe_tls_options(tls)
            .maybe_api_key(self.api_key)
            .connect_timeout(CONNECT_TIMEOUT);
        let connection = Connection::connect(options.build()).await.map_err(|error| {
            if let ClientConnectError::SystemInfoCallError(status) = error {
                return TemporalError::of_sdk(&what, status);
            }
            TemporalError::of_sdk(&what, error)
        })?;
        let client =
            temporalio_client::Client::new(connection, ClientOptions::new(self.namespace).build());
        client.map(Client).map_err(TemporalError::invalid)
    }

    /// No error quotes the address, in case it holds a secret.
    fn url(&self) -> Result<Url, TemporalError> {
        let invalid = |fault: &dyn fmt::Display| {
            TemporalError::invalid(format!(
                "Temporal's address must be like `localhost:7233` or `https://host:7233`: {fault}"
            ))
        };
        let address = self.address.trim();
        let url = if address.contains("://") {
            Url::parse(address)
        } else {
            let scheme =
                if self.api_key.is_some() || self.tls.is_some() { "https" } else { "http" };
            let has_port = address.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
            let port = if has_port { String::new() } else { format!(":{DEFAULT_PORT}") };
            Url::parse(&format!("{scheme}://{address}{port}"))
        };
        let url = url.map_err(|error| invalid(&error))?;
        match url.scheme() {
            _ if !url.username().is_empty() || url.password().is_some() => {
                Err(invalid(&"give a key to `api_key`"))
            }
            "http" if self.tls.is_some() => Err(invalid(&"certificates need `https`")),
            "http" | "https" => Ok(url),
            _ => Err(invalid(&"its scheme is another")),
        }
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBuilder").field("namespace", &self.namespace).finish_non_exhaustive()
    }
}
