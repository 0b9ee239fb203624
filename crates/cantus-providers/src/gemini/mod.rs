//! Gemini's `generateContent`.

mod reply;
mod request;

use cantus_core::model::{Deltas, ModelError, Reply, Request};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::{
    client::{ModelClient, impl_model},
    settings::model_setters,
    transport::Provider,
};

const PROVIDER: Provider = Provider {
    name: "gemini",
    base_url: Some("https://generativelanguage.googleapis.com"),
    base_url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
    bare_host_port: None,
    complete_url: |url| {
        if !url.path().contains("/v1") {
            url.set_path(&format!("{}/v1beta", url.path().trim_end_matches('/')));
        }
    },
    domains: &[".googleapis.com"],
    key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    key_header: Some("x-goog-api-key"),
    headers: &[],
};

/// The characters to escape so that a model's name stays one path segment.
const DELIMITERS: &AsciiSet = &CONTROLS.add(b'/').add(b'\\').add(b'?').add(b'#').add(b'%');

/// A Gemini model.
///
/// ```no_run
/// use cantus_providers::Gemini;
///
/// let model = Gemini::new("gemini-3-flash").with_reasoning_effort("low");
/// ```
#[derive(Clone, Debug)]
pub struct Gemini {
    client: ModelClient,
}

impl Gemini {
    /// A model of the Gemini API, with the key in `GEMINI_API_KEY` or `GOOGLE_API_KEY`.
    /// `GOOGLE_GEMINI_BASE_URL` overrides the server.
    pub fn new(model: impl Into<String>) -> Self {
        Self {
            client: ModelClient::new(&PROVIDER, model.into().trim_start_matches("models/").into()),
        }
    }

    model_setters!();

    async fn take_turn(&self, request: Request, deltas: Deltas) -> Result<Reply, ModelError> {
        // Signatures belong to one model, not to the whole server.
        let model = utf8_percent_encode(&self.client.model, DELIMITERS);
        let turn = self.client.turn(&format!("gemini.1/{model}"), &request, deltas)?;
        let method =
            if turn.streams() { "streamGenerateContent?alt=sse" } else { "generateContent" };
        let path = format!("models/{model}:{method}");
        turn.send(&path, request::body(&turn), || reply::CandidateParser::new(&turn)).await
    }
}

impl_model!(Gemini);
