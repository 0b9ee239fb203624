//! A library's catalogue, and the skills of its librarian.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use anyhow::{Context as _, Result, ensure};
use cantus::{AgentBuilder, model::Model, prelude::*};
use serde::Deserialize;
use serde_json::{Value, json};

const DAILY_FEE: f64 = 0.25;

/// An agent that answers from `catalogue`.
pub(crate) fn librarian(model: impl Model, catalogue: Catalogue) -> Result<AgentBuilder> {
    let registry = Registry::new();
    for skill in [search_book::skill(), find_copy::skill(), late_fee::skill(), reserve::skill()] {
        registry.register(skill)?;
    }
    let system = "You are the librarian of a small library.";
    Ok(Agent::builder(model).system(system).registry(registry).with(catalogue))
}

/// Search the catalogue for books by subject, title or author.
///
/// Args:
///     topic: A subject, a title or an author.
///     n: How many books to return at most.
///     lang: Only books written in this language: "en" for English, "zh" for Chinese.
#[skill(read_only)]
fn search_book(
    context: Context,
    topic: String,
    #[arg(default = 5)] n: u32,
    lang: Option<String>,
) -> Result<Vec<Value>> {
    let books = context.get::<Catalogue>()?.0.iter();
    Ok(books
        .filter(|book| lang.as_ref().is_none_or(|lang| lang.eq_ignore_ascii_case(&book.lang)))
        .filter(|book| book.is_about(&topic))
        .take(n as usize)
        .map(|book| json!({"title": book.title, "author": book.author, "year": book.year}))
        .collect())
}

/// Tell where to find a book: which shelf it is on, and how many copies are available.
///
/// Args:
///     title: The book's title.
#[skill(read_only)]
fn find_copy(context: Context, title: String) -> Result<Value> {
    let book = context.get::<Catalogue>()?.by_title(&title)?;
    let copies = book.copies.load(Relaxed);
    let status = if copies == 0 { "not available" } else { "available" };
    Ok(json!({"title": book.title, "shelf": book.shelf, "copies": copies, "status": status}))
}

/// Calculate the fine for returning books late.
///
/// Args:
///     days: How many days late.
///     books: How many books are late.
#[skill(read_only)]
fn late_fee(days: u32, #[arg(default = 1)] books: u32) -> f64 {
    DAILY_FEE * f64::from(days) * f64::from(books)
}

/// Reserve a copy of a book.
///
/// Args:
///     title: The book's title.
#[skill(effect, needs_approval)]
fn reserve(context: Context, title: String) -> Result<Value> {
    let book = context.get::<Catalogue>()?.by_title(&title)?;
    let taken = book.copies.try_update(Relaxed, Relaxed, |copies| copies.checked_sub(1));
    ensure!(taken.is_ok(), "No copy of {} is available.", book.title);
    Ok(json!({"title": book.title, "status": "reserved"}))
}

/// The books of a library. Reservations last as long as the process.
pub(crate) struct Catalogue(Vec<Book>);

#[derive(Deserialize)]
struct Book {
    title: String,
    author: String,
    year: i32,
    subjects: Vec<String>,
    lang: String,
    shelf: String,
    copies: AtomicU32,
}

impl Catalogue {
    /// Reads a file with one JSON object a line, or with no `path` the example's own books.
    pub(crate) fn read(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Self::parse(include_str!("catalogue.jsonl")) };
        let catalogue = fs::read_to_string(path).map_err(Into::into).and_then(|t| Self::parse(&t));
        catalogue.with_context(|| format!("cannot read the catalogue {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let books = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let books: Vec<Book> = books.into_iter().collect::<Result<_, _>>()?;
        ensure!(!books.is_empty(), "it has no books");
        Ok(Self(books))
    }

    fn by_title(&self, title: &str) -> Result<&Book> {
        let exact = self.0.iter().find(|book| book.title.to_lowercase() == title.to_lowercase());
        let book = exact.or_else(|| self.0.iter().find(|book| overlap(&book.title, title)));
        book.context("No book has that title. Use search_book to find the title.")
    }
}

impl Book {
    fn is_about(&self, topic: &str) -> bool {
        self.subjects.iter().chain([&self.title, &self.author]).any(|text| overlap(text, topic))
    }
}

/// Whether either text contains the other, in any letter case.
fn overlap(a: &str, b: &str) -> bool {
    let (a, b) = (a.trim().to_lowercase(), b.trim().to_lowercase());
    !a.is_empty() && !b.is_empty() && (a.contains(&b) || b.contains(&a))
}
