#![allow(unused)]

use framework::skill;

#[skill(nmae = "search")]
fn unknown_option() {}

#[skill(name = search, idempotent = true, timeout, strict, strict)]
fn malformed_options() {}

#[skill(name = "")]
fn empty_name() {}

#[skill]
fn arg_options(#[arg(minimum = 1)] a: u32, #[arg] b: u32, #[arg(field = 0)] c: u32) {}

#[skill]
fn clashes(#[arg(field = 1)] a: u32, #[arg(name = "a", field = 1)] b: u32) {}

#[skill(effect, read_only)]
fn both() {}

fn main() {}
