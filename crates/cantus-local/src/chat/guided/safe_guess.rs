//! Tells which skills are safe to try on a guess.
//!
//! A small model picks a skill mostly by its name, and when none stands out it may pick any. A
//! needless search is cheap, but a needless purchase is not.

use cantus_core::Spec;

use super::evidence::Evidence;

/// Prefixes of the verbs that tend to start the name or description of a read-only skill.
const READ_ONLY_VERBS: [&str; 22] = [
    "calc", "check", "comput", "convert", "estimat", "fetch", "find", "get", "list", "look",
    "query", "read", "recall", "retriev", "search", "show", "tell", "查", "搜", "找", "計算",
    "计算",
];

/// Whether `skill` looks read-only, or `request` mentions the first word of its name.
pub(super) fn is_safe_guess(skill: &Spec, request: &Evidence) -> bool {
    let reads = |text: &str| {
        let text = text.trim_start().to_lowercase();
        READ_ONLY_VERBS.iter().any(|verb| text.starts_with(verb))
    };
    let verb = skill.name.split(['_', '-']).next().unwrap_or_default();
    reads(&skill.name) || reads(&skill.description) || request.mentions_any(&verb.into())
}
