//! An agent's file, and the line of each mistake in it.

use std::{
    collections::BTreeMap,
    fmt, fs,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{
        self, MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use toml::Spanned;

use super::{Limits, suggestion};

const TOP_LEVEL: [&str; 8] =
    ["name", "model", "base_url", "system", "documents", "memory", "chats", "approve"];
const WINDOWS_PATH: &str = r". Put a Windows path in single quotes, as in 'C:\docs'.";

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AgentFile {
    pub(super) name: Option<String>,
    pub(super) model: Option<Spanned<String>>,
    pub(super) base_url: Option<Spanned<String>>,
    pub(super) system: Option<String>,
    pub(super) documents: Option<Spanned<List>>,
    pub(super) memory: Option<Spanned<String>>,
    pub(super) chats: Option<Spanned<String>>,
    pub(super) mcp: Option<Spanned<Mcp>>,
    pub(super) approve: Option<Spanned<List>>,
    #[serde(default)]
    pub(super) limits: Limits,
}

#[derive(Default)]
pub(super) struct Source {
    /// Empty if there is no file.
    pub(super) path: PathBuf,
    text: String,
}

impl Source {
    /// The line is not quoted, since it may hold a key.
    pub(super) fn place(&self, span: Range<usize>) -> String {
        let line = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}, line {line}: ", self.path.display())
    }
}

impl AgentFile {
    pub(super) fn read(path: PathBuf) -> Result<(Source, Self)> {
        let text =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        // A text of several lines would keep Windows' line ends.
        let source = Source { path, text: text.replace("\r\n", "\n") };
        match toml::from_str::<Self>(&source.text) {
            Ok(file) => match file.escaped_path() {
                Some(span) => {
                    Err(anyhow!("{}the path has an escape in it{WINDOWS_PATH}", source.place(span)))
                }
                None => Ok((source, file)),
            },
            Err(error) => {
                let span = error.span().unwrap_or_default();
                let line = source.text
                    [source.text[..span.start].rfind('\n').map_or(0, |at| at + 1)..]
                    .lines()
                    .next();
                let (message, line) = (without_value(error.message()), line.unwrap_or_default());
                Err(anyhow!("{}{message}{}", source.place(span), advice(&message, line)))
            }
        }
    }

    /// `"C:\new"` is valid TOML, with a line break in it.
    fn escaped_path(&self) -> Option<Range<usize>> {
        let texts = [&self.memory, &self.chats].into_iter().flatten();
        let mut paths = Vec::from_iter(texts.map(|it| (it.span(), Path::new(it.get_ref()))));
        if let Some(list) = &self.documents {
            paths.extend(list.get_ref().0.iter().map(|it| (list.span(), Path::new(it))));
        }
        match self.mcp.as_ref().map(|it| (it.span(), it.get_ref())) {
            Some((span, Mcp::File(path))) => paths.push((span, path)),
            Some((_, Mcp::Servers(servers))) => {
                for server in servers.values() {
                    let Server { command, cwd, .. } = server.get_ref();
                    let both = command.iter().map(Path::new).chain(cwd.as_deref());
                    paths.extend(both.map(|path| (server.span(), path)));
                }
            }
            None => {}
        }
        let is_escaped = |path: &Path| path.to_string_lossy().contains(char::is_control);
        paths.into_iter().find(|(_, path)| is_escaped(path)).map(|(span, _)| span)
    }
}

/// serde quotes a text that stands where a table or a list should, and that text may be a key.
fn without_value(message: &str) -> String {
    match message.strip_prefix("invalid type: string").and_then(|it| it.rsplit_once(", expected")) {
        Some((_, expected)) => format!("invalid type: a text, expected{expected}"),
        None => message.to_owned(),
    }
}

fn advice(message: &str, line: &str) -> String {
    // serde quotes the unknown field first, and then the known ones.
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next().filter(|_| message.starts_with("unknown field")) {
        Some(field) if field.to_lowercase().ends_with("key") => {
            ". Keys come from the environment, such as OPENAI_API_KEY.".into()
        }
        Some(field) if TOP_LEVEL.contains(&field) => ". Move it above the first [table].".into(),
        Some(field) => suggestion(field, quoted),
        None if line.contains(['“', '”', '＂', '＝', '「']) => {
            r#". Use plain " and = here."#.into()
        }
        None if line.contains(['\u{a0}', '\u{3000}']) => {
            ". The line has a no-break or full-width space: type a plain one.".into()
        }
        None if line.contains('\\') => WINDOWS_PATH.into(),
        None => String::new(),
    }
}

/// One text, or a list of them.
pub(crate) struct List(pub(super) Vec<String>);

impl<'de> Deserialize<'de> for List {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Texts;
        impl<'de> Visitor<'de> for Texts {
            type Value = List;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a text, or a list of texts")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<List, E> {
                Ok(List(vec![text.into()]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<List, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(List)
            }
        }
        deserializer.deserialize_any(Texts)
    }
}

pub(crate) enum Mcp {
    /// Of `mcpServers` JSON.
    File(PathBuf),
    Servers(BTreeMap<String, Spanned<Server>>),
}

/// A server as `mcpServers` has it, and how far it is trusted.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Server {
    pub(super) command: Option<String>,
    args: Option<Vec<String>>,
    env: Option<BTreeMap<String, String>>,
    pub(super) cwd: Option<PathBuf>,
    url: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    #[serde(rename(serialize = "includeTools"))]
    tools: Option<Vec<String>>,
    #[serde(default)]
    pub(super) prefix: String,
    #[serde(default)]
    pub(super) untrusted: bool,
    #[serde(default)]
    pub(super) trust_hints: bool,
}

impl<'de> Deserialize<'de> for Mcp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct FileOrServers;
        impl<'de> Visitor<'de> for FileOrServers {
            type Value = Mcp;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(
                    "the path of a JSON file, or a table for each server, such as [mcp.files]",
                )
            }

            fn visit_str<E: de::Error>(self, path: &str) -> Result<Mcp, E> {
                Ok(Mcp::File(path.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, servers: A) -> Result<Mcp, A::Error> {
                BTreeMap::deserialize(MapAccessDeserializer::new(servers)).map(Mcp::Servers)
            }
        }
        deserializer.deserialize_any(FileOrServers)
    }
}
