//! The traits that memories and embedders implement, and what passes through them.

mod embed;

pub use self::embed::{Embed, Purpose};
