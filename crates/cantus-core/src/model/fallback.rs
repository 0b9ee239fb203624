use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{Delta, Deltas, Model, ModelError, ModelErrorKind, Reply, Request};
use crate::BoxFuture;

/// A model that hands a turn to a second model when the first is unavailable, past its rate limit
/// or out of quota. Nest fallbacks for a longer chain.
///
/// Every turn starts with the first model. One whose text a watcher has already seen is not handed
/// over, since the second answer would run on from the first.
pub struct Fallback {
    first: Box<dyn Model>,
    second: Box<dyn Model>,
    name: String,
}

impl Fallback {
    /// Uses `first`, and `second` when that fails.
    pub fn new(first: impl Model, second: impl Model) -> Self {
        let name = format!("{}|{}", first.name(), second.name());
        Self { first: Box::new(first), second: Box::new(second), name }
    }
}

impl Model for Fallback {
    fn name(&self) -> &str {
        &self.name
    }

    /// The smaller of the two, as either may get the history.
    fn context_size(&self) -> Option<usize> {
        [self.first.context_size(), self.second.context_size()].into_iter().flatten().min()
    }

    fn has_price(&self) -> bool {
        self.first.has_price() && self.second.has_price()
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        use ModelErrorKind::{Quota, Rate, Unavailable};
        Box::pin(async move {
            let was_seen = Arc::new(AtomicBool::new(false));
            let watched = noting(deltas.clone(), was_seen.clone());
            let error = match self.first.reply(request.clone(), watched).await {
                Err(error) if matches!(error.kind(), Unavailable | Rate | Quota) => error,
                result => return result.map(|reply| signed(reply, &*self.first)),
            };
            if was_seen.load(Ordering::Relaxed) {
                return Err(error);
            }
            tracing::warn!(from = self.first.name(), to = self.second.name(), %error, "falling back");
            Ok(signed(self.second.reply(request, deltas).await?, &*self.second))
        })
    }
}

fn signed(mut reply: Reply, by: &dyn Model) -> Reply {
    reply.model.get_or_insert_with(|| by.name().to_owned());
    reply
}

/// Passes deltas on, and sets `was_seen` at the first text. Unwatched deltas stay unwatched.
fn noting(deltas: Deltas, was_seen: Arc<AtomicBool>) -> Deltas {
    if !deltas.is_watched() {
        return deltas;
    }
    Deltas::new(move |delta| {
        // Arguments can start again, since each piece has its offset.
        was_seen.fetch_or(!matches!(delta, Delta::Arguments { .. }), Ordering::Relaxed);
        deltas.send(delta);
    })
}

impl fmt::Debug for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Fallback").field(&self.first.name()).field(&self.second.name()).finish()
    }
}
