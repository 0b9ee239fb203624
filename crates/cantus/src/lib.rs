//! A framework for LLM agents: plain functions as skills, memory in any language, and runs that resume.
