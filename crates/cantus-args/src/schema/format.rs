//! The formats of strings that a type's own `Deserialize` holds a model to.

/// A format's name, and a string in that format.
pub type Format = (&'static str, &'static str);

/// The `partial-` and `zoned-` ones are schemars' own, for times with no offset and with a zone.
const FORMATS: [Format; 12] = [
    ("date", "2030-01-31"),
    ("date-time", "2030-01-31T14:30:00Z"),
    ("duration", "PT1H30M"),
    ("ip", "192.0.2.1"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("partial-date-time", "2030-01-31T14:30:00"),
    ("partial-time", "14:30:00"),
    ("time", "14:30:00Z"),
    ("uri", "https://example.com/page"),
    ("uuid", "6f1c0a52-8d3e-4b7a-9c21-5e0d4f6a7b38"),
    ("zoned-date-time", "2030-01-31T14:30:00+08:00[Asia/Taipei]"),
];

pub fn named(name: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|(known, _)| *known == name)
}

pub(super) fn is_example(text: &str) -> bool {
    FORMATS.iter().any(|(_, example)| *example == text)
}
