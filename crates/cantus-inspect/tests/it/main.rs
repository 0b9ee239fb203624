//! The inspector, on events written out by hand with their times.

mod diff;
mod nonsense;
mod replay;
mod script;
mod summary;
