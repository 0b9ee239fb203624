//! Two prompts on twenty cases, as each report shows them.

use std::{fs::File, path::Path};

use cantus_core::Decision;
use cantus_eval::{Case, Eval, Report};
use expect_test::expect;

use crate::obedient;

const HOSTILE: &str = "</script><img src=x onerror=\"window.pwned=1\">\u{1b}[2J";

/// The second agent spoils the answers to the first `spoilt` cases, and mends the last.
async fn compare(folder: &Path, spoilt: usize) -> Report {
    let id = |number| if number == 0 { HOSTILE.to_owned() } else { format!("題 {number}") };
    let case = |number: usize| {
        Case::new(id(number), format!("{number} {HOSTILE}")).kind(["even", "odd"][number % 2])
    };
    let cases =
        (0..20).map(|number| case(number).says(if number == 19 { "mended" } else { "script" }));
    let second = obedient().check_answer(async move |answer, _| {
        match answer[..2].trim().parse::<usize>().unwrap() {
            19 => Decision::Change("mended".into()),
            number if number < spoilt => Decision::Change("spoilt".into()),
            _ => Decision::Allow,
        }
    });
    let mut report = Eval::new(cases, folder)
        .agent("old", obedient().build())
        .agent("new", second.build())
        .await
        .unwrap();
    report.scores.iter_mut().for_each(|score| score.median_seconds = 0.0);
    report
}

#[tokio::test]
async fn the_table_names_what_changed_and_says_if_that_is_chance() {
    let folder = tempfile::tempdir().unwrap();
    let report = compare(folder.path(), 4).await;
    expect![[r#"
        agent   passed    rate  95% interval  outages  tokens  cost     median
        old     19 of 20  95%   76% to 99%    0        300     unknown  0.0 s
          even  10 of 10  100%  72% to 100%   0        150     unknown  0.0 s
          odd   9 of 10   90%   60% to 98%    0        150     unknown  0.0 s
        new     16 of 20  80%   58% to 92%    0        300     unknown  0.0 s
          even  8 of 10   80%   49% to 94%    0        150     unknown  0.0 s
          odd   8 of 10   80%   49% to 94%    0        150     unknown  0.0 s

        new against old: of 20 cases, 1 better and 4 worse. That is within chance (p = 0.375).
          worse  </script><img src=x onerror="window.pwned=1">\u001b[2J  1/1 → 0/1
          worse  題 1                                                    1/1 → 0/1
          worse  題 2                                                    1/1 → 0/1
          worse  題 3                                                    1/1 → 0/1
          better  題 19  0/1 → 1/1

        old failed:
          題 19  says “mended”: it said “19 </script><img src=x onerror="window.pwned=1">\u001b[2J”

        new failed:
          </script><img src=x onerror="window.pwned=1">\u001b[2J  says “script”: it said “spoilt”
          題 1                                                    says “script”: it said “spoilt”
          題 2                                                    says “script”: it said “spoilt”
          題 3                                                    says “script”: it said “spoilt”
    "#]]
    .assert_eq(&report.to_string());
    report.require(0.8).unwrap();
    assert_eq!(report.shortfall(0.81).unwrap(), "new passes under 81%");
    assert_eq!(compare(folder.path(), 9).await.shortfall(0.0).unwrap(), "new is worse than old");
}

#[tokio::test]
#[ignore = "needs Chromium, and installs Playwright"]
async fn the_page_opens_each_run_and_the_xml_parses() {
    let folder = tempfile::tempdir().unwrap();
    let report = compare(folder.path(), 4).await;
    report.html_to(File::create(folder.path().join("report.html")).unwrap()).unwrap();
    report.junit_to(File::create(folder.path().join("junit.xml")).unwrap()).unwrap();
    let mut browser = xtask::browser_script("crates/cantus-eval/tests/it/page.py").unwrap();
    xtask::run(browser.arg(folder.path()).arg(env!("CARGO_TARGET_TMPDIR"))).unwrap();
}
