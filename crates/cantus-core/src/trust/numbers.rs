//! Numbers as people write them, in English and Chinese.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::wording::pattern;

/// The words for 0 to 19, and then for the tens from 20.
const ENGLISH: [&str; 28] = [
    "zero",
    "one|first|an|a|another|once|single",
    "two|second|twice|both|couple|pair",
    "three|third",
    "four|fourth",
    "five|fifth",
    "six|sixth",
    "seven|seventh",
    "eight|eighth",
    "nine|ninth",
    "ten|tenth",
    "eleven|eleventh",
    "twelve|twelfth",
    "thirteen|thirteenth",
    "fourteen|fourteenth",
    "fifteen|fifteenth",
    "sixteen|sixteenth",
    "seventeen|seventeenth",
    "eighteen|eighteenth",
    "nineteen|nineteenth",
    "twenty|twentieth",
    "thirty|thirtieth",
    "forty",
    "fifty",
    "sixty",
    "seventy",
    "eighty",
    "ninety",
];
const CHINESE: [&str; 10] =
    ["零〇", "一壹", "二兩两貳贰", "三參叁", "四肆", "五伍", "六陸陆", "七柒", "八捌", "九玖"];
const SCALES: [(&str, f64); 7] = [
    ("十|拾", 1e1),
    ("hundred|百|佰", 1e2),
    ("thousand|千|仟", 1e3),
    ("萬|万", 1e4),
    ("million", 1e6),
    ("億|亿", 1e8),
    ("billion", 1e9),
];

/// What else a number stands for before each of these units.
const UNITS: [(&str, &[f64]); 8] = [
    ("刻鐘|刻钟", &[15.0]),
    (r"dozens?\b|打", &[12.0]),
    (r"k\b|kg\b|kilo|km\b|公斤|公里", &[1e3]),
    (r"%|per ?cent\b", &[0.01]),
    (r"min(?:ute)?s?\b|分鐘|分钟", &[60.0]),
    (r"h(?:ou)?rs?\b|h\b|[個个]?(?:小時|小时|鐘頭|钟头)", &[60.0, 3600.0]),
    (r"days?\b|天", &[24.0]),
    (r"weeks?\b|[個个]?(?:星期|禮拜|礼拜|週|周)", &[7.0]),
];

/// `text`, with figures in place of its number words. An article stays "a", since it counts things
/// but is no hour or day.
pub(super) fn in_figures(text: &str) -> String {
    static SPELLED: LazyLock<Regex> = LazyLock::new(|| {
        let scales = SCALES.map(|(names, _)| names).join("|");
        let (latin, han): (Vec<_>, Vec<_>) = scales.split('|').partition(|it| it.is_ascii());
        let (latin, han, digits) = (latin.join("|"), han.concat(), CHINESE.concat());
        let word = format!(r"\b(?:{}|{latin})\b", ENGLISH.join("|"));
        let figure = r"\d+(?:\.\d+)?";
        let english = format!(r"(?:{figure} (?:{latin})\b|{word})(?:(?:[ -]| and ){word})*");
        let chinese = format!(r"(?:(?:{figure} ?)?[{han}]\d*|[{digits}])+");
        pattern(&format!("{english}|(星期|禮拜|礼拜|週|周)([一二三四五六])|({chinese})"))
    });
    static QUARTERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:(\d) )?quarters? of [1a]\b"));
    static HALF: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(\d+|\ba)(?:( hours?)? and [1a] half|[個个]半)|([點点]半|half past)|\bhalf\b(?: [1a]\b)?|半",
        )
    });
    let figures = SPELLED.replace_all(text, |found: &Captures| {
        // Figures must not run into their neighbours: 週五10點 has no 510.
        let (start, end) = (found.get_match().start(), found.get_match().end());
        let fence = |is_needed: bool| if is_needed { "|" } else { "" };
        let before = fence(text[..start].ends_with(|it: char| it.is_ascii_digit()));
        let after = fence(text[end..].starts_with(|it: char| it.is_ascii_digit()));
        match (found.get(2), found.get(3)) {
            (Some(weekday), _) => format!("{}{}|", &found[1], read_chinese(weekday.as_str())),
            (_, Some(chinese)) => format!("{before}{}{after}", read_chinese(chinese.as_str())),
            _ if ["a", "an"].contains(&&found[0]) => "a".to_owned(),
            _ => read_english(&found[0]),
        }
    });
    let figures = QUARTERS.replace_all(&figures, |found: &Captures| {
        (found.get(1).and_then(|it| it.as_str().parse().ok()).unwrap_or(1.0) / 4.0).to_string()
    });
    let halved =
        HALF.replace_all(&figures, |found: &Captures| match (found.get(1), found.get(3)) {
            (Some(whole), _) => {
                format!(
                    "{}.5{}",
                    whole.as_str().replace('a', "1"),
                    found.get(2).map_or("", |it| it.as_str())
                )
            }
            (_, Some(time)) => time.as_str().to_owned(),
            _ => "0.5".to_owned(),
        });
    halved.into_owned()
}

/// The parts of one number, largest first. Each has a value, and the least that cannot follow it.
#[derive(Default)]
struct Numeral(Vec<(f64, f64)>);

impl Numeral {
    fn scale(&mut self, scale: f64) {
        let smaller =
            self.0.split_off(self.0.iter().rposition(|it| it.1 > scale).map_or(0, |at| at + 1));
        let count = if smaller.is_empty() { 1.0 } else { Self(smaller).value() };
        self.0.push((count * scale, scale));
    }

    fn value(&self) -> f64 {
        self.0.iter().map(|(value, _)| value).sum()
    }
}

fn scale_of(word: &str) -> Option<f64> {
    SCALES.iter().find(|(names, _)| names.split('|').any(|name| name == word)).map(|it| it.1)
}

/// One phrase may be several numbers, as "seven thirty" is.
fn read_english(phrase: &str) -> String {
    let (mut figures, mut numeral, mut joint) = (String::new(), Numeral::default(), " ");
    for word in phrase.split([' ', '-']) {
        if word == "and" {
            joint = " and ";
            continue;
        }
        if let Some(scale) = scale_of(word) {
            numeral.scale(scale);
            continue;
        }
        let at = ENGLISH.iter().position(|names| names.split('|').any(|name| name == word));
        let value = at.map(|at| if at < 20 { at } else { (at - 18) * 10 } as f64);
        let value = value.unwrap_or_else(|| word.parse().unwrap_or_default());
        // Only "a hundred" and above go on after "and", and nothing goes on with "a".
        let least = if joint == " " { 10.0 } else { 100.0 };
        if numeral
            .0
            .last()
            .is_some_and(|&(_, room)| room < least || value >= room || word.starts_with('a'))
        {
            figures += &format!("{}{joint}", std::mem::take(&mut numeral).value());
        }
        numeral.0.push((value, if at >= Some(20) { 10.0 } else { 0.0 }));
        joint = " ";
    }
    figures + &numeral.value().to_string()
}

fn read_chinese(phrase: &str) -> String {
    let (mut numeral, mut digits) = (Numeral::default(), String::new());
    for letter in phrase.chars().filter(|&letter| letter != ' ') {
        let Some(scale) = scale_of(letter.encode_utf8(&mut [0; 4])) else {
            let digit = CHINESE.iter().position(|forms| forms.contains(letter));
            digits.push(digit.map_or(letter, |digit| char::from(b'0' + digit as u8)));
            continue;
        };
        numeral.0.extend(std::mem::take(&mut digits).parse().ok().map(|count| (count, 0.0)));
        numeral.scale(scale);
    }
    let Some(&(_, scale)) = numeral.0.last() else { return digits };
    // A last digit with no 零 before it is in the next place down: 三萬五 is 35,000.
    let place = if digits.len() == 1 { scale / 10.0 } else { 1.0 };
    (numeral.value() + digits.parse().unwrap_or(0.0) * place).to_string()
}

/// Each number that the figures in `text` can stand for.
pub(super) fn readings(text: &str) -> Vec<f64> {
    static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
        let units = UNITS.map(|(names, _)| format!("({names})")).join("|");
        let minus = r"(?:^|[^0-9a-z])-|minus |negative |負|负|0下";
        pattern(&format!(
            r"({minus})?(100分之)?(\ba\b|\d+(?:[.,點点]\d+)*(?:e-?\d+)?)(?:[ -]?(?:{units}))?"
        ))
    });
    let mut numbers = Vec::new();
    for found in FIGURE.captures_iter(text) {
        let unit = (0..UNITS.len()).find(|at| found.get(4 + at).is_some());
        let mut factors = [&[1.0][..], unit.map_or(&[][..], |at| UNITS[at].1)].concat();
        factors.extend(found.get(2).map(|_| 0.01));
        factors.extend(found.get(1).map(|_| -1.0));
        for number in read_figure(&found[3]) {
            numbers.extend(factors.iter().map(|factor| number * factor));
        }
    }
    numbers
}

/// A comma may group thousands, start a fraction, or part the items of a list.
fn read_figure(figure: &str) -> Vec<f64> {
    static THOUSANDS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^\d{1,3}(?:,\d{3})+(?:\.\d+)?$"));
    let forms = match figure {
        "a" => return vec![1.0],
        _ if THOUSANDS.is_match(figure) => vec![figure.replace(',', "")],
        _ if figure.contains([',', '點', '点']) => {
            let decimal = figure.replace('.', "").replace([',', '點', '点'], ".");
            figure.split([',', '點', '点']).map(String::from).chain([decimal]).collect()
        }
        _ => vec![figure.to_owned()],
    };
    forms.iter().filter_map(|form| form.parse().ok()).collect()
}
