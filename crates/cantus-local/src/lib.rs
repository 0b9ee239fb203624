//! A language model in this process, held to the grammar of cantus skills.
