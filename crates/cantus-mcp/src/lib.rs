//! Uses MCP tools as cantus skills, and serves a registry over MCP.
