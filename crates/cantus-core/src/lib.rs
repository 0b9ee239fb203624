//! Skills, the agent loop, and the traits that cantus's models and memories implement.
