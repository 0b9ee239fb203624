use std::{fs, process::Stdio};

use cantus::{Decision, Journal};
use expect_test::expect;
use serde_json::{Value, json};

use crate::{Ran, cantus, command, library};

/// Leaves out the lines with an id or the wait before a resume, which change from run to run.
fn steady(text: &str) -> String {
    let changes = |line: &&str| {
        ["run ", "resumed", "time ", "  approval"].iter().any(|start| line.starts_with(start))
    };
    text.lines().filter(|line| !changes(line)).flat_map(|line| [line, "\n"]).collect()
}

#[tokio::test(start_paused = true)]
async fn replay_tells_a_real_run() {
    let folder = library::folder().await;
    let ran = cantus(&folder, "replay run.jsonl");
    assert_eq!((ran.code, &*ran.stderr), (0, ""));
    expect![[r#"
          skills     ask_critic, find_copy, reserve, search_book
          system     You are a librarian.
          user       找 3 本科幻小說，並預約評價最好的一本
          recalled   讀者偏好中文原著 (taste, score 1.00)

        step 1 · 769 ms · 385 in, 32 out
          call       #1 search_book {"topic":"科幻","n":"3"}
          coerced    #1 n: "3" → 3
          received   #1 {"n":3,"topic":"科幻"}
          result     #1 search_book · 240 ms
                     [{"author":"劉慈欣","title":"三體","year":2008},{"author":"Stanisław Lem","title":"Solaris","year":1961},{"author":"Frank Herbert","title":"Dune","year":1965}]

        step 2 · 1.5 s · 555 in, 78 out
          call       #2 find_copy {"title":"三體"}
          call       #3 find_copy {"title":"Solaris"}
          call       #4 ask_critic {"request":"Is 三體 well liked?"}
          │ #4 ask_critic · critic · scripted:model
          │   skills     read_reviews
          │   user       Is 三體 well liked?
          result     #2 find_copy · 180 ms
                     {"copies":2,"shelf":"F-12"}
          failed     #3 find_copy · error · 620 ms
                     every copy of Solaris is on loan
          │ #4 ask_critic · goes on
          │ step 1 · 769 ms · 385 in, 32 out
          │   call       #5 read_reviews {"title":"三體"}
          │   result     #5 read_reviews · 900 ms
          │              三體: 4.4 of 5 from 1,208 readers
          │ step 2 · 939 ms · 555 in, 32 out
          │   text       Readers rate it 4.4 of 5.
          │ answered
          result     #4 ask_critic · 2.6 s
                     Readers rate it 4.4 of 5.

        step 3 · 1.1 s · 725 in, 32 out
          call       #6 reserve {"book":"三體"}
          failed     #6 reserve · bad arguments
                     invalid arguments: 2 faults
                     - `book`: unknown key, expected only "title"
                     - `title`: missing, expected a string

        step 4 · 1.3 s · 895 in, 32 out
          call       #7 reserve {"title":"三體"}
          proposed   #7 {"title":"三體"}

        paused · 4 steps · 7 calls · 7.5 s · tokens 3,500 in, 238 out

          decision   #7 allowed
          result     #7 reserve · 310 ms
                     三體 is held until Friday

        step 5 · 1.4 s · 1,065 in, 32 out
          text       《三體》、Solaris 和 Dune。《三體》在 F-12 架，已為你保留到週五。
          remembered the question and its answer

        answered · 5 steps · 7 calls · 9.3 s · tokens 4,565 in, 270 out
    "#]].assert_eq(&steady(&ran.stdout));
}

#[tokio::test(start_paused = true)]
async fn summary_agrees_with_the_run() {
    let folder = library::folder().await;
    expect![[r#"
        agent    librarian
        outcome  answered
        model    scripted:model
        steps    5, and 2 in 1 sub-agent
        calls    7, 2 failed
        tokens   4,565 in, 270 out

        skill         calls  failed  coerced    time
        ask_critic        1       0        0   2.6 s
        find_copy         2       1        0  800 ms  error: 1
        read_reviews      1       0        0  900 ms
        reserve           2       1        0  310 ms  bad arguments: 1
        search_book       1       0        1  240 ms
    "#]]
    .assert_eq(&steady(&cantus(&folder, "summary run.jsonl").stdout));

    let run = Journal::new(folder.path().join("run.jsonl")).read().unwrap();
    let summary: Value =
        serde_json::from_str(&cantus(&folder, "summary --json run.jsonl").stdout).unwrap();
    assert_eq!(summary["usage"], json!(run.usage()));
    assert_eq!((&summary["run"], &summary["outcome"]), (&json!(run.id()), &json!("answered")));
    assert_eq!(summary["skills"]["reserve"]["failures_by_kind"], json!({"arguments": 1}));
}

#[tokio::test(start_paused = true)]
async fn diff_exits_with_1_only_if_the_runs_differ() {
    let folder = library::folder().await;
    library::librarian(&folder.path().join("again.jsonl"), Decision::Allow).await;
    library::librarian(&folder.path().join("denied.jsonl"), Decision::Deny("unpaid fees".into()))
        .await;

    let same = cantus(&folder, "diff run.jsonl again.jsonl");
    assert!(same.code == 0 && same.stdout.ends_with("\n0 differences\n"), "{}", same.stdout);
    let differing = cantus(&folder, "diff run.jsonl denied.jsonl --json");
    let diff: Value = serde_json::from_str(&differing.stdout).unwrap();
    let first = json!({"place": ["step 4", "reserve", "decision"], "left": "allowed", "right": "denied: unpaid fees"});
    assert_eq!((differing.code, &diff["differences"][0]), (1, &first));
}

#[tokio::test(start_paused = true)]
async fn no_text_drives_the_terminal() {
    let folder = library::folder().await;
    let path = folder.path().join("hostile.jsonl");
    library::hostile(&path).await;
    let odd_kind = json!({"run": "r", "time": 0, "kind": library::HOSTILE});
    fs::write(
        folder.path().join("damaged.jsonl"),
        format!("{}{odd_kind}\n", fs::read_to_string(&path).unwrap()),
    )
    .unwrap();
    for arguments in [
        "replay hostile.jsonl",
        "replay hostile.jsonl --json",
        "summary hostile.jsonl",
        "summary hostile.jsonl --json",
        "diff run.jsonl hostile.jsonl",
        "diff run.jsonl hostile.jsonl --json",
        "html hostile.jsonl",
        "summary damaged.jsonl",
        "summary \x1b[2J\u{202e}.jsonl",
        "summary run.jsonl \u{202e}\x07",
    ] {
        let Ran { stdout, stderr, .. } = cantus(&folder, arguments);
        let all = stdout + &stderr;
        assert!(all.contains("\\u202e"), "{arguments:?} hides the text: {all}");
        assert!(!all.contains(['\x07', '\x1b', '\u{9b}', '\u{202e}']), "{arguments:?}: {all:?}");
    }

    let lines = cantus(&folder, "replay hostile.jsonl --json").stdout;
    let events: Vec<cantus::event::Event> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events, Journal::new(path).read().unwrap().stream(), "escaping loses nothing");
}

#[tokio::test(start_paused = true)]
async fn colour_is_for_those_who_want_it() {
    let folder = library::folder().await;
    let is_coloured = |arguments, environment: &[&str]| {
        let environment = environment.iter().map(|name| (name, "1"));
        command(&folder, arguments).envs(environment).output().unwrap().stdout.contains(&0x1b)
    };
    assert!(!is_coloured("replay run.jsonl", &[]));
    assert!(is_coloured("replay run.jsonl", &["CLICOLOR_FORCE"]));
    assert!(!is_coloured("replay run.jsonl", &["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(!is_coloured("replay run.jsonl --color never", &["CLICOLOR_FORCE"]));
    assert!(is_coloured("replay run.jsonl --color always", &["NO_COLOR"]));
    assert!(!is_coloured("replay run.jsonl --json --color always", &[]));
}

#[tokio::test(start_paused = true)]
async fn a_closed_pipe_ends_it_quietly() {
    let folder = library::folder().await;
    library::long(&folder.path().join("long.jsonl"), 300).await;
    for (arguments, code) in [
        ("replay long.jsonl", 0),
        ("replay long.jsonl --json --follow", 0),
        ("summary long.jsonl --json", 0),
        ("html long.jsonl", 0),
        ("diff run.jsonl long.jsonl", 1),
        ("completions zsh", 0),
        ("--help", 0),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran =
            Ran::from(command(&folder, arguments).stdout(Stdio::from(writer)).output().unwrap());
        assert_eq!((ran.code, &*ran.stderr), (code, ""), "{arguments}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_is_named_and_exits_with_2() {
    let folder = library::folder().await;
    let journal = fs::read_to_string(folder.path().join("run.jsonl")).unwrap();
    fs::write(folder.path().join("empty.jsonl"), "").unwrap();
    fs::write(folder.path().join("books.csv"), "title,author\n").unwrap();
    fs::write(folder.path().join("joined.jsonl"), journal.repeat(2)).unwrap();
    fs::write(
        folder.path().join("newer.jsonl"),
        journal.replacen("\"version\":1", "\"version\":99", 1),
    )
    .unwrap();
    fs::write(folder.path().join("damaged.jsonl"), journal.replacen("\"recalled\"", "recalled", 1))
        .unwrap();
    for (arguments, cause) in [
        ("summary missing.jsonl", "journal missing.jsonl: "),
        ("replay missing.jsonl --follow", "journal missing.jsonl: "),
        ("replay empty.jsonl", "it holds no run"),
        ("replay .", "journal .: "),
        ("summary books.csv", r#"line 1: expected the header {"format":"cantus-journal""#),
        ("summary joined.jsonl", "a second journal starts here"),
        ("html newer.jsonl -o page.html", "line 1: the format version is 99"),
        ("diff run.jsonl damaged.jsonl", "damaged.jsonl, line 3: "),
        ("html run.jsonl -o ./run.jsonl", "would overwrite the journal"),
        ("html run.jsonl -o no/page.html", "cannot write no/page.html"),
        ("sumary run.jsonl", "'summary'"),
        ("", "Usage: cantus"),
    ] {
        let ran = cantus(&folder, arguments);
        assert_eq!((ran.code, &*ran.stdout), (2, ""), "{arguments}");
        assert!(ran.stderr.contains(cause), "{arguments}: {}", ran.stderr);
    }
    assert_eq!(fs::read_to_string(folder.path().join("run.jsonl")).unwrap(), journal);
    assert!(!folder.path().join("page.html").exists());
}

#[test]
fn it_has_help_and_completions() {
    assert!(cantus(&".", "--help").stdout.contains("Exit codes:"));
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(cantus(&".", &format!("completions {shell}")).stdout.contains("follow"), "{shell}");
    }
}
