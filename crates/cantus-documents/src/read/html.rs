use std::{borrow::Cow, sync::LazyLock};

use htmd::{HtmlToMarkdown, node::Node};
use regex::Regex;

use super::{damaged, markdown};
use crate::{SkipCause, outline::Outline};

/// The converter recurses, and would overflow the stack far past this.
const MAX_DEPTH: usize = 200;
/// The parser's time for a tag grows with the number of tags that are open.
const MAX_UNCLOSED_TAGS: usize = 5_000;
/// What a reader does not see as the page's own text.
const SKIPPED: [&str; 8] = ["head", "script", "style", "template", "nav", "svg", "img", "noscript"];
/// These need no end tag.
const SELF_ENDING: &str = "area base br col dd dt embed hr img input li link meta option p rp rt source td th tr track wbr";

static SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?is)<script[\s>].*?</script\s*>").expect("it is valid"));

pub(super) fn read(html: &str) -> Result<Outline, SkipCause> {
    let too_deep = || SkipCause::TooLarge(format!("its tags nest over {MAX_DEPTH} deep"));
    let mut html = Cow::Borrowed(html);
    if has_too_many_unclosed_tags(&html) {
        // In a large script, comparisons look like tags. The parser must get the text that was counted.
        html = SCRIPT.replace_all(&html, "").into_owned().into();
        if has_too_many_unclosed_tags(&html) {
            return Err(too_deep());
        }
    }
    let converter = HtmlToMarkdown::builder().skip_tags(SKIPPED.into()).build();
    let tree = converter.html_to_tree(&html).map_err(damaged)?;
    if !nests_within(&tree.root(), MAX_DEPTH) {
        return Err(too_deep());
    }
    let mut outline = markdown::read(&converter.convert(&tree).map_err(damaged)?);
    // The lines are the Markdown's, which nobody else has.
    outline.sections.iter_mut().for_each(|section| section.first_line = None);
    Ok(outline)
}

fn nests_within(node: &Node<'_>, depth: usize) -> bool {
    depth > 0 && node.children().iter().all(|child| nests_within(&child, depth - 1))
}

fn has_too_many_unclosed_tags(html: &str) -> bool {
    let mut unclosed = 0_usize;
    html.split('<').skip(1).any(|tag| {
        let (tag, _) = tag.split_once('>').unwrap_or_default();
        let name =
            tag.trim_start_matches('/').split(char::is_whitespace).next().unwrap_or_default();
        let needs_end = name.starts_with(char::is_alphabetic)
            && !tag.ends_with('/')
            && !SELF_ENDING.split(' ').any(|other| other.eq_ignore_ascii_case(name));
        if needs_end {
            unclosed = if tag.starts_with('/') { unclosed.saturating_sub(1) } else { unclosed + 1 };
        }
        unclosed > MAX_UNCLOSED_TAGS
    })
}
