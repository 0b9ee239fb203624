//! Mistral's `tekken.json`: a byte-level vocabulary with ranks, and no merges.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::json;

use super::tokenizer_json::{self, AddedToken, byte_level, words};
use crate::error::Error;

pub(super) const BOS: &str = "<s>";
pub(super) const EOS: &str = "</s>";

/// The special tokens of a file that lists none.
const FIRST_SPECIAL_TOKENS: &str = "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] \
    [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] \
    [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]";

#[derive(Deserialize)]
pub(super) struct Tekken {
    config: Config,
    /// In order of rank.
    vocab: Vec<Token>,
    special_tokens: Option<Vec<SpecialToken>>,
}

#[derive(Deserialize)]
struct Config {
    pattern: String,
    default_vocab_size: usize,
    default_num_special_tokens: u16,
}

#[derive(Deserialize)]
struct Token {
    token_bytes: String,
}

#[derive(Deserialize)]
struct SpecialToken {
    token_str: String,
}

impl Tekken {
    /// The text of a `tokenizer.json`. The special tokens take the first ids.
    pub(super) fn to_json(&self) -> Result<Vec<u8>, Error> {
        let specials = usize::from(self.config.default_num_special_tokens);
        let mut tokens: Vec<String> = match &self.special_tokens {
            Some(listed) => listed.iter().map(|token| token.token_str.clone()).collect(),
            None => FIRST_SPECIAL_TOKENS.split(' ').map(String::from).collect(),
        };
        tokens.truncate(specials);
        tokens.extend((tokens.len()..specials).map(|id| format!("<SPECIAL_{id}>")));

        let letters = byte_letters();
        for token in self.vocab.iter().take(self.config.default_vocab_size.saturating_sub(specials))
        {
            let bytes = BASE64_STANDARD.decode(&token.token_bytes);
            let bytes = bytes.map_err(|error| Error::invalid(format!("tekken.json: {error}")))?;
            tokens.push(bytes.into_iter().map(|byte| letters[usize::from(byte)]).collect());
        }
        let tokens: Vec<_> = tokens.iter().map(String::as_str).collect();
        let ranks = tokens[specials..].iter().copied().zip((0_u32..).map(f64::from));
        let steps = [words(&self.config.pattern), byte_level(false)];
        let tokenizer = json!({
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
            "decoder": byte_level(false),
            "model": {"merges": tokenizer_json::merges_by_rank(ranks), "ignore_merges": true},
        });
        let added = (0..specials).map(|id| AddedToken { id, is_special: true });
        Ok(tokenizer_json::with_tokens(tokenizer, &tokens, added))
    }
}

/// How byte-level BPE spells each byte.
fn byte_letters() -> Vec<char> {
    let mut spare = '\u{100}'..;
    let spell = |byte: u8| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae.. => Some(char::from(byte)),
        _ => spare.next(),
    };
    (0..=255).filter_map(spell).collect()
}
