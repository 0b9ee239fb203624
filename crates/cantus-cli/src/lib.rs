//! The cantus command: reads, follows and compares run journals.
