//! Turns a GGUF's vocabulary into a `tokenizer.json`.
//!
//! candle's own conversion knows neither SentencePiece nor how SmolLM2 and Llama 3 split words.

use serde_json::{Value, json};

use super::metadata::Metadata;
use crate::{
    error::Error,
    weights::tokenizer_json::{self, AddedToken, byte_level, words},
};

const UNKNOWN: f64 = 2.0;
const CONTROL: f64 = 3.0;
const USER_DEFINED: f64 = 4.0;

pub(super) fn to_json(metadata: &Metadata, tokens: &[&str]) -> Result<Vec<u8>, Error> {
    let tokenizer = match metadata.text("tokenizer.ggml.model").unwrap_or_default() {
        "gpt2" => byte_pairs(metadata)?,
        "llama" => sentence_piece(metadata, tokens)?,
        other => return Err(Error::Unsupported(format!("the tokenizer {other:?}"))),
    };
    let kinds = (0..tokens.len()).zip(metadata.numbers("tokenizer.ggml.token_type")?);
    let added = kinds.filter(|(_, kind)| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
    let added = added.map(|(id, kind)| AddedToken { id, is_special: kind != USER_DEFINED });
    Ok(tokenizer_json::with_tokens(tokenizer, tokens, added))
}

fn byte_pairs(metadata: &Metadata) -> Result<Value, Error> {
    const SPACES: &str = r"\s*[\r\n]+|\s+(?!\S)|\s+";
    const PREFIX: &str = r"[^\r\n\p{L}\p{N}]?";
    let like_gpt4 = |digits: &str| {
        let letters = format!(r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|{PREFIX}\p{{L}}+");
        words(&format!(r"{letters}|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"))
    };
    let tekken = || {
        let [upper, lower] = [r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"];
        let letters = format!("{PREFIX}{upper}*{lower}+|{PREFIX}{upper}+{lower}*");
        words(&format!(r"{letters}|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{SPACES}"))
    };
    let digits = json!({"type": "Digits", "individual_digits": true});
    let splitter = metadata.text("tokenizer.ggml.pre").unwrap_or("default");
    // With `ignore_merges`, a word that is a token is never split.
    let (steps, ignore_merges) = match splitter {
        "default" | "gpt-2" => (vec![byte_level(true)], false),
        "smollm" | "refact" => (vec![digits, byte_level(true)], false),
        "qwen2" | "deepseek-r1-qwen" => (vec![like_gpt4(""), byte_level(false)], false),
        "llama3" | "llama-v3" | "llama-bpe" | "smaug-bpe" => {
            (vec![like_gpt4("{1,3}"), byte_level(false)], true)
        }
        "tekken" | "pixtral" => (vec![tekken(), byte_level(false)], true),
        other => return Err(Error::Unsupported(format!("the pre-tokenizer {other:?}"))),
    };
    Ok(json!({
        "normalizer": splitter.contains("qwen").then(|| json!({"type": "NFC"})),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "decoder": byte_level(true),
        "model": {"merges": metadata.texts("tokenizer.ggml.merges")?, "ignore_merges": ignore_merges},
    }))
}

fn sentence_piece(metadata: &Metadata, tokens: &[&str]) -> Result<Value, Error> {
    let ranks = metadata.numbers("tokenizer.ggml.scores")?.into_iter().map(|score| -score);
    let merges = tokenizer_json::merges_by_rank(tokens.iter().copied().zip(ranks));
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    let mut normalizers = vec![replace(" ", "▁")];
    if metadata.number("tokenizer.ggml.add_space_prefix") != Some(0.0) {
        normalizers.push(json!({"type": "Prepend", "prepend": "▁"}));
    }
    Ok(json!({
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "decoder": {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"}]},
        "model": {"merges": merges, "byte_fallback": true},
    }))
}
