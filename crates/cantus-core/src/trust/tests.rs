use serde_json::json;

use super::*;

fn is_stated(text: &str, value: &Value) -> bool {
    let transcript = Transcript {
        system: "Today is Tuesday, 29 December 2026.".into(),
        messages: vec![Message::user(text)].into(),
        is_delegated: false,
    };
    let evidence = Evidence { transcripts: vec![transcript], ..Evidence::default() };
    evidence.trace(vec![Claim { path: String::new(), value: value.clone() }])[0].origin
        == Origin::User
}

/// Each row is a text, the values that it states, and near ones that it does not.
fn check(rows: Value) {
    let mut wrong = Vec::new();
    for row in rows.as_array().unwrap() {
        for (values, expected) in [(&row[1], true), (&row[2], false)] {
            let values = values.as_array().unwrap().iter();
            let text = row[0].as_str().unwrap();
            let values = values.filter(|value| is_stated(text, value) != expected);
            wrong.extend(values.map(|value| format!("{text}: {value} should be {expected}")));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_string_is_stated_by_its_words() {
    check(json!([
        [
            "Reboot Web 12, please",
            ["web-12", "WEB_12", "web12"],
            ["web-1", "web-123", "eb-12", "-"]
        ],
        [
            "mail ann@example.com.",
            ["ann@example.com"],
            ["an@example.com", "ann@example.org", "ann.example.com"]
        ],
        ["Two kettles and some batteries", ["kettle", "battery"], ["kett", "toaster"]],
        ["請幫我關掉ｗｅｂ－３和客廳的燈", ["web-3", "客廳"], ["臥室", "客燈"]],
        ["room twelve", ["Room 12", "12"], ["Room 2", "012"]],
        ["ring 0912-345-678", ["0912345678", "0912 345 678"], ["0912345679", "912345678"]],
        ["go home", ["home"], ["/home", "*", "/"]],
        ["O’Brien", ["O'Brien"], []],
        [r#"{"city": "\u53f0\u5317", "note": "a\nnew line"}"#, ["台北", "new line"], ["u53f0"]],
    ]));
}

#[test]
fn a_number_is_stated_in_figures_or_words() {
    check(json!([
        ["refund $1,250.50", [1250.5, "1250.50"], [1, 250, 1250, 125050]],
        ["1.250,5 € or 3,5", [1250.5, 3.5], [12505]],
        ["seats 4,7", [4, 7], [47]],
        ["order A-2077", [2077], [-2077, 207]],
        ["set it to -18", [-18], [-8]],
        ["minus five, 零下三度", [-5, -3], [-2]],
        ["a dozen eggs", [12], [6, 24]],
        ["half a dozen, or two dozen", [6, 24], [12]],
        ["two hundred and forty-five", [245], [2, 200, 40, 5]],
        ["one million three hundred thousand", [1_300_000], [300, 1000]],
        ["two and three, twenty and four", [2, 3, 20, 4], [5, 24]],
        ["1.5 million, or 20k", [1_500_000, 20000], [1.5]],
        ["two and a half hours", [2.5, 150], [2, 30]],
        ["half an hour", [30, 0.5], [60]],
        ["three quarters of an hour, 一刻鐘", [45, 15], [180]],
        ["last August, we may", [8], [9, 5]],
        ["把訂單1024一起取消，1萬5", [1024, 15000], [10241, 100_005]],
        ["[101,102,103]", [102], [101_102_103]],
        ["an hour and a half", [90, 1.5], [60]],
        ["an apple", [1], [2]],
        ["15% off", [15, 0.15], [1.5]],
        ["調到二十度", [20], [2, 10]],
        ["兩百零五元、一百五、十二個、三萬五", [205, 150, 12, 35000], [250, 105, 30005]],
        ["1.5萬和3萬5千", [15000, 35000], [3, 1.5]],
        ["一億兩千萬", [120_000_000], [20_000_000]],
        ["二十三點五度，百分之八", [23.5, 0.08], [235]],
        ["一個半小時，半打", [90, 6], [30]],
        ["id 9007199254740993", [9_007_199_254_740_993_u64], [9_007_199_254_740_992_u64]],
    ]));
}

#[test]
fn dates_and_times_are_stated_in_figures_or_words() {
    check(json!([
        ["on March 5th", ["2027-03-05", "2027-03-05T00:00:00Z"], ["2027-05-03", "2027-03-15"]],
        ["the twenty-first of Sept. 2027", ["2027-09-21"], ["2026-09-21", "2027-09-01"]],
        ["二〇二七年三月五日", ["2027-03-05"], ["2028-03-05"]],
        ["十二月三十一號", ["2026-12-31"], ["2026-12-30"]],
        ["due 3/5", ["2027-03-05", "2027-05-03"], ["2027-03-03"]],
        ["2027-01-04T09:15:00Z", ["2027-01-04", "09:15", "2027-01-04 09:15"], ["21:15"]],
        ["at 2 pm, or 晚上八點", [14, 20], [15, 21]],
        ["tomorrow at 2:30 pm", ["2026-12-30T14:30:00"], ["2026-12-31T14:30", "2026-12-30T02:30"]],
        ["the day after tomorrow", ["2026-12-31"], ["2026-12-30"]],
        ["on Friday", ["2027-01-01", "2027-01-08"], ["2027-01-02", "2026-12-25"]],
        ["下週日", ["2027-01-10"], ["2027-01-09"]],
        ["明天下午兩點半", ["2026-12-30 14:30"], ["02:30", "14:00"]],
        ["wake me at seven thirty", ["07:30", "19:30"], ["07:00"]],
        ["a quarter to nine, or noon", ["08:45", "12:00"], ["09:00", "00:00"]],
        ["half past six in the morning", ["06:30"], ["18:30"]],
        ["2027-03-05 10:30, lasting 45:00", ["2027-03-05 10:30", "45:00"], ["05:10"]],
        ["週一9:00或週五三點", ["09:00", "2027-01-01 15:00"], ["19:00"]],
        ["a room for a March 5 talk at seven a.m.", ["2027-03-05 07:00"], ["13:00", "19:00"]],
        ["on the 15th, or in three days", ["2027-01-15", "2027-01-01"], ["2027-01-16"]],
        ["中午十一點到晚上十二點", ["11:00", "00:00"], ["23:00", "12:00"]],
        ["buy 7 apples", [], ["07:00"]],
    ]));
}

#[test]
fn any_text_states_itself_and_none_panics() {
    let pieces = [
        "a",
        "and",
        "hundred",
        "half",
        "twenty",
        "may",
        "9",
        "0",
        "99999999999",
        "1e999",
        "十",
        "萬",
        "零",
        "半",
        "點",
        "月",
        "年",
        " ",
        " ",
        "-",
        ":",
        "/",
        ".",
        ",",
        "t",
        "pm",
        "İ",
        "🦀",
        "\"",
        "\\",
        "\n",
    ];
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..3000 {
        let text: String = (0..rng.usize(..12)).filter_map(|_| rng.choice(pieces)).collect();
        let text = format!("x {text}");
        assert!(is_stated(&format!("Use {text} now"), &text.as_str().into()), "{text:?}");
    }
}
