//! Cargo picks a dependency's features from the packages that a command names, and builds it again
//! for each new set. Naming this package beside any other gives the whole workspace's set.
//!
//! Nothing depends on it, and `cargo xtask codegen --check` says when its manifest falls behind.
