//! `#[debug]` traces one skill to stderr, as a child process shows.

use std::{env, process::Command};

use framework::{debug, prelude::*};

use crate::call;

#[debug]
#[skill]
fn before(text: String) -> usize {
    text.len()
}

#[skill]
#[debug]
fn after(text: String) -> Result<(), String> {
    Err(text)
}

#[skill]
fn quiet(text: String) -> usize {
    text.len()
}

struct Stateful(usize);

#[skill]
#[debug]
impl Stateful {
    const fn run(&self, text: &str) -> usize {
        text.len() + self.0
    }
}

#[tokio::test]
async fn only_marked_skills_are_traced() {
    if env::var_os("CANTUS_TEST_CHILD").is_some() {
        let passed = quiet::skill().with_name("passed").debug();
        for skill in [before::skill(), after::skill(), quiet::skill(), Stateful(1).skill(), passed]
        {
            _ = call(skill, r#"{"text":"\u001b[2J"}"#).await;
        }
        _ = call(before::skill(), "{}").await;
        return;
    }
    let child = Command::new(env::current_exe().unwrap())
        .args(["--exact", "debug::only_marked_skills_are_traced", "--nocapture"])
        .env("CANTUS_TEST_CHILD", "1")
        .output()
        .unwrap();
    let without_time = |line: &str| match line.split_once(" in ") {
        Some((start, timed)) => format!("{start}{}", &timed[timed.find("s: ").unwrap() + 1..]),
        None => line.to_owned(),
    };
    let stderr = String::from_utf8(child.stderr).unwrap();
    assert_eq!(
        stderr.lines().map(without_time).collect::<Vec<_>>(),
        [
            r#"[before] called with {"text":"\u001b[2J"}"#,
            "[before] returned: 4",
            r#"[after] called with {"text":"\u001b[2J"}"#,
            r"[after] failed: \u{1b}[2J",
            r#"[stateful] called with {"text":"\u001b[2J"}"#,
            "[stateful] returned: 5",
            r#"[passed] called with {"text":"\u001b[2J"}"#,
            "[passed] returned: 4",
            "[before] refused: invalid arguments: `text`: missing, expected a string",
        ]
    );
}
