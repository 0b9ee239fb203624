//! Dates and times of day as people write them, in English and Chinese.

use std::{collections::HashSet, sync::LazyLock};

use regex::{Captures, Regex};

use super::wording::pattern;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// Each with how many days from today it is. A longer one comes before any that it holds.
const NEAR_DAYS: [(&str, i32); 5] = [
    ("day after tomorrow|後天|后天", 2),
    ("day before yesterday|前天", -2),
    ("tomorrow|明天|明日|明早|明晚", 1),
    ("yesterday|昨天|昨日|昨晚", -1),
    ("today|tonight|this (?:morning|afternoon|evening)|今天|今日|今早|今晚", 0),
];

#[derive(Clone, Copy)]
pub(super) struct Date {
    year: Option<i32>,
    month: i32,
    day: i32,
}

/// Minutes since midnight.
pub(super) type Time = i32;

impl Date {
    /// Days since a Monday long ago.
    fn serial(self) -> Option<i32> {
        // With March as the first month, a leap day comes last.
        let (year, month) = (self.year? - i32::from(self.month < 3), (self.month + 9) % 12);
        Some(365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + self.day + 1)
    }
}

fn number(found: &Captures, group: usize) -> Option<i32> {
    found.get(group)?.as_str().parse().ok()
}

/// The date and the time in `text`, if it is one or both in the form of ISO 8601.
pub(super) fn parse_iso(text: &str) -> Option<(Option<Date>, Option<Time>)> {
    static ISO: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"([01]?\d|2[0-3]):([0-5]\d)(?::00(?:\.0+)?)?(?:z|[+-]\d\d:?\d\d)?";
        pattern(&format!(r"^(?:(\d{{4}})-(\d\d)-(\d\d)[t ]?)?(?:{time})?$"))
    });
    let found = ISO.captures(text).filter(|_| !text.is_empty())?;
    let [year, month, day, hour, minute] = [1, 2, 3, 4, 5].map(|group| number(&found, group));
    let date = month.zip(day).map(|(month, day)| Date { year, month, day });
    let time = hour.zip(minute).map(|(hour, minute)| hour * 60 + minute);
    // Midnight is how a bare date fills a field that needs a time.
    Some((date, time.filter(|&time| time > 0 || date.is_none())))
}

/// Those that a text names.
pub(super) struct Dates {
    dates: Vec<Date>,
    /// Days from today.
    offsets: HashSet<i32>,
    /// From Monday, which is 0.
    weekdays: HashSet<i32>,
    days_of_month: HashSet<i32>,
    times: Vec<Time>,
}

impl Dates {
    /// `text` is in lower case, and has figures for its number words.
    pub(super) fn new(text: &str) -> Self {
        static NEAR: LazyLock<Regex> =
            LazyLock::new(|| pattern(&NEAR_DAYS.map(|(names, _)| format!("({names})")).join("|")));
        static WEEKDAY: LazyLock<Regex> = LazyLock::new(|| {
            pattern(&format!("{}|(?:星期|禮拜|礼拜|週|周)([1-6日天])", WEEKDAYS.join("|")))
        });
        static AHEAD: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"\bin (\d{1,3}) days?\b|(\d{1,3}) ?天[後后]"));
        static DAY: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"\bthe (\d\d?)(?:st|nd|rd|th)\b|(\d+) ?[號号]"));
        let figure = |found: Captures| number(&found, 1).or(number(&found, 2));
        let undated = DATE.replace_all(text, "|");
        let offset = |found: Captures| {
            (1..).zip(NEAR_DAYS).find_map(|(at, day)| found.get(at).map(|_| day.1))
        };
        let weekday = |found: Captures| match WEEKDAYS.iter().position(|name| *name == &found[0]) {
            Some(at) => at as i32,
            None => number(&found, 1).unwrap_or(7) - 1,
        };
        Self {
            dates: dates(text),
            offsets: NEAR
                .captures_iter(text)
                .filter_map(offset)
                .chain(AHEAD.captures_iter(text).filter_map(figure))
                .collect(),
            weekdays: WEEKDAY.captures_iter(text).map(weekday).collect(),
            days_of_month: DAY.captures_iter(&undated).filter_map(figure).collect(),
            // A day's figure can run into the hour's, and a minute's into a month.
            times: [times(text), times(&undated)].concat(),
        }
    }

    pub(super) fn days(&self) -> impl Iterator<Item = i32> {
        self.dates.iter().filter_map(|date| date.serial())
    }

    /// Any of `days` may be today. A weekday or a day of the month is one of the next two.
    pub(super) fn has_date(&self, wanted: Date, days: &HashSet<i32>) -> bool {
        let is_named = |date: &Date| {
            (date.month, date.day) == (wanted.month, wanted.day)
                && date.year.is_none_or(|year| Some(year) == wanted.year)
        };
        let is_near = |(day, today): (i32, &i32)| {
            self.offsets.contains(&(day - today))
                || (0..14).contains(&(day - today)) && self.weekdays.contains(&(day % 7))
                || (0..62).contains(&(day - today)) && self.days_of_month.contains(&wanted.day)
        };
        self.dates.iter().any(is_named)
            || days.iter().filter_map(|today| Some((wanted.serial()?, today))).any(is_near)
    }

    pub(super) fn has_time(&self, wanted: Time) -> bool {
        self.times.contains(&wanted)
    }

    /// Those of the times that are on the hour, as 2 pm is 14.
    pub(super) fn hours(&self) -> Vec<f64> {
        self.times.iter().filter(|&time| time % 60 == 0).map(|time| (time / 60).into()).collect()
    }
}

/// The numbers of the months that `text` names.
pub(super) fn months(text: &str) -> Vec<f64> {
    let words = Vec::from_iter(text.split(|it: char| !it.is_ascii_alphabetic()));
    let is_named = |name: &str| match name {
        "may" => words
            .windows(2)
            .any(|it| it[1] == name && ["in", "for", "of", "last", "next"].contains(&it[0])),
        _ => words.contains(&name),
    };
    (1_u8..).zip(MONTHS).filter(|(_, name)| is_named(name)).map(|(at, _)| at.into()).collect()
}

static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let short = MONTHS.map(|name| &name[..3]).join("|");
    let month = format!(r"\b({}|sept|{short})\b\.?", MONTHS.join("|"));
    let (day, year) = (r"\b(\d\d?)(?:st|nd|rd|th)?\b", r"(?:,? (\d{4})\b)?");
    let forms = [
        r"(\d{4})(?:[-/.]| ?年 ?)(\d\d?)(?:[-/.]| ?月 ?)(\d\d?)",
        r"(\d\d?) ?月 ?(\d\d?)",
        &format!("{month} (?:the )?{day}{year}"),
        &format!("{day} (?:of )?{month}{year}"),
        r"\b(\d\d?)[/.](\d\d?)[/.](\d{4})|\b(\d\d?)/(\d\d?)\b",
    ];
    pattern(&forms.join("|"))
});

fn dates(text: &str) -> Vec<Date> {
    /// The groups that hold the year, the month and the day. Figures may be in either order.
    const ORDERS: [[usize; 3]; 8] = [
        [1, 2, 3],
        [0, 4, 5],
        [8, 6, 7],
        [11, 10, 9],
        [14, 12, 13],
        [14, 13, 12],
        [0, 15, 16],
        [0, 16, 15],
    ];
    let read = |found: &Captures, [year, month, day]: [usize; 3]| {
        let name = found.get(month)?.as_str();
        let named = MONTHS.iter().position(|month| month.starts_with(name)).map(|at| at as i32 + 1);
        let year = number(found, year).filter(|_| year > 0);
        Some(Date { year, month: named.or(number(found, month))?, day: number(found, day)? })
    };
    DATE.captures_iter(text)
        .flat_map(|found| ORDERS.map(|order| read(&found, order)))
        .flatten()
        .collect()
}

fn times(text: &str) -> Vec<Time> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        let before = r"(?:(凌晨|早上?|上午)|(中午|下午|傍晚|晚上?)|\b(half past|quarter past|quarter to|at|for|to|from|until|by))";
        let minutes = r"(:\d\d|[. ]\d\d\b| ?[點点時时](?:半|[13]刻|\d\d?)?| o'clock)";
        let after =
            r" ?(?:(a\.?m\b|in the morning)|(p\.?m\b|in the afternoon|in the evening|tonight))";
        pattern(&format!(r"(?:{before} ?)?(\d+){minutes}?(?:{after})?|\b(noon|midday|midnight)\b"))
    });
    let mut times = Vec::new();
    for found in TIME.captures_iter(text) {
        let [am, pm, lead, minutes, late_am, late_pm, name] =
            [1, 2, 3, 5, 6, 7, 8].map(|group| found.get(group).map(|it| it.as_str()));
        times.extend(name.map(|name| if name == "midnight" { 0 } else { 12 * 60 }));
        let (is_am, is_pm) = (am.or(late_am).is_some(), pm.or(late_pm).is_some());
        let is_marked = minutes.is_some_and(|it| it.contains([':', '點', '点', '時', '时', '\'']));
        let is_time = is_am || is_pm || is_marked || lead.is_some();
        let Some(hour) = number(&found, 4).filter(|&hour| is_time && hour <= 24) else { continue };
        let minutes =
            minutes.unwrap_or_default().trim_start_matches([':', '.', ' ', '點', '点', '時', '时']);
        let minute = match (lead, minutes) {
            (Some("half past"), _) | (_, "半") => 30,
            (Some("quarter past"), _) | (_, "1刻") => 15,
            (Some("quarter to"), _) => -15,
            (_, "3刻") => 45,
            _ => minutes.parse().unwrap_or(0),
        };
        let hours = match hour {
            _ if hour > 12 || found[4].starts_with('0') && !is_pm => vec![hour],
            11 if pm == Some("中午") => vec![11],
            12 if pm.is_some_and(|it| it.starts_with('晚')) => vec![0],
            _ if is_am || is_pm => vec![hour % 12 + 12 * i32::from(is_pm)],
            _ => vec![hour, hour + 12],
        };
        times.extend(hours.into_iter().map(|hour| (hour * 60 + minute).rem_euclid(24 * 60)));
    }
    times
}
