//! The HTML page: a fixed viewer, and the run as JSON that the viewer only ever shows as text.

mod totals;

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use cantus_core::event::Event;
use serde::Serialize;

use crate::{
    Summary,
    facts::{self, Fact},
    printable,
    timeline::{Item, ItemKind, Mark, Timeline},
    units::{duration, number, spent},
};

const HTML: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The `Run` of page.js.
#[derive(Serialize)]
struct PageData<'a> {
    summary: &'a Summary,
    figures: Vec<(&'static str, String)>,
    failed: bool,
    /// Microseconds since the Unix epoch.
    began: Option<u64>,
    items: Vec<PageItem<'a>>,
    totals: [totals::Table; 2],
}

/// The `Item` of page.js.
#[derive(Serialize)]
struct PageItem<'a> {
    depth: usize,
    kind: ItemKind,
    title: &'a str,
    status: &'a str,
    id: &'a str,
    pending: bool,
    agent: &'a str,
    start: u64,
    length: u64,
    at: String,
    time: String,
    tokens: String,
    usage: String,
    marks: &'a BTreeSet<Mark>,
    facts: &'a [Fact],
}

impl<'a> PageItem<'a> {
    fn of(item: &'a Item) -> Self {
        let (tokens, usage) = match item.usage {
            Some(usage) => (number(usage.total()), spent(usage)),
            None if item.kind == ItemKind::Step => ("?".into(), "unknown".into()),
            None => Default::default(),
        };
        Self {
            depth: item.depth,
            kind: item.kind,
            title: &item.title,
            status: &item.status,
            id: &item.call_id,
            pending: item.is_pending,
            agent: &item.agent,
            start: item.start,
            length: item.time.unwrap_or(0),
            at: duration(item.start),
            time: item.time.map(duration).unwrap_or_default(),
            tokens,
            usage,
            marks: &item.marks,
            facts: &item.facts,
        }
    }
}

pub(crate) fn write(events: &[Event], mut out: impl Write) -> io::Result<()> {
    let Timeline { items, summary } = Timeline::of(events);
    let mut figures = Vec::from(summary.figures());
    figures.extend(summary.further_figures());
    figures.extend(summary.foreign_events_note().map(|remark| ("left out", remark)));
    let run = PageData {
        summary: &summary,
        figures,
        failed: facts::is_failure(summary.outcome()),
        began: events.first().map(|event| event.time),
        items: items.iter().map(PageItem::of).collect(),
        totals: totals::of(&items),
    };
    // With no `<`, nothing in the run can end its element or open a comment.
    let run = printable(&serde_json::to_string(&run)?).replace('<', "\\u003c");
    let slots = [
        ("<!-- style -->", ["<style>\n", STYLE, "</style>"]),
        ("<!-- run -->", ["<script id=\"run\" type=\"application/json\">", &run, "</script>"]),
        ("<!-- script -->", ["<script type=\"module\">\n", SCRIPT, "</script>"]),
    ];
    let mut rest = HTML;
    for (slot, pieces) in slots {
        let (before, after) =
            rest.split_once(slot).expect("page.html has each slot, in this order");
        out.write_all(before.as_bytes())?;
        pieces.iter().try_for_each(|piece| out.write_all(piece.as_bytes()))?;
        rest = after;
    }
    out.write_all(rest.as_bytes())?;
    out.flush()
}
