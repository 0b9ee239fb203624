//! The public API as one list, read from the facade's rustdoc pages.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xtask::{root, run};

use crate::{cargo, compatibility};

const LIST: &str = "docs/public-api.txt";

/// Builds the docs, with warnings denied, and writes or checks the list. A break fails either way.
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
    compatibility::check(&list)?;
    if !check {
        return Ok(fs::write(root().join(LIST), list)?);
    }
    let stored = fs::read_to_string(root().join(LIST)).context(LIST)?.replace("\r\n", "\n");
    let first_change = list.lines().zip(stored.lines()).find(|(now, stored)| now != stored);
    ensure!(
        list == stored,
        "the public API has changed{}\nRun `cargo xtask codegen` to update {LIST}.",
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
        // Each item of the prelude is listed where it belongs too.
        if path.starts_with("prelude::") {
            continue;
        }
        for line in declarations(&fs::read_to_string(pages.join(page))?, path)? {
            list += &format!("    {line}\n");
        }
    }
    Ok(list)
}

/// A page's item, its own methods, and the implementations that involve it.
fn declarations(page: &str, path: &str) -> Result<Vec<String>> {
    let start_of = |section: &str| page.find(&format!(r#"<h2 id="{section}""#));
    // Blanket implementations come from other crates, and differ with their versions.
    let end = start_of("aliased-type").or(start_of("blanket-implementations"));
    let page = &page[..end.unwrap_or(page.len())];
    let markup = Regex::new(r"(?s)<summary class=.hideme.*?</summary>|<a [^>]*>ⓘ</a>|<[^>]*>")?;
    let plain = |html: &str| {
        let spaced = html.replace(r#"<div class="where">"#, " ").replace("</div>", " ");
        let entities = [("lt", "<"), ("gt", ">"), ("#39", "'"), ("quot", "\""), ("amp", "&")];
        let text = markup.replace_all(&spaced, "").into_owned();
        entities.iter().fold(text, |text, (name, sign)| text.replace(&format!("&{name};"), sign))
    };

    let item = Regex::new(r#"(?s)<pre class="rust item-decl">(.*?)</pre>"#)?;
    let mut lines = item.captures(page).map_or_else(Vec::new, |found| members(&plain(&found[1])));
    let header = Regex::new(r#"(?s)<h[34] class="code-header">((?:pub |impl|type ).*?)</h[34]>"#)?;
    let name = path.rsplit("::").next().unwrap_or(path);
    let simple =
        Regex::new(&format!(r"^impl(?:<'\w+>)? (!?\w+)(?:<'\w+>)? for {name}(?:<'\w+>)?$"))?;
    let noise = Regex::new("Freeze|Unpin|UnwindSafe|StructuralPartialEq")?;
    let (mut traits, mut impls) = (Vec::new(), Vec::<String>::new());
    let mut headers =
        header.captures_iter(page).map(|found| one_line(&plain(&found[1]))).peekable();
    while let Some(mut line) = headers.next() {
        while let Some(associated) = headers.next_if(|next| next.starts_with("type ")) {
            line += &format!("; {associated}");
        }
        match simple.captures(&line) {
            _ if line.starts_with("pub ") => lines.push(line),
            _ if !line.contains(" for ") || noise.is_match(&line) => {}
            Some(found) => traits.push(found[1].to_owned()),
            None => impls.push(line),
        }
    }
    traits.sort();
    impls.sort();
    lines.extend((!traits.is_empty()).then(|| format!("implements: {}", traits.join(", "))));
    Ok([lines, impls].concat())
}

/// A declaration with each variant, field or method on a line, so that adding one changes no other.
fn members(declaration: &str) -> Vec<String> {
    let Some((head, body)) = declaration.split_once("{\n") else {
        return vec![one_line(declaration)];
    };
    let mut lines = vec![head.to_owned()];
    for line in body.lines().filter(|line| *line != "}") {
        let starts_member =
            line.strip_prefix("    ").is_some_and(|rest| !rest.starts_with([' ', ')', '}']));
        match lines.last_mut() {
            Some(last) if !starts_member => *last += line,
            _ => lines.push(line.to_owned()),
        }
    }
    // Hidden fields beside public ones are no part of the API.
    lines.retain(|line| {
        !["// ", "/* "].iter().any(|comment| line.trim_start().starts_with(comment))
    });
    let indent = |index| if index == 0 { "" } else { "    " };
    lines
        .iter()
        .enumerate()
        .map(|(index, line)| indent(index).to_owned() + &one_line(line))
        .collect()
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace("( ", "(").replace(", )", ")")
}
