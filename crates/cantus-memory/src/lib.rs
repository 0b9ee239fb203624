//! Memory for cantus agents: a ring buffer, BM25, embeddings and both together.
