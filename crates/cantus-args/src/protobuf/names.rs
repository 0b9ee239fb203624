//! Protobuf's identifiers, which are ASCII and clash whatever their case and underscores.

use std::collections::HashSet;

/// The names in one scope.
#[derive(Default)]
pub(super) struct Names(HashSet<String>);

impl Names {
    /// `wanted`, with a number after it if it is taken.
    pub(super) fn claim(&mut self, wanted: &str) -> String {
        let (mut name, mut copies) = (wanted.to_owned(), 1);
        while !self.0.insert(name.replace('_', "").to_ascii_lowercase()) {
            copies += 1;
            name = format!("{wanted}_{copies}");
        }
        name
    }
}

/// `name` in snake case, behind `fallback` if it would not start with a letter.
pub(super) fn snake(name: &str, fallback: &str) -> String {
    let mut snake = String::new();
    for word in name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        let mut starts_word = !snake.is_empty();
        let mut after_lowercase = false;
        for letter in word.chars() {
            starts_word |= after_lowercase && letter.is_ascii_uppercase();
            snake.extend(std::mem::take(&mut starts_word).then_some('_'));
            snake.push(letter.to_ascii_lowercase());
            after_lowercase = letter.is_ascii_lowercase();
        }
    }
    match snake.chars().next() {
        None => fallback.to_owned(),
        Some('0'..='9') => format!("{fallback}_{snake}"),
        Some(_) => snake,
    }
}

/// The name of the type of the field `name`.
pub(super) fn pascal(name: &str) -> String {
    let capitalised = |word: &str| word[..1].to_ascii_uppercase() + &word[1..];
    let pascal: String = snake(name, "type").split('_').map(capitalised).collect();
    // protoc gives that name to the entries of a map.
    if pascal.ends_with("Entry") { pascal + "Value" } else { pascal }
}
