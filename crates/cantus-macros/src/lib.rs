//! The attribute macros of cantus.
