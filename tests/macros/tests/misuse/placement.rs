#![allow(unused)]

use framework::skill;

#[skill]
struct NotAFunction;

#[framework::debug]
fn debug_alone() {}

#[skill]
#[framework::debug(verbose)]
fn debug_with_options() {}

struct Counter;

impl Counter {
    #[skill]
    fn on_a_method(&self) {}
}

#[skill]
impl Counter {
    fn count(&self) {}
}

struct Mutable;

#[skill]
impl Mutable {
    fn run(&mut self) {}
}

struct Stateless;

#[skill]
impl Stateless {
    fn run() {}
}

fn main() {}
