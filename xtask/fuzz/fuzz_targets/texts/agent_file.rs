//! An agent's file, and the advice on its mistakes.

#[path = "../../../../crates/cantus-cli/src/agent/file.rs"]
mod file;

type Limits = toml::Table;

fn suggestion<'a>(_: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    known.into_iter().collect()
}

pub(crate) fn fuzz(text: &str) {
    crate::read_file(text, |path| {
        let (source, file) = file::AgentFile::read(path).map_err(|error| error.to_string())?;
        let documents = file.documents.map(|it| (source.place(it.span()), it.into_inner().0));
        Ok(format!("{:?}", (file.name, file.system, documents, file.limits)))
    });
}
