//! Compiles and runs the code in the manual, as doctests.

#![cfg(all(doctest, feature = "manual"))]

macro_rules! pages {
    ($($name:ident = $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme = "README.md",
    readme_zh = "README.zh-TW.md",
    agents = "docs/agents.md",
    arguments = "docs/arguments.md",
    chats = "docs/chats.md",
    command = "docs/command.md",
    cookbook = "docs/cookbook.md",
    documents = "docs/documents.md",
    evaluations = "docs/evaluations.md",
    guards = "docs/guards.md",
    inspect = "docs/inspect.md",
    journal = "docs/journal.md",
    local_model = "docs/local-model.md",
    mcp = "docs/mcp.md",
    memory = "docs/memory.md",
    models = "docs/models.md",
    scale = "docs/scale.md",
    skills = "docs/skills.md",
    streaming = "docs/streaming.md",
    teams = "docs/teams.md",
    trust = "docs/trust.md",
    tutorial = "docs/tutorial.md",
    tutorial_zh = "docs/tutorial.zh-TW.md",
    web = "docs/web.md",
}
