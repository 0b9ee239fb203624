//! Amazon Bedrock's address and signatures.

use std::{
    error::Error,
    iter::{empty, successors},
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::{Region, default_provider::credentials::DefaultCredentialsChain};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use reqwest::Url;
use tokio::sync::Mutex;

use crate::{
    Credential,
    client::ModelClient,
    files::{Delivery::Bytes, PDF},
    transport::{Auth, Provider, variable},
};

const PROVIDER: Provider = Provider {
    name: "bedrock",
    base_url_variable: Some("ANTHROPIC_BEDROCK_BASE_URL"),
    domains: &[".amazonaws.com"],
    is_reference: true,
    key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
    file_kinds: &[("image/", Bytes), (PDF, Bytes)],
    price_list: Some("aws"),
    ..Provider::BLANK
};

const REGION_VARIABLES: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
/// Credentials are fetched again this long before they expire.
const EXPIRY_MARGIN: Duration = Duration::from_secs(300);

pub(crate) fn client(model: String) -> ModelClient {
    let mut client = ModelClient::new(&PROVIDER, model);
    let options = client.endpoint.edit();
    if options.base_url.is_err() {
        let region = variable(&REGION_VARIABLES).ok_or(REGION_VARIABLES[0]);
        options.base_url =
            region.map(|it| format!("https://bedrock-runtime.{}.amazonaws.com", it.trim()));
    }
    if variable(PROVIDER.key_variables).is_none() {
        let signer = Arc::new(Signer::default());
        options.auth = Auth::Fetched(Arc::new(move |url, body| {
            let signer = signer.clone();
            Box::pin(async move { signer.sign(url, body).await.map_err(|error| causes(&*error)) })
        }));
    }
    client
}

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Default)]
struct Signer(Mutex<Option<Credentials>>);

impl Signer {
    async fn sign(&self, url: &Url, body: &str) -> Result<Credential, Failure> {
        let in_host = url.host_str().and_then(|host| {
            host.split('.').skip_while(|label| !label.starts_with("bedrock-runtime")).nth(1)
        });
        let region = in_host.map(str::to_owned).or_else(|| variable(&REGION_VARIABLES));
        let region = region.ok_or("no region: set AWS_REGION")?;
        let credentials = self.credentials(&region).await?;
        let identity = credentials.clone().into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(region.trim())
            .name("bedrock")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let request = SignableRequest::new(
            "POST",
            url.as_str(),
            empty(),
            SignableBody::Bytes(body.as_bytes()),
        )?;
        let (signed, _) = sign(request, &parameters.into())?.into_parts();
        let headers = signed.headers().map(|(name, value)| (name.to_owned(), value.to_owned()));
        Ok(Credential::signature(
            headers.collect(),
            credentials.session_token().unwrap_or_default(),
        ))
    }

    async fn credentials(&self, region: &str) -> Result<Credentials, Failure> {
        let mut kept = self.0.lock().await;
        let soon = SystemTime::now() + EXPIRY_MARGIN;
        if let Some(credentials) =
            kept.as_ref().filter(|it| it.expiry().is_none_or(|end| end > soon))
        {
            return Ok(credentials.clone());
        }
        let chain = DefaultCredentialsChain::builder().region(Region::new(region.to_owned()));
        Ok(kept.insert(chain.build().await.provide_credentials().await?).clone())
    }
}

/// The SDK's errors name their cause only in their sources.
fn causes(error: &dyn Error) -> String {
    let causes = successors(Some(error), |error| (*error).source());
    Vec::from_iter(causes.map(ToString::to_string)).join(": ")
}
