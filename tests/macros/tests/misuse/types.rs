#![allow(unused)]

use framework::skill;

struct Pool;

#[skill]
fn unsupported_parameter(topic: String, pool: Pool) {}

#[skill]
fn unsupported_result() -> Pool {
    Pool
}

#[skill]
async fn error_without_display() -> Result<u32, Pool> {
    Err(Pool)
}

#[skill]
fn default_of_wrong_type(#[arg(default = true)] n: u32) {}

#[skill]
fn range_on_text(#[arg(min = 1, max = 2)] topic: String) {}

#[skill]
fn length_on_number(#[arg(max_length = 2)] n: u32) {}

#[skill]
fn pattern_on_flag(#[arg(pattern = "a")] flag: bool) {}

fn is_even(n: &u32) -> Result<(), String> {
    Ok(())
}

#[skill]
fn check_of_wrong_type(#[arg(check = is_even)] topic: String) {}

fn main() {}
