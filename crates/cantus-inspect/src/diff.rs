//! Where two runs differ.

use std::{collections::HashMap, fmt};

use cantus_core::event::Event;
use serde::Serialize;
use serde_json::Value;

use crate::{
    Summary,
    facts::{Fact, Form, Label},
    terminal::{Align::Left, Palette, Style, clip, one_line, write_table},
    timeline::{Item, ItemKind, Timeline},
    units::count,
};

/// How many characters of a text are shown, and how many of those come before the first change.
const EXCERPT: usize = 240;
const LEAD: usize = 40;

/// Where two runs differ: in their setup, replies, calls, results, decisions, recalled memory or
/// outcome.
///
/// Steps are paired by their number, and the calls of a step by their skill. Ids, times, tokens,
/// pauses and crashes, and the spacing and key order of arguments, are no differences.
///
/// It displays as the text of `cantus diff`, and serialises as the object of `cantus diff --json`.
/// With `{:#}` it displays the differences alone.
#[derive(Clone, Debug, Serialize)]
pub struct Diff {
    left: Summary,
    right: Summary,
    differences: Vec<Difference>,
    #[serde(skip)]
    palette: Palette,
}

/// A side is `None` if that run has no such thing.
#[derive(Clone, Debug, Serialize)]
struct Difference {
    place: Vec<String>,
    left: Option<String>,
    right: Option<String>,
}

impl Diff {
    pub(crate) fn new(left: &[Event], right: &[Event]) -> Self {
        let (left, right) = (Timeline::of(left), Timeline::of(right));
        let differences = compare(&left.items, &right.items);
        Self { left: left.summary, right: right.summary, differences, palette: Palette::default() }
    }

    /// Whether the runs did the same.
    pub fn is_empty(&self) -> bool {
        self.differences.is_empty()
    }

    /// Splits off the differences in what the runs were started with, such as the system prompt. What
    /// stays is what they did.
    #[doc(hidden)]
    #[must_use]
    pub fn take_setup(&mut self) -> Self {
        let is_setup = |it: &mut Difference| matches!(&it.place[..], [start, what] if start == "start" && what != "user");
        let differences = self.differences.extract_if(.., is_setup).collect();
        Self {
            left: self.left.clone(),
            right: self.right.clone(),
            differences,
            palette: self.palette,
        }
    }

    /// Turns ANSI colours on or off in the text.
    #[must_use]
    pub fn with_color(self, is_on: bool) -> Self {
        Self { palette: Palette { is_on }, ..self }
    }
}

/// An item with the items below it.
type Subtree<'a> = &'a [Item];

fn compare(left: &[Item], right: &[Item]) -> Vec<Difference> {
    let mut differences = Vec::new();
    let mut stack = pairs(&[], left, right);
    while let Some((place, left, right)) = stack.pop() {
        let (Some([left, left_below @ ..]), Some([right, right_below @ ..])) = (left, right) else {
            let gist = |subtree: Option<Subtree<'_>>| subtree.map(gist);
            differences.push(Difference { place, left: gist(left), right: gist(right) });
            continue;
        };
        let (mut left, mut right) = (by_label(left), by_label(right));
        let mut labels = Vec::from_iter(left.keys().chain(right.keys()).cloned());
        labels.sort();
        for label in labels {
            let (left, right) = (left.remove(&label), right.remove(&label));
            if left != right {
                let place = [&place[..], &[label.1]].concat();
                differences.push(Difference { place, left, right });
            }
        }
        stack.extend(pairs(&place, left_below, right_below));
    }
    differences
}

type Pair<'a> = (Vec<String>, Option<Subtree<'a>>, Option<Subtree<'a>>);

/// Pairs the subtrees of both sides by name, in reverse order for the caller's stack.
fn pairs<'a>(above: &[String], left: &'a [Item], right: &'a [Item]) -> Vec<Pair<'a>> {
    let place = |name: String| [above, &[name]].concat();
    let left = subtrees(left);
    let positions: HashMap<_, _> =
        left.iter().enumerate().map(|(at, (name, _))| (name.clone(), at)).collect();
    let mut pairs = Vec::from_iter(
        left.into_iter()
            .enumerate()
            .map(|(at, (name, subtree))| ((at, 1), (place(name), Some(subtree), None))),
    );
    // A subtree that only the right side has goes just before the next one that both have.
    let (mut next, mut added) = (pairs.len(), Vec::new());
    for (name, subtree) in subtrees(right).into_iter().rev() {
        match positions.get(&name) {
            Some(&at) => (next, pairs[at].1.2) = (at, Some(subtree)),
            None => added.push(((next, 0), (place(name), None, Some(subtree)))),
        }
    }
    pairs.extend(added.into_iter().rev());
    pairs.sort_by_key(|(order, _)| *order);
    pairs.into_iter().rev().map(|(_, pair)| pair).collect()
}

/// The top-level subtrees of `items`, without interruptions, each with a unique name.
fn subtrees(mut items: &[Item]) -> Vec<(String, Subtree<'_>)> {
    let (mut subtrees, mut seen) = (Vec::new(), HashMap::new());
    while let [top, rest @ ..] = items {
        let below = rest.iter().take_while(|item| item.depth > top.depth).count();
        let (subtree, after) = items.split_at(below + 1);
        items = after;
        if top.is_interruption {
            continue;
        }
        let name = if top.kind == ItemKind::Start { "start" } else { &top.title };
        let name = match top.ordinal {
            0 => name.to_owned(),
            ordinal => format!("run {ordinal}, {name}"),
        };
        let times = seen.entry(name.clone()).and_modify(|times| *times += 1).or_insert(1);
        subtrees.push((if *times == 1 { name } else { format!("{name} ({times})") }, subtree));
    }
    subtrees
}

/// An item's texts to compare, keyed by label and display name.
fn by_label(item: &Item) -> HashMap<(Label, String), String> {
    let mut texts: HashMap<_, Vec<_>> = HashMap::new();
    for fact in item.facts.iter().filter(|fact| fact.label != Label::Fork) {
        let name = if fact.label == Label::Skill {
            format!("skill {}", fact.note)
        } else {
            fact.label.name()
        };
        texts.entry((fact.label, name)).or_default().push(comparable(fact));
    }
    if !item.status.is_empty() {
        texts.insert((Label::Result, "status".to_owned()), vec![item.status.clone()]);
    }
    texts.into_iter().map(|(label, texts)| (label, texts.join("\n"))).collect()
}

fn comparable(fact: &Fact) -> String {
    let parsed = (fact.form == Form::Raw).then(|| serde_json::from_str::<Value>(&fact.text).ok());
    match parsed.flatten() {
        Some(value) => fact.label.json(&value).text,
        None => fact.text.clone(),
    }
}

/// A short description of a subtree that only one run has.
fn gist(subtree: Subtree<'_>) -> String {
    let Some((top, below)) = subtree.split_first() else { return String::new() };
    let calls =
        below.iter().filter(|item| item.kind == ItemKind::Call && item.depth == top.depth + 1);
    let said = std::iter::once(top).chain(calls).filter_map(|item| {
        let first = comparable(item.facts.first()?);
        Some(if item.kind == ItemKind::Call { format!("{} {first}", item.title) } else { first })
    });
    let said = Vec::from_iter(said);
    if said.is_empty() { top.title.clone() } else { said.join("; ") }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header =
            ["run".into(), format!("- {}", self.left.run()), format!("+ {}", self.right.run())];
        let figures = self.left.figures().into_iter().zip(self.right.figures());
        let rows = figures.map(|((label, left), (_, right))| {
            [label.to_owned(), clip(&left, 60).into(), clip(&right, 60).into()]
        });
        if !f.alternate() {
            write_table(f, [Left; 3], std::iter::once(header).chain(rows))?;
        }
        for Difference { place, left, right } in &self.differences {
            writeln!(f, "\n{}", self.palette.paint(Style::Bold, one_line(&place.join(" › "))))?;
            let same = left.as_ref().zip(right.as_ref()).map_or(0, |(left, right)| {
                left.chars().zip(right.chars()).take_while(|(left, right)| left == right).count()
            });
            for (sign, style, text) in [('-', Style::Red, left), ('+', Style::Green, right)] {
                let Some(text) = text else { continue };
                let line = format!("{sign} {}", one_line(&excerpt(text, same)));
                writeln!(f, "  {}", self.palette.paint(style, line))?;
            }
        }
        match f.alternate() {
            true => Ok(()),
            false => writeln!(f, "\n{}", count(self.differences.len() as u64, "difference")),
        }
    }
}

/// The part of `text` around the character `change`.
fn excerpt(text: &str, change: usize) -> String {
    let skipped = if change > 2 * LEAD { change - LEAD } else { 0 };
    let start = text.char_indices().nth(skipped).map_or(text.len(), |(at, _)| at);
    format!("{}{}", if start > 0 { "…" } else { "" }, clip(&text[start..], EXCERPT))
}
