//! The public API as one list, read from the facade's rustdoc pages.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xtask::{root, run};

use crate::cargo;

const LIST: &str = "docs/public-api.txt";

/// Builds the docs, with warnings denied, and writes or checks the list.
pub(crate) fn refresh(check: bool) -> Result<()> {
    let target =
        std::env::var_os("CARGO_TARGET_DIR").map_or_else(|| root().join("target"), PathBuf::from);
    let pages = target.join("doc/cantus");
    // rustdoc leaves the pages of removed items behind.
    if pages.exists() {
        fs::remove_dir_all(&pages)?;
    }
    let mut doc = cargo("doc");
    run(doc
        .args(["--workspace", "--all-features", "--no-deps", "--lib"])
        .env("RUSTDOCFLAGS", "-D warnings"))?;

    let list = list(&pages)?;
    if !check {
        return Ok(fs::write(root().join(LIST), list)?);
    }
    let stored = fs::read_to_string(root().join(LIST)).context(LIST)?.replace("\r\n", "\n");
    let first_change = list.lines().zip(stored.lines()).find(|(now, stored)| now != stored);
    ensure!(
        list == stored,
        "the public API has changed{}\nIf it has only grown, run `cargo xtask codegen` to update {LIST}.",
        first_change.map(|(now, stored)| format!("\n- {stored}\n+ {now}")).unwrap_or_default()
    );
    Ok(())
}

fn list(pages: &Path) -> Result<String> {
    let index = fs::read_to_string(pages.join("all.html"))?;
    let link = Regex::new(r#"<li><a href="([^"]+\.html)">([^<]+)</a>"#)?;
    let items: BTreeMap<_, _> = link
        .captures_iter(&index)
        .map(|found| found.extract().1)
        .map(|[page, path]| (path, page))
        .collect();
    ensure!(!items.is_empty(), "rustdoc's index lists no item");

    let mut list = String::from(
        "# The public API of cantus, with every feature. Written by `cargo xtask codegen`.\n",
    );
    for (path, page) in items {
        list += &format!("\ncantus::{path}\n");
        for line in declarations(&fs::read_to_string(pages.join(page))?)? {
            list += &format!("    {line}\n");
        }
    }
    Ok(list)
}

/// A page's item, its own methods, and the traits that it implements.
fn declarations(page: &str) -> Result<Vec<String>> {
    // Blanket implementations come from other crates, and differ with their versions.
    let page = page.split(r#"id="blanket-implementations""#).next().unwrap_or(page);
    let page = page.split(r#"id="implementors""#).next().unwrap_or(page);
    let (own, traits) = page.split_at(
        page.find(r#"id="trait-implementations""#)
            .or(page.find(r#"id="synthetic-implementations""#))
            .unwrap_or(page.len()),
    );
    let own_pattern = Regex::new(
        r#"(?s)<pre class="rust item-decl">(.*?)</pre>|<h4 class="code-header">(pub .*?)</h4>"#,
    )?;
    let trait_pattern = Regex::new(r#"(?s)<h3 class="code-header">(.*?)</h3>"#)?;
    let markup = Regex::new(r"(?s)<summary.*?</summary>|<a [^>]*>ⓘ</a>|<[^>]*>")?;
    let text = |html: &str| {
        let plain = markup
            .replace_all(&html.replace("<div", " <div").replace("</div>", " "), "")
            .into_owned();
        let plain = plain
            .replace("&lt;", "<")
            .replace("&gt;", ">")
            .replace("&#39;", "'")
            .replace("&quot;", "\"")
            .replace("&amp;", "&");
        plain
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .replace("( ", "(")
            .replace(", )", ")")
    };

    let mut lines: Vec<_> =
        own_pattern.captures_iter(own).map(|found| text(found.extract::<1>().1[0])).collect();
    let is_noise = |line: &String| {
        ["Freeze", "Unpin", "UnwindSafe", "StructuralPartialEq"]
            .iter()
            .any(|name| line.contains(name))
    };
    let name = Regex::new(r"^impl(?:<[^ ]*>)? (\S+) for \S+$")?;
    let mut implemented: Vec<_> = (trait_pattern.captures_iter(traits))
        .map(|found| text(&found[1]))
        .filter(|line| !is_noise(line))
        .map(
            |line| {
                if line.contains("From<") { line } else { name.replace(&line, "$1").into_owned() }
            },
        )
        .collect();
    implemented.sort();
    lines.extend(
        (!implemented.is_empty()).then(|| format!("implements: {}", implemented.join("; "))),
    );
    Ok(lines)
}
