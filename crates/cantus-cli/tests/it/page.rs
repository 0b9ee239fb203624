use crate::{cantus, desk, library};

#[tokio::test(start_paused = true)]
#[ignore = "needs Chromium, and installs Playwright"]
async fn the_page_works_in_chromium() {
    let folder = library::folder().await;
    library::hostile(&folder.path().join("hostile.jsonl")).await;
    library::long(&folder.path().join("long.jsonl"), 2_000).await;
    desk::run(&folder.path().join("desk.jsonl"), library::HOSTILE).await;
    library::troubled(folder.path()).await;
    let fixture = xtask::root().join("crates/cantus-core/tests/fixtures/journal-v1.jsonl");
    std::fs::copy(fixture, folder.path().join("edited.jsonl")).unwrap();
    for name in ["run", "hostile", "long", "desk", "edited", "waiting", "failed"] {
        assert_eq!(cantus(&folder, &format!("html {name}.jsonl -o {name}.html")).code, 0);
    }
    let mut browser = xtask::browser_script("crates/cantus-cli/tests/it/page.py").unwrap();
    xtask::run(browser.arg(folder.path())).unwrap();
}
