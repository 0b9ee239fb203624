use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// The version field of a stored format. It writes `N`, and refuses to read another.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Version<const N: u32>;

impl<const N: u32> Serialize for Version<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(N)
    }
}

impl<'de, const N: u32> Deserialize<'de> for Version<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            found if found == N => Ok(Self),
            found => Err(D::Error::custom(format_args!(
                "the format version is {found}, and this release of cantus reads version {N}"
            ))),
        }
    }
}
