//! The address of Google's Vertex AI, and its tokens.

use std::sync::Arc;

use google_cloud_auth::credentials::{AccessTokenCredentials, Builder};
use reqwest::Url;
use tokio::sync::OnceCell;

use crate::{
    Credential,
    client::ModelClient,
    files::{Delivery::Bytes, PDF},
    gemini,
    transport::{Auth, Provider, variable},
};

pub(crate) const GEMINI: Provider = Provider {
    name: "vertex",
    base_url_variable: Some("GOOGLE_VERTEX_BASE_URL"),
    complete_url: add_project,
    domains: &[".googleapis.com"],
    is_reference: true,
    key_header: Some("x-goog-api-key"),
    file_kinds: gemini::FILE_KINDS,
    price_list: Some("google"),
    ..Provider::BLANK
};

pub(crate) const CLAUDE: Provider =
    Provider { file_kinds: &[("image/", Bytes), (PDF, Bytes)], ..GEMINI };

const PROJECT_VARIABLES: [&str; 2] = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"];

pub(crate) fn client(provider: &'static Provider, model: String) -> ModelClient {
    let mut client = ModelClient::new(provider, model);
    let options = client.endpoint.edit();
    if options.base_url.is_err() {
        let project = variable(&PROJECT_VARIABLES).ok_or(PROJECT_VARIABLES[0]);
        options.base_url = project.map(|_| format!("https://{}", host(&location())));
    }
    let source = Arc::new(OnceCell::new());
    options.auth = Auth::fetched(move || token(source.clone()));
    client
}

fn location() -> String {
    let location = variable(&["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]);
    location.map_or("global".into(), |it| it.trim().to_lowercase())
}

fn host(location: &str) -> String {
    match location {
        "global" => "aiplatform.googleapis.com".into(),
        "eu" | "us" => format!("aiplatform.{location}.rep.googleapis.com"),
        region => format!("{region}-aiplatform.googleapis.com"),
    }
}

fn add_project(url: &mut Url) {
    let mut path = url.path().trim_end_matches('/').to_owned();
    if !path.contains("/v1") {
        path += "/v1";
    }
    if let Some(project) = variable(&PROJECT_VARIABLES).filter(|_| !path.contains("/projects/")) {
        path += &format!("/projects/{}/locations/{}", project.trim(), location());
    }
    url.set_path(&path);
}

/// From Application Default Credentials, which keep a token for as long as it is valid.
async fn token(source: Arc<OnceCell<AccessTokenCredentials>>) -> Result<Credential, String> {
    let find = async || {
        let read_files = || Builder::default().build_access_token_credentials();
        let found = tokio::task::spawn_blocking(read_files).await.map_err(|it| it.to_string())?;
        found.map_err(|error| error.to_string())
    };
    let token = source.get_or_try_init(find).await?.access_token().await;
    Ok(Credential::bearer(token.map_err(|error| error.to_string())?.token))
}
