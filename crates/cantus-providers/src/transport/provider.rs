use std::env;

use reqwest::Url;

use crate::files::FileKind;

/// A provider's conventions.
pub(crate) struct Provider {
    pub(crate) name: &'static str,
    pub(crate) base_url: Option<&'static str>,
    pub(crate) base_url_variable: Option<&'static str>,
    /// If set, the base URL may be a bare host, which then has this port by default.
    pub(crate) bare_host_port: Option<u16>,
    /// Adds what users may leave out of a base URL, such as `/v1`.
    pub(crate) complete_url: fn(&mut Url),
    /// The suffixes of the provider's own host names. These hosts need a key; others may not.
    pub(crate) domains: &'static [&'static str],
    /// Whether those hosts serve the wire format as its maker defined it, and do not imitate it.
    pub(crate) is_reference: bool,
    pub(crate) key_variables: &'static [&'static str],
    /// `None` sends keys as bearer tokens.
    pub(crate) key_header: Option<&'static str>,
    pub(crate) headers: &'static [(&'static str, &'static str)],
    pub(crate) file_kinds: &'static [FileKind],
    /// Its id in the table of prices.
    pub(crate) price_list: Option<&'static str>,
    /// Whether each reply says what it cost.
    pub(crate) reports_cost: bool,
}

impl Provider {
    /// What each row starts from.
    pub(crate) const BLANK: Self = Self {
        name: "",
        base_url: None,
        base_url_variable: None,
        bare_host_port: None,
        complete_url: |_| {},
        domains: &[],
        is_reference: false,
        key_variables: &[],
        key_header: None,
        headers: &[],
        file_kinds: &[],
        price_list: None,
        reports_cost: false,
    };
}

/// The first of these environment variables that is not blank.
pub(crate) fn variable(names: &[&str]) -> Option<String> {
    names.iter().filter_map(|name| env::var(name).ok()).find(|value| !value.trim().is_empty())
}
