//! What users set on a model. The setters are macros, so that every provider has the same ones.

use serde_json::Value;

use crate::json::{items, patch};

/// Whether a model may, must or must not call skills.
///
/// A forced choice holds for the first turn after a user's message. Later turns are left to the
/// model, or it could never answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    Auto,
    /// It calls nothing.
    None,
    /// It calls at least one skill.
    Required,
    /// It calls the skill of this name.
    Named(String),
}

/// `None` means that nothing is sent: providers refuse fields that their newer models have dropped.
#[derive(Clone, Default)]
pub(crate) struct ModelSettings {
    pub(crate) temperature: Option<f64>,
    pub(crate) max_tokens: Option<usize>,
    pub(crate) reasoning_effort: Option<String>,
    pub(crate) tool_choice: Option<ToolChoice>,
    pub(crate) context_size: Option<usize>,
    pub(crate) native_output: Option<bool>,
    pub(crate) no_streaming: bool,
    pub(crate) no_images: bool,
    pub(crate) patches: Vec<Value>,
}

impl ModelSettings {
    /// `body` with the user's own fields. Their tools join the skills, but for any of the same name.
    pub(crate) fn patched(&self, mut body: Value) -> Value {
        for mut changes in self.patches.iter().cloned() {
            if let Some(Value::Array(own)) =
                changes.get_mut("tools").filter(|it| !items(it).is_empty())
            {
                let is_replaced =
                    |tool: &Value| own.iter().any(|it| identity(it) == identity(tool));
                let kept = Vec::from_iter(
                    items(&body["tools"]).iter().filter(|it| !is_replaced(it)).cloned(),
                );
                own.splice(..0, kept);
            }
            patch(&mut body, changes);
        }
        body
    }

    pub(crate) fn has_own_tools(&self) -> bool {
        self.patches.iter().any(|changes| !items(&changes["tools"]).is_empty())
    }
}

/// A tool's name or type. Gemini's have neither, and are known by their one key.
fn identity(tool: &Value) -> Option<&str> {
    let named = [&tool["name"], &tool["function"]["name"], &tool["type"]]
        .into_iter()
        .find_map(Value::as_str);
    named.or_else(|| Some(tool.as_object()?.keys().next()?))
}

/// The setters of a type that holds an `Endpoint` at the given field.
macro_rules! endpoint_setters {
    ($($field:ident).+) => {
        /// Sends requests to this server. A query, such as Azure's `api-version`, is kept, a
        /// missing version path such as `/v1` is added, and a route such as `/messages` is left out.
        #[must_use]
        pub fn with_base_url(mut self, url: impl Into<String>) -> Self {
            self.$($field).+.edit().base_url = Ok(url.into());
            self
        }

        /// Uses this key, and none from the environment.
        #[must_use]
        pub fn with_key(mut self, key: impl Into<String>) -> Self {
            self.$($field).+.edit().auth = $crate::transport::Auth::Fixed($crate::Credential::key(key));
            self
        }

        /// Takes the key from this environment variable, which must be set.
        #[must_use]
        pub fn with_key_from_env(mut self, variable: impl Into<String>) -> Self {
            self.$($field).+.edit().auth = $crate::transport::Auth::Variable(variable.into());
            self
        }

        /// Asks `fetch` for a credential before each attempt, for those that expire. It should
        /// keep one for as long as it is valid.
        #[must_use]
        pub fn with_credential<F, E>(mut self, fetch: impl Fn() -> F + Send + Sync + 'static) -> Self
        where
            F: Future<Output = Result<$crate::Credential, E>> + Send + 'static,
            E: std::fmt::Display,
        {
            self.$($field).+.edit().auth = $crate::transport::Auth::fetched(fetch);
            self
        }

        /// Adds a header to each request, in place of any that cantus would send by that name.
        #[must_use]
        pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.$($field).+.edit().headers.push((name.into(), value.into()));
            self
        }

        /// Goes through this HTTP or HTTPS proxy. By default the system's proxy is used, except
        /// for loopback addresses.
        #[must_use]
        pub fn with_proxy(mut self, url: impl Into<String>) -> Self {
            self.$($field).+.edit().proxy = Some(url.into());
            self
        }

        /// How many times a request is retried after a transient error. The default is 2.
        #[must_use]
        pub fn with_retries(mut self, retries: u32) -> Self {
            self.$($field).+.edit().retries = retries;
            self
        }

        /// Has at most this many requests under way. The others wait their turn. Clones made
        /// afterwards share the limit.
        #[must_use]
        pub fn with_max_concurrent_requests(mut self, requests: usize) -> Self {
            self.$($field).+.edit().throttle.limit_concurrency(requests);
            self
        }

        /// Starts at most this many requests, retries included, in any minute. The others wait
        /// their turn. Clones made afterwards share the limit.
        #[must_use]
        pub fn with_max_requests_per_minute(mut self, requests: usize) -> Self {
            self.$($field).+.edit().throttle.limit_rate(requests);
            self
        }

        /// How long connecting may take. The default is 5 seconds.
        #[must_use]
        pub fn with_connect_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.$($field).+.edit().connect_timeout = timeout;
            self
        }

        /// How long the server may send nothing. Any byte, even a ping, resets it. The default is
        /// 10 minutes.
        #[must_use]
        pub fn with_idle_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.$($field).+.edit().idle_timeout = timeout;
            self
        }

        /// Validates the settings as the first request would, without sending one.
        ///
        /// # Errors
        /// If the key is missing, or a URL or header is malformed.
        pub fn check(&self) -> Result<(), cantus_core::model::ModelError> {
            self.$($field).+.check()
        }
    };
}

/// The setters of a type that holds a `ModelClient` as `client`.
macro_rules! model_setters {
    () => {
        $crate::settings::endpoint_setters!(client.endpoint);

        /// Sets the sampling temperature. Some reasoning models refuse any.
        #[must_use]
        pub fn with_temperature(mut self, temperature: f64) -> Self {
            self.client.settings.temperature = Some(temperature);
            self
        }

        /// Limits the tokens of each reply, reasoning included.
        #[must_use]
        pub fn with_max_tokens(mut self, tokens: usize) -> Self {
            self.client.settings.max_tokens = Some(tokens);
            self
        }

        /// Sets how hard the model thinks, in the provider's own words, such as `low` or `high`.
        #[must_use]
        pub fn with_reasoning_effort(mut self, effort: impl Into<String>) -> Self {
            self.client.settings.reasoning_effort = Some(effort.into());
            self
        }

        /// Sets whether the model may, must or must not call skills.
        #[must_use]
        pub fn with_tool_choice(mut self, choice: $crate::ToolChoice) -> Self {
            self.client.settings.tool_choice = Some(choice);
            self
        }

        /// Merges a field into each request's body. Objects merge key by key, and `null` removes
        /// a field that cantus would send. A list of `tools`, such as the provider's own web
        /// search, is sent beside the skills.
        #[must_use]
        pub fn with_body_field(
            mut self,
            name: impl Into<String>,
            value: impl Into<serde_json::Value>,
        ) -> Self {
            self.client.settings.patches.push(serde_json::json!({ name.into(): value.into() }));
            self
        }

        /// Tells the agent how many tokens the model holds, so that it trims history in time.
        #[must_use]
        pub fn with_context_size(mut self, tokens: usize) -> Self {
            self.client.settings.context_size = Some(tokens);
            self
        }

        /// Sets whether replies are streamed. They are by default.
        #[must_use]
        pub fn with_streaming(mut self, streaming: bool) -> Self {
            self.client.settings.no_streaming = !streaming;
            self
        }

        /// With `false`, a request whose last message holds an image fails as unsupported and is not sent. This
        /// is for servers that would ignore the image.
        #[must_use]
        pub fn with_images(mut self, accepted: bool) -> Self {
            self.client.settings.no_images = !accepted;
            self
        }

        /// Sets whether the server is asked to enforce the schema of typed output.
        ///
        /// By default it is, unless there are skills too and the server is not known to take
        /// both: others then refuse the request, or stop calling skills.
        #[must_use]
        pub fn with_native_output(mut self, native: bool) -> Self {
            self.client.settings.native_output = Some(native);
            self
        }
    };
}

pub(crate) use {endpoint_setters, model_setters};
