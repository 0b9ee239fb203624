//! Keeps an endpoint's secrets out of its errors.

use cantus_core::model::{ModelError, ModelErrorKind as Kind};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::{AttemptError, Credential, Endpoint, auth::is_secret};
use crate::json::shorten;

const MAX_MESSAGE_CHARS: usize = 2000;
/// Anything shorter is a placeholder, and hiding it would garble the message.
const MIN_SECRET_BYTES: usize = 4;

impl Endpoint {
    /// The error that callers see, with no secret in it: servers repeat keys in their messages.
    pub(super) fn error(
        &self,
        failure: AttemptError,
        credential: Option<&Credential>,
    ) -> ModelError {
        let mut message = failure.message;
        for secret in self.secrets(credential) {
            message = message.replace(&secret, "[redacted]");
        }
        message = shorten(&message, MAX_MESSAGE_CHARS);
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

    /// Longest first, as one may hold another.
    fn secrets(&self, credential: Option<&Credential>) -> Vec<String> {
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
        let mut forms: Vec<String> = (secrets.into_iter())
            .filter(|secret| secret.len() >= MIN_SECRET_BYTES)
            .flat_map(|it| [it.into(), percent_decode_str(it).decode_utf8_lossy().into()])
            .collect();
        forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
        forms
    }
}
