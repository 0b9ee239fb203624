//! Models over HTTP for cantus: OpenAI, Anthropic, Gemini and compatible servers.
