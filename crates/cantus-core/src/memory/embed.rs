use std::{error::Error, sync::Arc};

use crate::BoxFuture;

/// Some 300 tokens of English or 400 of Chinese, which nearly every embedding model takes.
const CHUNK_BYTES: usize = 1200;
/// How much of a chunk the next one repeats, so that a phrase on the cut is whole in one of them.
const OVERLAP_BYTES: usize = 120;

type Embedding<'a, T> = BoxFuture<'a, Result<Vec<T>, Box<dyn Error + Send + Sync>>>;

/// Turns texts into vectors whose closeness follows their meaning.
pub trait Embed: Send + Sync + 'static {
    /// Names the model. A store records it, and refuses to open with another.
    fn name(&self) -> &str;

    /// Gives one vector for each text, all of one length.
    fn embed(&self, texts: Vec<String>, purpose: Purpose) -> Embedding<'_, Vec<f32>>;

    /// The most texts that the provided [`embed_chunks`](Self::embed_chunks) passes at once.
    fn batch_size(&self) -> usize {
        32
    }

    /// Gives, for each text, a vector for each of its chunks. Memories call this, so that no part
    /// of a long text is lost. Override it to cut by the model's own tokens; as provided, it cuts
    /// overlapping chunks of 1,200 bytes, and gives a blank text none.
    fn embed_chunks(&self, texts: Vec<String>, purpose: Purpose) -> Embedding<'_, Vec<Vec<f32>>> {
        Box::pin(async move {
            let chunks: Vec<Vec<&str>> = texts.iter().map(|text| chunks(text)).collect();
            let mut vectors = Vec::new();
            for batch in chunks.concat().chunks(self.batch_size().max(1)) {
                // Otherwise an embedder that never waits blocks the runtime for a whole long text.
                if !vectors.is_empty() {
                    tokio::task::yield_now().await;
                }
                let texts = batch.iter().map(|&chunk| chunk.to_owned()).collect();
                let embedded = self.embed(texts, purpose).await?;
                if embedded.len() != batch.len() {
                    let (given, asked) = (embedded.len(), batch.len());
                    return Err(format!("it gave {given} vectors for {asked} texts").into());
                }
                vectors.extend(embedded);
            }
            let mut vectors = vectors.into_iter();
            Ok(chunks.iter().map(|text| vectors.by_ref().take(text.len()).collect()).collect())
        })
    }
}

macro_rules! forward_embed {
    ($($pointer:ident),*) => {$(
        impl<E: Embed + ?Sized> Embed for $pointer<E> {
            fn name(&self) -> &str {
                (**self).name()
            }

            fn embed(&self, texts: Vec<String>, purpose: Purpose) -> Embedding<'_, Vec<f32>> {
                (**self).embed(texts, purpose)
            }

            fn batch_size(&self) -> usize {
                (**self).batch_size()
            }

            fn embed_chunks(&self, texts: Vec<String>, purpose: Purpose) -> Embedding<'_, Vec<Vec<f32>>> {
                (**self).embed_chunks(texts, purpose)
            }
        }
    )*};
}

forward_embed!(Arc, Box);

/// What a text is embedded for. Some models treat the two differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// To search with.
    Query,
    /// To be found.
    Passage,
}

fn chunks(mut text: &str) -> Vec<&str> {
    let mut chunks = Vec::new();
    while text.len() > CHUNK_BYTES {
        chunks.push(&text[..text.floor_char_boundary(CHUNK_BYTES)]);
        text = &text[text.floor_char_boundary(CHUNK_BYTES - OVERLAP_BYTES)..];
    }
    chunks.push(text);
    chunks.retain(|chunk| !chunk.trim().is_empty());
    chunks
}
