#![allow(unused)]

use framework::skill;

/// Search.
///
/// Args:
///     topic: A subject.
///     limit (int): How many.
///     topic: Again.
#[skill]
fn google(topic: String, n: u32) {}

/// Search.
///
/// # Arguments
///
/// * `query` - What to find.
#[skill]
fn bullets() {}

fn main() {}
