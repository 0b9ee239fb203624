//! What every provider's model holds, and what it does around a turn.

use std::{fmt, sync::Arc};

use cantus_core::{
    Message, Role,
    model::{Deltas, ModelError, ModelErrorKind, Reply, Request, Usage},
};

use crate::{
    files::{self, FileKind},
    prices::{self, Surcharges},
    settings::ModelSettings,
    transport::{Endpoint, MALFORMED_CALL, Provider},
    workarounds::Workarounds,
};

/// How many times in one turn a model is told that the server refused its call.
const MAX_CALL_CORRECTIONS: usize = 2;

#[derive(Clone)]
pub(crate) struct ModelClient {
    /// The model as the server names it.
    pub(crate) model: String,
    /// The model as events name it.
    pub(crate) name: String,
    pub(crate) endpoint: Endpoint,
    pub(crate) settings: ModelSettings,
    pub(crate) workarounds: Workarounds,
}

impl ModelClient {
    pub(crate) fn new(provider: &'static Provider, model: String) -> Self {
        Self {
            name: format!("{}:{model}", provider.name),
            model,
            endpoint: Endpoint::new(provider),
            settings: ModelSettings::default(),
            workarounds: Workarounds::default(),
        }
    }

    pub(crate) fn has_price(&self) -> bool {
        let (provider, sample) = (self.endpoint.provider, Usage::new(1_000, 0, 1_000));
        provider.reports_cost
            || prices::listed_cost(provider, &self.model, sample, Surcharges::default()).is_some()
    }
}

/// Leaves the settings out, as an extra body field may hold a key.
impl fmt::Debug for ModelClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Client").field(&self.name).field(&self.endpoint).finish_non_exhaustive()
    }
}

/// A model that speaks one provider's wire format.
pub(crate) trait WireModel: Sync {
    fn client(&self) -> &ModelClient;

    fn file_kinds(&self) -> &'static [FileKind] {
        self.client().endpoint.provider.file_kinds
    }

    fn take_turn(
        &self,
        request: &Request,
        deltas: &Deltas,
    ) -> impl Future<Output = Result<Reply, ModelError>> + Send;
}

/// Takes a turn, and takes it again after an error that a change to the conversation can mend.
pub(crate) async fn reply(
    model: &impl WireModel,
    request: Request,
    deltas: Deltas,
) -> Result<Reply, ModelError> {
    let client = model.client();
    let mut request = request.keep_files(|media_type, is_url| {
        !(client.settings.no_images && media_type.starts_with("image/"))
            && files::takes(model.file_kinds(), media_type, is_url)
    })?;
    client.endpoint.record_address();
    prices::load().await;
    let mut corrections = 0;
    loop {
        let error = match model.take_turn(&request, &deltas).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        if error.kind() == ModelErrorKind::Unsupported
            && request.messages.iter().any(files::has_file)
        {
            // The file may be one of an earlier turn, which must not spoil this one.
            request = request.keep_files(|_, _| false).map_err(|_| error)?;
        } else if error.message().starts_with(MALFORMED_CALL) && corrections < MAX_CALL_CORRECTIONS
        {
            tracing::warn!(model = client.name, %error, "telling the model of its mistake");
            corrections += 1;
            request.is_correction |=
                request.messages.last().is_some_and(|it| it.role != Role::User);
            let advice =
                "Nothing ran. Call a listed tool again, with arguments that fit its schema.";
            let correction = Message::user(format!("[{}. {advice}]", error.message()));
            Arc::make_mut(&mut request.messages).push(correction);
        } else {
            return Err(error);
        }
    }
}

/// Implements `Model` for a [`WireModel`].
macro_rules! impl_model {
    ($provider:ty) => {
        impl cantus_core::model::Model for $provider {
            fn name(&self) -> &str {
                &self.client.name
            }

            fn context_size(&self) -> Option<usize> {
                self.client.settings.context_size
            }

            fn has_price(&self) -> bool {
                self.client.has_price()
            }

            fn reply(
                &self,
                request: Request,
                deltas: Deltas,
            ) -> cantus_core::BoxFuture<'_, Result<Reply, ModelError>> {
                Box::pin($crate::client::reply(self, request, deltas))
            }
        }
    };
}
pub(crate) use impl_model;
