//! Finds or downloads a model's files for cantus.
