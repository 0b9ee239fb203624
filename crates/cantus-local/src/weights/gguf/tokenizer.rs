//! Turns a GGUF's vocabulary into a `tokenizer.json`.
//!
//! candle's own conversion knows neither SentencePiece nor how SmolLM2 and Llama 3 split words.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::metadata::Metadata;
use crate::error::Error;

const UNKNOWN: f64 = 2.0;
const CONTROL: f64 = 3.0;
const USER_DEFINED: f64 = 4.0;

pub(super) fn to_json(metadata: &Metadata, tokens: &[&str]) -> Result<Value, Error> {
    let ids: HashMap<&str, usize> = tokens.iter().copied().zip(0..).collect();
    let mut tokenizer = match metadata.text("tokenizer.ggml.model").unwrap_or_default() {
        "gpt2" => byte_level(metadata)?,
        "llama" => sentence_piece(metadata, tokens, &ids)?,
        other => return Err(Error::Unsupported(format!("the tokenizer {other:?}"))),
    };
    let kinds = metadata.numbers("tokenizer.ggml.token_type")?;
    let added = tokens.iter().zip(kinds).enumerate();
    let added = added.filter(|(_, (_, kind))| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
    let added = added.map(|(id, (content, kind))| {
        json!({
            "id": id, "content": content, "special": kind != USER_DEFINED,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    tokenizer["added_tokens"] = added.collect();
    tokenizer["model"]["type"] = "BPE".into();
    tokenizer["model"]["vocab"] = json!(ids);
    Ok(tokenizer)
}

fn byte_level(metadata: &Metadata) -> Result<Value, Error> {
    let bytes = |use_regex: bool| {
        json!({
            "type": "ByteLevel", "use_regex": use_regex,
            "add_prefix_space": false, "trim_offsets": false,
        })
    };
    let words = |digits: &str| {
        let pattern = format!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        );
        json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false})
    };
    let splitter = metadata.text("tokenizer.ggml.pre").unwrap_or("default");
    let is_llama3 = matches!(splitter, "llama3" | "llama-v3" | "llama-bpe");
    let steps = match splitter {
        "default" | "gpt-2" => json!([bytes(true)]),
        "smollm" => json!([{"type": "Digits", "individual_digits": true}, bytes(true)]),
        "qwen2" | "deepseek-r1-qwen" => json!([words(""), bytes(false)]),
        _ if is_llama3 => json!([words("{1,3}"), bytes(false)]),
        other => return Err(Error::Unsupported(format!("the pre-tokenizer {other:?}"))),
    };
    Ok(json!({
        "normalizer": splitter.contains("qwen").then(|| json!({"type": "NFC"})),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "decoder": bytes(true),
        "model": {"merges": metadata.texts("tokenizer.ggml.merges")?, "ignore_merges": is_llama3},
    }))
}

fn sentence_piece(
    metadata: &Metadata,
    tokens: &[&str],
    ids: &HashMap<&str, usize>,
) -> Result<Value, Error> {
    // SentencePiece joins whichever neighbours make the token with the best score.
    let mut merges = Vec::new();
    for (token, score) in tokens.iter().zip(metadata.numbers("tokenizer.ggml.scores")?) {
        let halves = token.char_indices().skip(1).map(|(at, _)| token.split_at(at));
        let known =
            halves.filter(|(left, right)| ids.contains_key(left) && ids.contains_key(right));
        merges.extend(known.map(|pair| (score, pair)));
    }
    merges.sort_by(|a, b| b.0.total_cmp(&a.0));
    let merges: Vec<_> = merges.into_iter().map(|(_, pair)| pair).collect();
    let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
    Ok(json!({
        "normalizer": {
            "type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")],
        },
        "decoder": {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"}]},
        "model": {"merges": merges, "byte_fallback": true},
    }))
}
