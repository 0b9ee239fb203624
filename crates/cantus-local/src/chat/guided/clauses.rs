//! Splits a request into the things that it asks for.

const SEPARATORS: [&str; 17] = [
    ". ", "? ", "! ", "; ", ", ", "\n", " and ", " then ", "。", "？", "！", "；", "，", "並",
    "并", "然後", "然后",
];
const CONDITIONS: [&str; 9] =
    [" if ", " unless ", " otherwise ", " or ", "如果", "若", "的話", "的话", "除非"];
/// A clause with one of these is dropped: a small model reads "don't send it" as "send it".
const NEGATIONS: [&str; 10] =
    [" not ", " no ", " never ", " without ", "n't ", "n’t ", "不", "別", "别", "勿"];
/// Each clause costs a pass through the model.
const MAX_CLAUSES: usize = 6;

/// Whether `request` has a condition. Alone, one of its clauses would ask for more than the user did.
pub(super) fn has_condition(request: &str) -> bool {
    has(request, &CONDITIONS)
}

fn has(text: &str, words: &[&str]) -> bool {
    let text = format!(" {} ", text.to_lowercase());
    words.iter().any(|word| text.contains(word))
}

/// The clauses of `request` that ask for something, if it has several. `values`, such as a title with
/// a comma, are never split.
pub(super) fn split<'a>(request: &'a str, values: &[&str]) -> Vec<&'a str> {
    let (mut clauses, mut start, mut at) = (Vec::new(), 0, 0);
    while let Some(next) = request[at..].chars().next() {
        let here = |text: &&&str| !text.is_empty() && request[at..].starts_with(**text);
        if let Some(value) = values.iter().find(here) {
            at += value.len();
        } else if let Some(separator) = SEPARATORS.iter().find(here) {
            // A sentence keeps its closing punctuation.
            let mark = if ".?!。？！".contains(next) { next.len_utf8() } else { 0 };
            clauses.push(request[start..at + mark].trim());
            at += separator.len();
            start = at;
        } else {
            at += next.len_utf8();
        }
    }
    clauses.push(request[start..].trim());
    clauses.retain(|clause| !clause.is_empty());
    if !(2..=MAX_CLAUSES).contains(&clauses.len()) {
        return Vec::new();
    }
    // One word, such as "please", asks for nothing.
    clauses
        .retain(|clause| !has(clause, &NEGATIONS) && (clause.contains(' ') || !clause.is_ascii()));
    clauses
}
