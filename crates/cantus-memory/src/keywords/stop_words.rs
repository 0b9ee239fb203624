//! Words that say nothing of what a query is about.

use std::{collections::HashSet, sync::LazyLock};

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
const CHINESE: &str = "的了是在我你妳他她它們们嗎吗呢吧啊麼么什哪誰谁這这那個个和與与也都就有為为";

pub(super) fn is_english(word: &str) -> bool {
    static WORDS: LazyLock<HashSet<&str>> = LazyLock::new(|| ENGLISH.split(' ').collect());
    WORDS.contains(word)
}

pub(super) fn is_chinese(character: &str) -> bool {
    CHINESE.contains(character)
}
