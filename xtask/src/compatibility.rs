//! Holds the public API to all that the last release offered.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};

const RELEASED: &str = include_str!("../released-api.txt");

pub(crate) fn check(list: &str) -> Result<()> {
    let breaks = breaks(&RELEASED.replace("\r\n", "\n"), list);
    ensure!(breaks.is_empty(), "this breaks released programs:\n{}", breaks.join("\n"));
    Ok(())
}

fn breaks(released: &str, now: &str) -> Vec<String> {
    let now = items(now);
    let mut breaks = Vec::new();
    for (path, old) in items(released) {
        let Some(new) = now.get(path) else {
            breaks.push(format!("{path} is gone"));
            continue;
        };
        let (had, has) = (promises(&old), promises(new));
        breaks.extend(had.difference(&has).map(|lost| format!("{path} has lost `{lost}`")));
        let head = old.first().map_or("", |line| line.trim_start());
        let added = new.iter().filter(|line| !old.contains(line));
        let members = added.filter_map(|line| line.strip_prefix("        "));
        let demanded = members.filter(|member| is_demanded(head, member));
        breaks.extend(demanded.map(|member| format!("{path} now demands `{member}`")));
    }
    breaks
}

/// Each item's lines, by its path.
fn items(list: &str) -> BTreeMap<&str, Vec<&str>> {
    let paragraphs = list.split("\n\n").skip(1).map(str::lines);
    paragraphs.filter_map(|mut lines| Some((lines.next()?, lines.collect()))).collect()
}

/// The lines, with those that may grow split into their parts.
fn promises(lines: &[&str]) -> BTreeSet<String> {
    let mut promises = BTreeSet::new();
    for line in lines.iter().map(|line| line.trim_start()) {
        let variant = line.split_once(" { ").filter(|_| line.ends_with("},"));
        if let Some(traits) = line.strip_prefix("implements: ") {
            promises.extend(traits.split(", ").filter(|it| !it.starts_with('!')).map(String::from));
        } else if let Some((name, fields)) = variant.filter(|_| is_open(line)) {
            let fields = fields.split(", ").filter(|field| !field.ends_with("},"));
            promises.extend(fields.map(|field| format!("{name} {field}")));
        } else {
            promises.insert(line.to_owned());
        }
    }
    promises
}

fn is_open(declaration: &str) -> bool {
    declaration.starts_with("#[non_exhaustive]")
}

/// Whether users' matches, literals or implementations would have to name a new member.
fn is_demanded(head: &str, member: &str) -> bool {
    if head.starts_with("pub trait") { member.ends_with(';') } else { !is_open(head) }
}

#[cfg(test)]
mod tests {
    use super::breaks;

    const OLD: &str = "# list

a::Closed
    pub enum Closed
        One,
    pub fn count(&self) -> u32
    implements: !Sync, Clone

a::Open
    #[non_exhaustive] pub enum Open
        #[non_exhaustive] One { id: u32, },

a::Speak
    pub trait Speak
        fn say(&self);
";

    fn after(from: &str, to: &str) -> Vec<String> {
        assert!(OLD.contains(from));
        breaks(OLD, &OLD.replace(from, to))
    }

    #[test]
    fn growth_breaks_nothing() {
        for (from, to) in [
            ("!Sync, Clone", "Clone, Debug, Sync"),
            ("id: u32, },", "id: u32, name: String, /* private fields */ },\n        Two,"),
            ("say(&self);", "say(&self);\n        fn shout(&self) { ... }"),
        ] {
            assert_eq!(after(from, to), [""; 0]);
        }
    }

    #[test]
    fn each_kind_of_break_is_named() {
        for (from, to, expected) in [
            ("a::Speak", "a::Talk", "a::Speak is gone"),
            ("-> u32", "-> u64", "a::Closed has lost `pub fn count(&self) -> u32`"),
            ("!Sync, Clone", "!Sync", "a::Closed has lost `Clone`"),
            ("id: u32", "id: u64", "a::Open has lost `#[non_exhaustive] One id: u32`"),
            ("One,", "One,\n        Two,", "a::Closed now demands `Two,`"),
            ("say(&self);", "say(&self);\n        fn hum();", "a::Speak now demands `fn hum();`"),
        ] {
            assert_eq!(after(from, to), [expected]);
        }
    }
}
