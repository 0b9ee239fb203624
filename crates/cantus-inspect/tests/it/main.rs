//! The inspector, on events written out by hand with their times. The tests of the command
//! show it real runs.

mod decisions;
mod diff;
mod nested;
mod nonsense;
mod replay;
mod script;
mod summary;
