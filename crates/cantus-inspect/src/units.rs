//! Figures as people read them.

use cantus_core::model::Usage;

/// Microseconds, in the unit that suits them.
pub(crate) fn duration(micros: u64) -> String {
    let (millis, seconds) = (micros as f64 / 1e3, micros.saturating_add(500_000) / 1_000_000);
    match micros {
        ..9_995 => format!("{millis:.2} ms"),
        9_995..999_500 => format!("{millis:.0} ms"),
        999_500..59_950_000 => format!("{:.1} s", millis / 1e3),
        _ if seconds < 3_600 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ if seconds < 86_400 => format!("{} h {} min", seconds / 3_600, seconds % 3_600 / 60),
        _ => format!("{} d {} h", seconds / 86_400, seconds % 86_400 / 3_600),
    }
}

/// A number with commas between its thousands.
pub(crate) fn number(value: u64) -> String {
    match value {
        ..1_000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1_000), value % 1_000),
    }
}

/// Such as `1 step` or `2 steps`.
pub(crate) fn count(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

/// Such as `1,200 in (1,000 cached), 80 out`.
pub(crate) fn tokens(usage: Usage) -> String {
    let of_which = |parts: &[(u64, &str)]| {
        let parts = parts.iter().filter(|(tokens, _)| *tokens > 0);
        let parts =
            Vec::from_iter(parts.map(|(tokens, kind)| format!("{} {kind}", number(*tokens))));
        if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) }
    };
    let cache = of_which(&[(usage.cached, "cached"), (usage.cache_writes, "written to the cache")]);
    let reasoning = of_which(&[(usage.reasoning, "reasoning")]);
    format!("{} in{cache}, {} out{reasoning}", number(usage.input), number(usage.output))
}

/// The [`tokens`] of one request, and their cost if it is known.
pub(crate) fn spent(usage: Usage) -> String {
    let cost = usage.cost().map(|cost| format!(", {cost}"));
    tokens(usage) + &cost.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let times = [40, 9_999, 999_999, 59_999_999, 3_599_999_999, 266_400_000_000];
        let spelled = ["0.04 ms", "10 ms", "1.0 s", "1 min 0 s", "1 h 0 min", "3 d 2 h"];
        assert_eq!(times.map(duration), spelled);
        assert_eq!([999, 1_000, 12_003_040].map(number), ["999", "1,000", "12,003,040"]);
    }
}
