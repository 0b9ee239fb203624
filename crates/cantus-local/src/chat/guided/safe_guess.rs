//! Tells which skills are safe to try on a guess.
//!
//! A small model picks a skill mostly by its name, and when none stands out it may pick any. A
//! needless search costs little, and a needless order does not.

use cantus_core::Spec;

use super::evidence::Evidence;

/// How the name or the description of a skill that changes nothing tends to start.
const READ_ONLY_VERBS: [&str; 22] = [
    "calc", "check", "comput", "convert", "estimat", "fetch", "find", "get", "list", "look",
    "query", "read", "recall", "retriev", "search", "show", "tell", "查", "搜", "找", "計算",
    "计算",
];

/// Whether `skill` seems only to read, or else `request` has the first word of its name.
pub(super) fn is_safe_guess(skill: &Spec, request: &Evidence) -> bool {
    let reads = |text: &str| {
        let text = text.trim_start().to_lowercase();
        READ_ONLY_VERBS.iter().any(|verb| text.starts_with(verb))
    };
    let verb = skill.name.split(['_', '-']).next().unwrap_or_default();
    reads(&skill.name) || reads(&skill.description) || request.mentions_any(&verb.into())
}
