#![allow(unused)]

use framework::skill;

#[skill]
fn generic<T>(value: T, text: impl ToString) {}

#[skill]
unsafe fn dangerous() {}

#[skill]
fn references(a: &mut String, b: Vec<&str>, c: &'static str) {}

#[skill]
fn nameless(_: u32, (a, b): (u8, u8)) {}

fn main() {}
