//! Writes a `tokenizer.json` for a vocabulary that came in another form.

use std::collections::HashSet;

use serde_json::{Value, json};

/// A token that is matched whole, before the rest of a text is split.
pub(super) struct AddedToken {
    pub(super) id: usize,
    /// Whether it is a control token, which adds nothing to a reply's text.
    pub(super) is_special: bool,
}

/// Completes `tokenizer`, which has its merges and its steps, with the vocabulary.
pub(super) fn with_tokens(
    mut tokenizer: Value,
    tokens: &[&str],
    added: impl Iterator<Item = AddedToken>,
) -> Vec<u8> {
    let added = added.map(|AddedToken { id, is_special }| {
        json!({
            "id": id, "content": tokens[id], "special": is_special,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    });
    tokenizer["added_tokens"] = added.collect();
    tokenizer["model"]["type"] = "BPE".into();
    tokenizer["model"]["vocab"] = tokens.iter().copied().zip(0_u32..).collect();
    tokenizer.to_string().into()
}

/// The step that spells bytes as letters. With `splits`, it first splits words as GPT-2 does.
pub(super) fn byte_level(splits: bool) -> Value {
    json!({"type": "ByteLevel", "use_regex": splits, "add_prefix_space": false, "trim_offsets": false})
}

/// The step that makes each match of `pattern` a word.
pub(super) fn words(pattern: &str) -> Value {
    json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false})
}

/// The merges of a tokenizer that joins whichever neighbours make the token of the lowest rank.
pub(super) fn merges_by_rank<'a>(ranks: impl Iterator<Item = (&'a str, f64)>) -> Vec<[&'a str; 2]> {
    let ranks: Vec<_> = ranks.collect();
    let known: HashSet<_> = ranks.iter().map(|(token, _)| *token).collect();
    let mut merges = Vec::new();
    for (token, rank) in ranks {
        let halves = token.char_indices().skip(1).map(|(at, _)| token.split_at(at).into());
        let halves = halves.filter(|pair: &[&str; 2]| pair.iter().all(|it| known.contains(it)));
        merges.extend(halves.map(|pair| (rank, pair)));
    }
    merges.sort_by(|a, b| a.0.total_cmp(&b.0));
    merges.into_iter().map(|(_, pair)| pair).collect()
}
