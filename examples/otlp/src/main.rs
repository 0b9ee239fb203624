//! Exports spans.
fn main() {}
