use std::error::Error;

use crate::BoxFuture;

/// Turns texts into vectors whose closeness follows their meaning.
pub trait Embed: Send + Sync + 'static {
    /// Names the model. A store records it, and refuses to open with another.
    fn name(&self) -> &str;

    /// Gives one vector for each text, all of one length.
    fn embed(
        &self,
        texts: Vec<String>,
        purpose: Purpose,
    ) -> BoxFuture<'_, Result<Vec<Vec<f32>>, Box<dyn Error + Send + Sync>>>;
}

/// What a text is embedded for. Some models treat the two differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// To search with.
    Query,
    /// To be found.
    Passage,
}
