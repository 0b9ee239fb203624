//! Keeps an endpoint's secrets out of its errors.

use cantus_core::{
    hide_secrets,
    model::{ModelError, ModelErrorKind as Kind},
};
use reqwest::Url;

use super::{AttemptError, Credential, Endpoint, auth::is_secret};
use crate::json::shorten;

const MAX_MESSAGE_CHARS: usize = 2000;

impl Endpoint {
    /// The error that callers see, with no secret in it: servers repeat keys in their messages.
    pub(super) fn error(
        &self,
        failure: AttemptError,
        credential: Option<&Credential>,
    ) -> ModelError {
        let mut message = shorten(&self.redact(&failure.message, credential), MAX_MESSAGE_CHARS);
        if failure.source.is_some() {
            message = format!("{}: {message}", self.server().unwrap_or_default());
        } else if let (Kind::Authentication, None, [name, ..]) =
            (failure.kind, credential, self.provider.key_variables)
        {
            message = format!("{message} (no key was sent: set {name})");
        }
        let mut error = ModelError::new(failure.kind, message);
        if let Some(status) = failure.status {
            error = error.with_status(status);
        }
        if let Some(delay) = failure.retry_after {
            error = error.with_retry_after(delay);
        }
        failure.source.into_iter().fold(error, ModelError::with_source)
    }

    fn redact(&self, text: &str, credential: Option<&Credential>) -> String {
        let mut secrets: Vec<&str> = credential.iter().map(|it| it.secret.as_str()).collect();
        for (_, value) in self.options.headers.iter().filter(|(name, _)| is_secret(name)) {
            secrets.extend(value.split_whitespace().last());
        }
        let proxy = self.options.proxy.as_ref().and_then(|proxy| Url::parse(proxy).ok());
        let urls: Vec<Url> = self.base().into_iter().chain(proxy).collect();
        for url in &urls {
            secrets.extend(url.password().or(Some(url.username())));
            let pairs = url.query().unwrap_or_default().split('&');
            let pairs = pairs.filter_map(|pair| pair.split_once('='));
            secrets.extend(pairs.filter(|(name, _)| is_secret(name)).map(|(_, value)| value));
        }
        hide_secrets(text, secrets)
    }
}
