//! `#[skill]` as a user meets it. The strict lints show that its code draws no warning.

#![deny(warnings, missing_copy_implementations, missing_debug_implementations)]
#![deny(unused_qualifications, unused_results, clippy::pedantic, clippy::nursery)]
#![expect(clippy::needless_pass_by_value, reason = "skills usually take owned values")]
#![expect(clippy::missing_const_for_fn, clippy::redundant_pub_crate, reason = "about our own code")]

mod cases;
mod debug;
mod docs;
mod global;
mod methods;
mod signatures;
mod trust;
mod ways_in;

use framework::{CallError, Registry, Skill};
use serde_json::Value;

async fn call(skill: Skill, raw: &str) -> Result<Value, CallError> {
    let (registry, name) = (Registry::new(), skill.name().to_owned());
    registry.register(skill).unwrap();
    registry.call(&name, raw).await
}

#[test]
fn generated_messages_for_each_misuse() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
