//! Stop words.

use std::sync::LazyLock;

/// "May" and "Will" are missing on purpose: they are a month and a name.
const ENGLISH: &str = "\
    a about after again all also am an and any are as at be because been before being between \
    both but by can could d did didn do does doesn doing during each for from had has have \
    having he her here hers herself him himself his how i if in into is isn it its itself just \
    ll m many me might more most much must my myself of on once only or other our ours out \
    over own re s shall she should so some such t than that the their theirs them themselves \
    then there these they this those through to too until up us ve very was wasn we were what \
    when where which while who whom whose why with would you your yours yourself";

/// Only these characters alone are ignored. The pairs that they are part of still count.
const CHINESE: &str = "的了是在我你妳他她它们吗呢吧啊么什哪谁这那个和与也都就有为";

/// As they are folded. The stemmer would take a letter off some, and make other words of them.
const ARABIC: &str =
    "في من الي عن مع ان ما ماذا متي اين كيف كم لماذا اي هل هو هي الذي التي هذا هذه كان كانت";

pub(super) fn is_arabic(word: &str) -> bool {
    word.starts_with(|c| ('\u{600}'..='\u{6ff}').contains(&c))
        && ARABIC.split(' ').any(|it| it == word)
}

pub(super) fn is_english(word: &str) -> bool {
    // This runs for every word, and comparing numbers takes a third of the time of hashing.
    static WORDS: LazyLock<Vec<u128>> = LazyLock::new(|| {
        let mut words: Vec<u128> = ENGLISH.split(' ').map(as_number).collect();
        words.sort_unstable();
        words
    });
    word.len() <= size_of::<u128>() && WORDS.binary_search(&as_number(word)).is_ok()
}

fn as_number(word: &str) -> u128 {
    word.bytes().fold(0, |number, byte| number << 8 | u128::from(byte))
}

pub(super) fn is_chinese(character: &str) -> bool {
    CHINESE.contains(character)
}
