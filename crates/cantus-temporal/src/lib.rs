//! Runs cantus agents durably, as Temporal workflows.
