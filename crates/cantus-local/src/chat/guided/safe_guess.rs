//! Tells which skills are safe to try on a guess.
//!
//! A small model picks a skill mostly by its name, and when none stands out it may pick any. A
//! needless search is cheap, but a needless purchase is not.

use cantus_core::{Access, Spec};

use super::evidence::Evidence;

/// Whether `skill` is declared read-only, or `request` mentions the first word of its name.
pub(super) fn is_safe_guess(skill: &Spec, request: &Evidence) -> bool {
    let verb = skill.name.split(['_', '-']).next().unwrap_or_default();
    skill.access == Access::ReadOnly || request.mentions_any(&verb.into())
}
