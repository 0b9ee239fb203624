//! Finds the marks by which an answer cites its sources.

use std::{collections::HashSet, sync::LazyLock};

use regex::{Captures, Regex};

use super::Passage;

/// A span of more numbers than this is no citation.
const MAX_SPAN: u32 = 20;

/// Code, which holds no marks, or the numbers in `[1]`, `[1, 3]`, `[2-4]`, `[^1]` or `【1】`.
static CODE_OR_MARK: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"(?i:\^|sources? ?|來源|来源)?[0-9]{1,6}";
    let mark = format!(r"[\[【［]\s*({number}(?:\s*[,;，、\-–]\s*{number})*)\s*[\]】］]");
    Regex::new(&format!(r"(?s:```.*?```)|`[^`\n]*`|{mark}")).expect("the pattern is a constant")
});

/// The passages among `shown` that `answer` cites, and the numbers in it that none of them has.
/// Both are in the order of their first mention.
pub(crate) fn cited(answer: &str, shown: &[Passage]) -> (Vec<Passage>, Vec<u32>) {
    let (mut real, mut made_up, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let numbers = CODE_OR_MARK.captures_iter(answer).flat_map(|found| numbers(&found));
    for number in numbers.filter(|&number| seen.insert(number)) {
        match find(shown, number) {
            Some(passage) => real.push(passage.clone()),
            None => made_up.push(number),
        }
    }
    (real, made_up)
}

/// `answer` for a reader outside its conversation, where the numbers would mean other sources or
/// none. Each mark gives way to the places that it cites.
pub(crate) fn with_places(answer: &str, shown: &[Passage]) -> String {
    let replace = |found: &Captures| match &numbers(found)[..] {
        [] => found[0].to_owned(),
        numbers => {
            let cited = numbers.iter().filter_map(|&number| find(shown, number));
            cited.map(|passage| format!("({passage})")).collect()
        }
    };
    CODE_OR_MARK.replace_all(answer, replace).into_owned()
}

fn find(shown: &[Passage], number: u32) -> Option<&Passage> {
    shown.iter().rfind(|passage| passage.number == number)
}

fn numbers(found: &Captures) -> Vec<u32> {
    let span = |span: &str| {
        let mut ends = span.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
        let first: u32 = ends.next()?;
        let last = ends.next_back().unwrap_or(first);
        (last.checked_sub(first)? < MAX_SPAN).then_some(first..=last)
    };
    let list = found.get(1).map_or("", |list| list.as_str());
    list.split([',', ';', '，', '、']).filter_map(span).flatten().collect()
}
