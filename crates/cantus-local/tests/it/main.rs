//! The local model through its public API, on tiny random models and on real ones.

mod calls;
mod concurrency;
mod files;
mod formats;
mod generation;
mod real;
mod thinking;
mod tiny;

use std::path::Path;

use cantus_core::{
    Message, Part,
    model::{Deltas, Model, ModelError, Reply, Request},
};
use cantus_local::LocalModel;

/// The model at `path`, with a cache beside it, for short replies.
fn open(path: &Path) -> LocalModel {
    let cache = path.with_file_name("cache");
    LocalModel::from_path(path).with_cache_dir(cache).with_threads(1).with_max_tokens(24)
}

async fn ask(model: &LocalModel, text: &str) -> Result<Reply, ModelError> {
    model.reply(Request::new([Message::user(text)]), Deltas::default()).await
}

async fn answer(model: &LocalModel, text: &str) -> String {
    Part::text_of(&ask(model, text).await.unwrap().parts)
}
