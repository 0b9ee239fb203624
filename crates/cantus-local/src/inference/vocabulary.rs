//! Text to tokens and back.

use std::{borrow::Cow, sync::Arc};

use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};
use tokenizers::Tokenizer;

use crate::{error::Error, weights::Weights};

/// A noncharacter, at which [`Vocabulary::encode`] breaks the text.
const BREAK: char = '\u{fdd0}';

/// A model's files often name only one of its stop tokens. If another is missed, the model goes on
/// to write the user's next turn.
const END_OF_TURN_TOKENS: [&str; 6] =
    ["<end_of_turn>", "<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"];

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    trie: TokTrie,
    /// The texts of the special tokens, such as `<|im_end|>`.
    special_tokens: Vec<String>,
    stops: Vec<u32>,
}

impl Vocabulary {
    pub(super) fn new(weights: &Weights) -> Result<Arc<Self>, Error> {
        let invalid = |error: &dyn std::fmt::Display| Error::invalid(format!("tokenizer: {error}"));
        let (tokenizer, token_bytes) = rayon::join(
            // `Tokenizer::from_bytes` is generic, so all its deserialisers would be compiled again here.
            || {
                let json = str::from_utf8(weights.tokenizer()).map_err(|error| invalid(&error))?;
                json.parse::<Tokenizer>().map_err(|error| invalid(&error))
            },
            || {
                let json = serde_json::from_slice(weights.tokenizer()).map_err(|e| invalid(&e))?;
                llguidance::token_bytes_from_tokenizer_json(&json).map_err(|e| invalid(&e))
            },
        );
        let (mut tokenizer, mut token_bytes) = (tokenizer?, token_bytes?);
        tokenizer.with_padding(None).with_truncation(None).map_err(|error| invalid(&error))?;
        let size = weights.config().vocabulary;
        // An added token may have no embedding, as the one for images in Gemma's text models has not.
        let count = tokenizer.get_vocab_size(false);
        if count > size {
            return Err(invalid(&format!("{count} tokens, for {size} embeddings")));
        }
        token_bytes.resize(size, Vec::new());
        // Gemma's runs of spaces are added tokens, which llguidance leaves as SentencePiece spells them.
        for (id, token) in tokenizer.get_added_tokens_decoder() {
            if (id as usize) < size && token.content.chars().all(|letter| letter == '▁') {
                token_bytes[id as usize] = token.content.replace('▁', " ").into();
            }
        }

        let chat = weights.chat();
        let named = tokenizer.token_to_id(&chat.eos).into_iter().chain(chat.stops.iter().copied());
        let stops =
            named.chain(END_OF_TURN_TOKENS.iter().filter_map(|end| tokenizer.token_to_id(end)));
        let stops: Vec<u32> = stops.filter(|&token| (token as usize) < size).collect();
        let eos = *stops.first().ok_or_else(|| invalid(&"no token ends a turn"))?;
        let trie = TokTrie::from(&TokRxInfo::new(size as u32, eos), &token_bytes);
        let special_tokens = tokenizer.get_added_vocabulary().get_vocab().keys();
        let special_tokens =
            special_tokens.filter(|text| text.trim().chars().count() > 1).cloned().collect();
        Ok(Arc::new(Self { tokenizer, trie, special_tokens, stops }))
    }

    /// Breaks up any special token in `text`, so that it cannot end a turn or start another.
    pub(crate) fn escape_special_tokens<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for special in &self.special_tokens {
            if text.contains(special) {
                let (first, rest) = special.split_at(special.ceil_char_boundary(1));
                text = text.replace(special, &format!("{first}{BREAK}{rest}")).into();
            }
        }
        text
    }

    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u32>, Error> {
        let mut tokens = Vec::new();
        for piece in text.split(BREAK) {
            let encoding = self.tokenizer.encode_fast(piece, false).map_err(Error::invalid)?;
            tokens.extend(encoding.get_ids().iter().filter(|&&id| self.has_embedding(id)));
        }
        Ok(tokens)
    }

    /// The tokens of `text` as a continuation: with no leading space added, and no special tokens.
    pub(crate) fn encode_continuation(&self, text: &str) -> Vec<u32> {
        self.tokenize_bytes(text.as_bytes())
    }

    /// What `token` adds to a text. Control tokens add nothing.
    pub(crate) fn bytes(&self, token: u32) -> &[u8] {
        if self.trie.is_special_token(token) { &[] } else { self.trie.token(token) }
    }

    pub(crate) fn is_space(&self, token: u32) -> bool {
        let bytes = self.bytes(token);
        !bytes.is_empty() && bytes.trim_ascii().is_empty()
    }

    pub(crate) fn decode(&self, tokens: &[u32]) -> String {
        let bytes: Vec<u8> = tokens.iter().flat_map(|&token| self.bytes(token)).copied().collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub(crate) fn token(&self, text: &str) -> Option<u32> {
        self.tokenizer.token_to_id(text).filter(|&id| self.has_embedding(id))
    }

    fn has_embedding(&self, token: u32) -> bool {
        (token as usize) < self.trie.vocab_size()
    }

    pub(crate) fn ends_turn(&self, token: u32) -> bool {
        self.stops.contains(&token)
    }
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie.tokenize_with_greedy_fallback(bytes, |text| {
            // The tokenizer may add a leading space or match a special token, so check the round
            // trip.
            let round_trips = |tokens: &Vec<u32>| {
                tokens.iter().flat_map(|&token| self.bytes(token)).eq(text.as_bytes())
            };
            let exact = self.encode(text).ok().filter(round_trips);
            exact.unwrap_or_else(|| self.trie.greedy_tokenize(text.as_bytes()))
        })
    }
}
