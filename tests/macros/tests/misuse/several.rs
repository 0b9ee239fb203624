#![allow(unused)]

use framework::skill;

/// Args:
///     limit: How many.
#[skill(name = "search books")]
fn search(topic: &mut String, #[arg(default = 0, min = 1)] n: u32) {}

fn main() {
    // Neither use draws an error of its own.
    search(&mut String::new(), 1);
    search::skill();
}
