//! The terms by which entries and skills are found, and the values that a text states.

#[path = "../../../../crates/cantus-memory/src/keywords/fold.rs"]
mod fold;
#[path = "../../../../crates/cantus-core/src/selection/terms.rs"]
mod selection;
#[path = "../../../../crates/cantus-memory/src/keywords/stems.rs"]
mod stems;
#[path = "../../../../crates/cantus-memory/src/keywords/stop_words.rs"]
mod stop_words;
#[path = "../../../../crates/cantus-memory/src/keywords/terms.rs"]
mod terms;

use cantus_core::{Message, model::Request};
use serde_json::json;

use self::terms::{Keyword, Terms};

pub(crate) fn fuzz(text: &str) {
    selection::for_each(text, |_| {});
    // An entry is found by its own text.
    let (entry, keywords) = (Terms::of_entry(text), Keyword::all_in(text));
    let mut wanted = keywords.iter().flat_map(|it| it.terms(entry.languages()));
    assert!(keywords.is_empty() || wanted.any(|term| entry.iter().any(|it| it == term)));

    // A figure is stated whatever is around it, and the first line is a value to look for.
    let request = Request::new([Message::user(format!("{text}\n\n(8675309)"))]);
    assert!(request.states(&json!(8_675_309)));
    request.states(&json!(text.lines().next()));
}
