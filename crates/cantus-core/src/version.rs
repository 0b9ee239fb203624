//! The version of a stored format. `docs/architecture.md` says when one rises.

use serde::{Deserialize, Deserializer, Serialize, de::Error};

/// The version field of a format whose newest version is `NEWEST`. It reads that one and every
/// earlier one, and refuses the rest by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Version<const NEWEST: u32>(pub(crate) u32);

impl<const NEWEST: u32> Version<NEWEST> {
    /// The version that every release reads.
    pub const FIRST: Self = Self(1);

    pub(crate) const NEWEST: Self = Self(NEWEST);

    pub(crate) fn known(found: u32) -> Result<Self, String> {
        if (1..=NEWEST).contains(&found) {
            return Ok(Self(found));
        }
        Err(format!(
            "the format version is {found}, and this release of cantus reads up to {NEWEST}"
        ))
    }
}

impl<const NEWEST: u32> Default for Version<NEWEST> {
    fn default() -> Self {
        Self::FIRST
    }
}

impl<'de, const NEWEST: u32> Deserialize<'de> for Version<NEWEST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::known(u32::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
