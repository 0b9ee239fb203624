//! Gemini's `generateContent`.

mod reply;
mod request;
mod thinking;

use cantus_core::model::{Deltas, ModelError, Reply, Request};

use crate::{
    client::{ModelClient, WireModel, impl_model},
    files::{
        Delivery::{Either, Url},
        FileKind, PDF,
    },
    settings::model_setters,
    transport::{Provider, path_segment},
};

const PROVIDER: Provider = Provider {
    name: "gemini",
    base_url: Some("https://generativelanguage.googleapis.com"),
    base_url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
    complete_url: |url| {
        if !url.path().contains("/v1") {
            url.set_path(&format!("{}/v1beta", url.path().trim_end_matches('/')));
        }
    },
    domains: &[".googleapis.com"],
    key_variables: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    key_header: Some("x-goog-api-key"),
    is_reference: true,
    file_kinds: FILE_KINDS,
    price_list: Some("google"),
    ..Provider::BLANK
};

/// Text that is held as bytes goes as text, which needs no type that Gemini knows.
pub(crate) const FILE_KINDS: &[FileKind] =
    &[("image/", Either), ("audio/", Either), ("video/", Either), (PDF, Either), ("text/", Url)];

/// A Gemini model.
///
/// Needs the feature `gemini`.
///
/// ```no_run
/// use cantus_providers::Gemini;
///
/// let model = Gemini::new("gemini-3.5-flash").with_reasoning_effort("low");
/// ```
#[derive(Clone, Debug)]
pub struct Gemini {
    client: ModelClient,
    is_on_vertex: bool,
}

impl Gemini {
    /// A model of the Gemini API, with the key in `GEMINI_API_KEY` or `GOOGLE_API_KEY`.
    /// `GOOGLE_GEMINI_BASE_URL` overrides the server.
    pub fn new(model: impl Into<String>) -> Self {
        let model = model.into().trim_start_matches("models/").into();
        Self { client: ModelClient::new(&PROVIDER, model), is_on_vertex: false }
    }

    /// A model on Vertex AI, in `GOOGLE_CLOUD_PROJECT` and `GOOGLE_CLOUD_LOCATION` (`global` by
    /// default), with Application Default Credentials.
    ///
    /// Needs the feature `vertex`.
    #[cfg(feature = "vertex")]
    pub fn vertex(model: impl Into<String>) -> Self {
        Self {
            client: crate::vertex::client(&crate::vertex::GEMINI, model.into()),
            is_on_vertex: true,
        }
    }

    model_setters!();
}

impl WireModel for Gemini {
    fn client(&self) -> &ModelClient {
        &self.client
    }

    async fn take_turn(&self, request: &Request, deltas: &Deltas) -> Result<Reply, ModelError> {
        // Signatures belong to one model, not to the whole server.
        let model = path_segment(&self.client.model);
        let turn = self.client.turn(&format!("gemini.1/{model}"), request, deltas)?;
        let method =
            if turn.streams() { "streamGenerateContent?alt=sse" } else { "generateContent" };
        let publisher = if self.is_on_vertex { "publishers/google/" } else { "" };
        let path = format!("{publisher}models/{model}:{method}");
        turn.send(&path, request::body(self, &turn), || reply::CandidateParser::new(&turn)).await
    }
}

impl_model!(Gemini);
