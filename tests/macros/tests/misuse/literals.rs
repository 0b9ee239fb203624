#![allow(unused)]

use framework::skill;

#[skill]
fn default_out_of_range(#[arg(default = 0, min = 1)] a: u32, #[arg(default = 1.5, max = 1)] b: f64) {}

#[skill]
fn default_of_wrong_length(
    #[arg(default = "科幻小說", max_length = 3)] a: String,
    #[arg(default = vec![], min_length = 1)] b: Vec<u8>,
) {
}

#[skill]
fn bounds(#[arg(min = 5, max = 1)] a: u32, #[arg(min = -1)] b: u32, #[arg(max = 0.5)] c: i8) {}

fn main() {}
